"""Number-theoretic transforms over Fr, for every power of two."""

from ntt.domain import root_of_unity
from ntt.transform import Transform, bit_reverse

__all__ = ["Transform", "bit_reverse", "root_of_unity"]
