"""Number-theoretic transforms for every power of two, and the polynomials over Fr that are built on them."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names
from ntt.domain import root_of_unity

if TYPE_CHECKING:
    from ntt.cosets import Domain
    from ntt.one_call import ntt
    from ntt.polynomial import Polynomial

# Imported on first use: a proof needs no vectors.
__getattr__, __dir__, __all__ = lazy_names(__name__)
