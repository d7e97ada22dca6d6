"""Multi-scalar multiplication in G1 and G2, by Pippenger's method."""

from typing import TYPE_CHECKING, Any

from msm.runner import Msm as Msm

if TYPE_CHECKING:
    from msm.one_call import msm

__all__ = ["msm"]


def __getattr__(name: str) -> Any:
    if name != "msm":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from msm.one_call import msm  # on first use, since a proof needs no vectors

    return msm
