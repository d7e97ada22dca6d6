"""Number-theoretic transforms over Fr, for every power of two."""

from typing import TYPE_CHECKING, Any

from ntt.domain import root_of_unity
from ntt.transform import Transform as Transform
from ntt.transform import bit_reverse as bit_reverse

if TYPE_CHECKING:
    from ntt.one_call import ntt

__all__ = ["ntt", "root_of_unity"]


def __getattr__(name: str) -> Any:
    if name != "ntt":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ntt.one_call import ntt  # on first use, since a proof needs no vectors

    return ntt
