"""Number-theoretic transforms over Fr, for every power of two."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names
from ntt.domain import root_of_unity

if TYPE_CHECKING:
    from ntt.one_call import ntt

__all__ = ["ntt", "root_of_unity"]

__getattr__ = lazy_names(__name__, {"ntt": "one_call"})  # a proof needs no vectors
