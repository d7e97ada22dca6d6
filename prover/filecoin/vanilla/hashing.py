"""The hashes of sealing and updating, over many nodes at once. Checking and fabricating share them."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from field.device import Device, get_device
from field.fields import Fr
from field.integers import ceil_div
from prover.filecoin.challenges import sha254
from prover.filecoin.parameters import CURVE, DRG_PARENTS, LABEL_PARENTS, NODE_BYTES, PARENTS, Shape
from prover.filecoin.partitions import Indices, Paths, Scalars
from prover.filecoin.poseidon import Poseidon
from prover.filecoin.poseidon_constants import PRF_TAG
from prover.filecoin.vanilla.records import levels_of, limbs_of, positions_of

Hasher = Callable[[Scalars], Scalars]
"""From (..., arity, 4) to (..., 4)."""

_FEWEST_FOR_A_GPU = 1024
"""One hash is thousands of dependent products, which a GPU's thread takes a millisecond over."""
_poseidon_on = functools.cache(Poseidon)


def poseidon_hasher(device: Device) -> Hasher:
    def poseidon(preimages: Scalars) -> Scalars:
        many = preimages[..., 0, 0].size >= _FEWEST_FOR_A_GPU
        return _poseidon_on(device if many else get_device("cpu"))(preimages)

    return poseidon


def sha_pairs(pairs: Scalars) -> Scalars:
    raw, size = pairs.tobytes(), 2 * NODE_BYTES
    hashes = b"".join([sha254(raw[start : start + size]) for start in range(0, len(raw), size)])
    return limbs_of(hashes).reshape(*pairs.shape[:-2], -1)


def pairs_of(left: Scalars, right: Scalars) -> Scalars:
    return np.stack(np.broadcast_arrays(left, right), axis=-2)


def is_scalar(limbs: Scalars) -> NDArray[np.bool_]:
    """Whether each is below r."""
    top = CURVE.r >> 64 * (Fr.limbs - 1)
    below = np.array(limbs[..., -1] < top)
    if (tied := limbs[..., -1] == top).any():
        below[tied] = [int.from_bytes(value.tobytes(), "little") < CURVE.r for value in limbs[tied]]
    return below


def roots_of(paths: Paths, arities: Sequence[int], hasher: Hasher) -> Scalars:
    node, positions = paths.leaf, positions_of(paths.index, arities)
    for level, (siblings, arity) in enumerate(zip(levels_of(paths.siblings, arities), arities, strict=True)):
        own = np.arange(arity) == positions[..., level, None]
        children = np.empty(own.shape, f"V{NODE_BYTES}")  # whole hashes, which NumPy places faster than limbs
        children[own], children[~own] = _as_items(node), _as_items(siblings)
        node = hasher(children.view(np.uint64).reshape(*own.shape, -1))
    return node


def _as_items(hashes: Scalars) -> NDArray[np.void]:
    return np.ascontiguousarray(hashes).view(f"V{NODE_BYTES}").ravel()


def label_preimage(parent_labels: Scalars, layer: int) -> Scalars:
    """From (..., 14, layers, 4) to the (..., 37, 4) that a layer's label hashes. Layers count from 0 here."""
    parents = np.arange(LABEL_PARENTS) % (PARENTS if layer else DRG_PARENTS)
    return parent_labels[..., parents, np.where(parents < DRG_PARENTS, layer, layer - 1), :]


def label_of(replica_id: bytes, layer: int, node: int, preimage: Scalars) -> Scalars:
    place = ((layer + 1).to_bytes(4, "big") + node.to_bytes(8, "big")).ljust(NODE_BYTES, b"\0")
    return limbs_of(sha254(replica_id + place + preimage.tobytes()))


def encoded(keys: Scalars, data: Scalars, factors: Scalars | None = None) -> Scalars:
    """key + data * factor: a replica's node, from its last label when sealed, or from its old node when updated."""
    terms = Fr.unpack(np.broadcast_to(data, keys.shape), montgomery=False)
    if factors is not None:
        terms = [term * factor for term, factor in zip(terms, Fr.unpack(factors, montgomery=False), strict=True)]
    sums = (key + term for key, term in zip(Fr.unpack(keys, montgomery=False), terms, strict=True))
    return Fr.pack(sums, montgomery=False).reshape(keys.shape)


def _prf(key: Scalars, counters: Indices) -> Scalars:
    values = np.zeros((*counters.shape, Fr.limbs), np.uint64)
    values[..., 0] = counters
    return _poseidon_on(get_device("cpu"))(pairs_of(key, values), PRF_TAG)


def update_factors(comm_d_new: Scalars, comm_r_old: Scalars, regions: Indices) -> Scalars:
    """SnapDeals' rho, for the nodes whose top h bits are `regions`."""
    return _prf(_poseidon_on(get_device("cpu"))(pairs_of(comm_d_new, comm_r_old), PRF_TAG), regions)


def update_challenges(shape: Shape, comm_r_new: Scalars) -> Indices:
    """A row for each partition: its number, above bits cut from hashes of comm_r_new. The circuit derives them too."""
    bits, partitions = shape.node_bits - shape.partition_bits, shape.partitions()
    in_digest = (CURVE.r.bit_length() - 1) // bits
    counters = np.arange(partitions * ceil_div(shape.challenges, in_digest))
    digests = Fr.unpack(_prf(comm_r_new, counters), montgomery=False)
    cut = np.array([(digest >> bits * i) % (1 << bits) for digest in digests for i in range(in_digest)])
    return cut.reshape(partitions, -1)[:, : shape.challenges] | np.arange(partitions)[:, None] << bits
