"""Multi-scalar multiplication in G1 and G2, by Pippenger's method."""

from msm.runner import Msm

__all__ = ["Msm"]
