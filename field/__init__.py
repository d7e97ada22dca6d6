"""Fields and groups, vectors over them, and the devices that compute with them.

These names are BLS12-381's. `field.bn254` has the same ones for that curve.
"""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from field.arrays.elements import Fp2Vector, FpVector, FrVector
    from field.arrays.points import G1Vector, G2Vector
    from field.device import get_device
    from field.device.card import Card
    from field.device.workspace import workspace
    from field.fields import Fp, Fp2, Fr
    from field.groups import G1, G2

# Imported on first use: a verifier needs `field.parameters` but not Numba, and a proof needs no vectors.
__getattr__, __dir__, __all__ = lazy_names(__name__)
