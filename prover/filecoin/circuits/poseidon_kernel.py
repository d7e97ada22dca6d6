"""The witness of Filecoin's Poseidon, through its sparse matrices.

A block takes up to 32 hashes, with a lane for each element of each state. A path's hashes must follow each other, so
their latency matters: this way a round costs a few products in a row rather than dozens.
"""

from field.device.kernel import kernel
from field.device.kinds import U32Array
from field.device.language import barrier, device_function, lanes, shared_tile
from field.element import radix_like, square
from field.fields import Element, Fr, FrArray
from prover.circuit.plain.poseidon_rounds import FULL_ROUNDS
from prover.filecoin.poseidon_constants import PARTIAL_ROUNDS

MOST_HASHES_IN_A_BLOCK = 32
_LANES = (max(PARTIAL_ROUNDS) + 1) * MOST_HASHES_IN_A_BLOCK
_HALF = FULL_ROUNDS // 2

_tile = shared_tile(Fr, _LANES)


@device_function
def _s_box(witness: FrArray, wire: int, value: Element, key: Element) -> Element:
    """Writes the square, the fourth power, and the fifth plus the key. Values are plain."""
    montgomery = value * radix_like(value)
    second = value * montgomery
    fourth = second * square(montgomery)
    fifth = fourth * montgomery + key
    witness[wire], witness[wire + 1], witness[wire + 2] = second, fourth, fifth
    return fifth


@kernel(_LANES, resident_blocks=2)
def poseidon_wires(
    block: int,
    witness: FrArray,
    ports: U32Array,
    width: int,
    bases: U32Array,
    copy_count: int,
    sharing: int,
    partial_rounds: int,
    with_hash: int,
    keys: FrArray,
    matrices: FrArray,
) -> None:
    """Ports 1 .. width - 1 are the preimage. Keys are plain, and matrices in Montgomery form, in the order of use."""
    state = _tile()
    boxed = _tile()
    first = block * sharing
    count = min(sharing, copy_count - first)
    for lane in lanes(width * count):
        i, copy = divmod(lane, count)
        if i:
            value = witness[ports[(first + copy) * width + i]] + keys[i]
            boxed[lane] = _s_box(witness, bases[first + copy] + 3 * (i - 1), value, keys[width + i])
        else:
            boxed[lane] = keys[0]  # the capacity element is a constant, and comes ready
    wire = 3 * (width - 1)
    key = 2 * width
    matrix = 0
    for turn in range(FULL_ROUNDS + partial_rounds):
        is_partial = _HALF <= turn < _HALF + partial_rounds
        if turn:
            boxes = 1 if is_partial else width
            for lane in lanes(boxes * count):
                i, copy = divmod(lane, count)
                at = bases[first + copy] + wire + 4 * i
                witness[at] = state[lane]
                boxed[lane] = _s_box(witness, at + 1, state[lane], keys[key + i])
            wire += 4 * boxes
            key += boxes
        barrier()
        if is_partial:
            for lane in lanes(width * count):
                i, copy = divmod(lane, count)
                scaled = boxed[copy] * matrices[matrix + i]  # the first column
                if i:
                    boxed[lane] = state[lane] * matrices[matrix + width - 1 + i]  # the first row
                    scaled += state[lane]
                state[lane] = scaled
            barrier()
            for copy in lanes(count):
                total = state[copy]
                for i in range(1, width):
                    total += boxed[i * count + copy]
                state[copy] = total
            matrix += 2 * width - 1
        else:
            for lane in lanes(width * count):
                i, copy = divmod(lane, count)
                total = boxed[copy] * matrices[matrix + i * width]
                for j in range(1, width):
                    total += boxed[j * count + copy] * matrices[matrix + i * width + j]
                state[lane] = total
            matrix += width * width
        barrier()
    for copy in lanes(count if with_hash else 0):
        witness[bases[first + copy] + wire] = state[count + copy]
