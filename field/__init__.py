"""The fields and groups of BLS12-381, vectors over them, and the devices that compute with them."""

import importlib
from typing import TYPE_CHECKING, Any

from field.device import get_device
from field.fields import Fp, Fp2, Fr
from field.groups import G1, G2

if TYPE_CHECKING:
    from field.arrays.elements import Fp2Vector, FpVector, FrVector
    from field.arrays.points import G1Vector, G2Vector

__all__ = ["G1", "G2", "Fp", "Fp2", "Fp2Vector", "FpVector", "Fr", "FrVector", "G1Vector", "G2Vector", "get_device"]


def __getattr__(name: str) -> Any:
    """Vectors are imported on first use, since a proof needs none."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"field.arrays.{'points' if name[0] == 'G' else 'elements'}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
