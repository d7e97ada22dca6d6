"""The constants of Filecoin's Poseidon."""

import functools

from prover.circuit.plain.poseidon_rounds import Rounds, grain_numbers, round_keys
from prover.filecoin.parameters import CURVE

PARTIAL_ROUNDS = {2: 55, 4: 56, 8: 57, 11: 57}
"""By arity."""
PRF_TAG = 2**40
"""The capacity element of SnapDeals' pseudorandom function."""


def tree_tag(arity: int) -> int:
    return 2**arity - 1


@functools.cache
def poseidon_constants(arity: int) -> Rounds:
    """The state starts as (tag, *preimage), and the hash is its element 1 after the last round."""
    width = arity + 1
    partial = PARTIAL_ROUNDS[arity]
    r = CURVE.r
    keys = round_keys(grain_numbers(1, r.bit_length(), width, partial), width, partial, r)
    mds = tuple(tuple(pow(i + width + j, -1, r) for j in range(width)) for i in range(width))
    return Rounds.optimised(keys, mds, r)
