"""Multi-scalar multiplication in G1 and G2, by Pippenger's method."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from msm.one_call import msm, plan_for

# Imported on first use: a proof needs no vectors.
__getattr__, __dir__, __all__ = lazy_names(__name__)
