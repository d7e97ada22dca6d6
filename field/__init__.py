"""The fields and groups of BLS12-381, and the devices that compute with them."""

from field.device import get_device
from field.fields import Fp, Fp2, Fr
from field.groups import G1, G2

__all__ = ["G1", "G2", "Fp", "Fp2", "Fr", "get_device"]
