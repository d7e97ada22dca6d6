"""Filecoin's Poseidon with the rows and wires of neptune's gadget, as a template with a kernel of its own."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from field.fields import Fr
from field.integers import ceil_div
from prover.circuit.builder import ConstraintSystem, system_of
from prover.circuit.gadgets.poseidon_hash import dot
from prover.circuit.linear import LinearCombination, Operand, unreduced
from prover.circuit.plain.poseidon_rounds import FULL_ROUNDS
from prover.circuit.tracing import WithRoutine, template
from prover.errors import InputError
from prover.filecoin.circuits.bellman import allocated
from prover.filecoin.circuits.poseidon_kernel import MOST_HASHES_IN_A_BLOCK, poseidon_wires
from prover.filecoin.parameters import CURVE
from prover.filecoin.poseidon_constants import PARTIAL_ROUNDS, poseidon_constants, tree_tag
from prover.formats.data import Limbs
from prover.r1cs.layout import Layout
from prover.r1cs.structure import Launch

_HALF = FULL_ROUNDS // 2
_FEWEST_BLOCKS = 128
_PRODUCTS_A_ROUND = 7


@template
def poseidon(preimage: Sequence[Operand], tag: int | None = None) -> WithRoutine[LinearCombination]:
    """The hash of 2, 4, 8 or 11 scalars. The capacity element is a tree's, 2^arity - 1, unless `tag` is given."""
    total, routine = _permuted(preimage, tag)
    return WithRoutine(_wire(total), routine)


def known_poseidon(preimage: Sequence[Operand]) -> LinearCombination:
    """The same rows and wires, but the hash is a private input, so what follows it need not wait for its rounds."""
    total = _rounds(preimage)
    total.system.enforce_equal(total, known := _known_hash(total.system), "known hash")
    return known


@template
def _rounds(preimage: Sequence[Operand]) -> WithRoutine[LinearCombination]:
    total, routine = _permuted(preimage, None)
    return WithRoutine(total, routine and replace(routine, with_hash=False))


@template
def _known_hash(system: ConstraintSystem) -> LinearCombination:
    return system.private_input("value")


def _permuted(preimage: Sequence[Operand], tag: int | None) -> tuple[LinearCombination, "_Routine | None"]:
    """The hash as a sum of the last round's wires."""
    values = [unreduced(value, CURVE) for value in preimage]
    if len(values) not in PARTIAL_ROUNDS:
        raise InputError(f"Filecoin's Poseidon takes one of {list(PARTIAL_ROUNDS)} values, not {len(values)}")
    if (system := system_of(*values)) and system.curve != CURVE:
        raise InputError(f"Filecoin's Poseidon is defined over {CURVE}, not {system.curve}")
    if not isinstance(tag, int | None):
        raise InputError(f"Poseidon's tag must be an integer, not {type(tag).__name__}")
    tag = tree_tag(len(values)) if tag is None else tag
    state = poseidon_constants(len(values)).permute([unreduced(tag, CURVE), *values], _s_box, dot, mixed=_wire)
    is_ports = [value.wire for value in values] == list(range(1, len(values) + 1))
    return state[1], _routine(len(values), tag) if is_ports else None


def _wire(value: LinearCombination) -> LinearCombination:
    if (constant := value.constant) is not None:
        return unreduced(constant, CURVE) if value.system is None else value
    return allocated(value.system, value, "mix")


def _s_box(value: LinearCombination, key: int) -> LinearCombination:
    """value^5 + key"""
    if (constant := value.constant) is not None:
        return LinearCombination.of((pow(constant, 5, CURVE.r) + key) % CURVE.r)
    system = value.system
    second = system.product(value, value, "square")
    fourth = system.product(second, second, "fourth power")
    result = system.hint_product(value, fourth, key)
    system.enforce(value, fourth, result - key, "fifth power")
    return result


@dataclass(frozen=True, eq=False)
class _Routine:
    partial_rounds: int
    keys: Limbs
    matrices: Limbs
    with_hash: bool = True
    """Whether the template ends in a wire for the hash."""

    def launch(self, layout: Layout) -> Launch:
        # A few hashes finish soonest spread over the whole GPU, and many when each block's lanes are all in use.
        sharing = min(MOST_HASHES_IN_A_BLOCK, ceil_div(len(layout), _FEWEST_BLOCKS))
        rounds = self.partial_rounds, int(self.with_hash), self.keys, self.matrices
        arguments = *layout.arguments, len(layout), sharing, *rounds
        depth = _PRODUCTS_A_ROUND * (FULL_ROUNDS + self.partial_rounds)
        return Launch(poseidon_wires, ceil_div(len(layout), sharing), arguments, depth)


@functools.cache
def _routine(arity: int, tag: int) -> _Routine:
    constants = poseidon_constants(arity)
    first_key, *first_keys = constants.first_keys
    full_keys = constants.full_keys
    mds = constants.mds
    capacity = pow(tag + first_key, 5, CURVE.r) + full_keys[0][0]
    keys = [(capacity, *first_keys), *full_keys[:_HALF], constants.partial_keys, *full_keys[_HALF:]]
    sparse = [(row[0], *column, *row[1:]) for row, column in constants.sparse]
    matrices = [*mds * (_HALF - 1), *constants.pre_sparse, *sparse, *mds * _HALF]
    return _Routine(
        PARTIAL_ROUNDS[arity],
        Fr.pack((key for row in keys for key in row), montgomery=False),
        Fr.pack(entry for row in matrices for entry in row),
    )
