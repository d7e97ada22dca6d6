"""The constants of Filecoin's Poseidon."""

import functools

from prover.circuit.plain.poseidon_rounds import FULL_ROUNDS, Matrix, Rounds, grain_numbers, round_keys
from prover.filecoin.parameters import CURVE

__all__ = ["FULL_ROUNDS", "PARTIAL_ROUNDS", "PRF_TAG", "Matrix", "poseidon_constants"]

PARTIAL_ROUNDS = {2: 55, 4: 56, 8: 57, 11: 57}
"""By arity."""
PRF_TAG = 2**40
"""The capacity element of SnapDeals' pseudorandom function. A tree's is 2^arity - 1."""


class PoseidonConstants(Rounds):
    """The state starts as (tag, *preimage), and the hash is its element 1 after the last round."""

    @property
    def tree_tag(self) -> int:
        return (1 << len(self.mds) - 1) - 1


@functools.cache
def poseidon_constants(arity: int) -> PoseidonConstants:
    width, partial, r = arity + 1, PARTIAL_ROUNDS[arity], CURVE.r
    keys = round_keys(grain_numbers(1, r.bit_length(), width, partial), width, partial, r)
    mds = tuple(tuple(pow(i + width + j, -1, r) for j in range(width)) for i in range(width))
    return PoseidonConstants.optimised(keys, mds, r)
