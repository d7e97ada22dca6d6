"""Pairings, and the little group arithmetic that a verifier needs, on either curve.

BLS12-381 goes through arkworks by default, which shares no arithmetic with the prover and needs no Numba. Our own
kernels for the host serve BN254, which no well-kept wheel has, and a prover on a GPU, whose batches they
verify with less work.
"""

import functools

from field.parameters import BLS12_381, Curve
from prover.protocol.pairing.interface import GT, Factor, Groups, Pairing

__all__ = ["GT", "Factor", "Groups", "Pairing", "compiled_pairing", "pairing_on"]


@functools.cache
def pairing_on(curve: Curve) -> Pairing:
    if curve != BLS12_381:
        return compiled_pairing(curve)
    from prover.protocol.pairing.arkworks import ArkworksPairing

    return ArkworksPairing()


@functools.cache
def compiled_pairing(curve: Curve) -> Pairing:
    """It needs Numba. arkworks hands the GIL over for every point, and this once for them all."""
    from prover.protocol.pairing.ate import AtePairing

    return AtePairing(curve)
