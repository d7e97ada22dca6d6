"""Pairings, and the little group arithmetic that a verifier needs, on either curve.

BLS12-381 goes through arkworks, which shares no arithmetic with the prover and needs no Numba. No well-kept wheel has
BN254, so its pairing is written here, as kernels for the host.
"""

import functools

from field.parameters import BLS12_381, Curve
from prover.protocol.pairing.interface import GT, Groups, Pairing

__all__ = ["GT", "Groups", "Pairing", "compiled_groups", "pairing_on"]


@functools.cache
def pairing_on(curve: Curve) -> Pairing:
    if curve == BLS12_381:
        from prover.protocol.pairing.arkworks import ArkworksPairing

        return ArkworksPairing()
    from prover.protocol.pairing.bn import BnPairing

    return BnPairing(curve)


def compiled_groups(curve: Curve) -> Groups:
    """For a process that has Numba anyway. arkworks hands the GIL over for every point, and this once for them all."""
    from prover.protocol.pairing.compiled import CompiledGroups

    return CompiledGroups(curve)
