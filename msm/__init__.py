"""Multi-scalar multiplication in G1 and G2, by Pippenger's method."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from msm.one_call import msm

__all__ = ["msm"]

__getattr__ = lazy_names(__name__, {"msm": "one_call"})  # a proof needs no vectors
