"""The proving daemon, its client, and many GPUs through Dask. Each part imports its extra only when it is used."""

from typing import TYPE_CHECKING, Any

from field.lazy import lazy_names
from prover.extras import require_extra
from prover.service.errors import ServerError

if TYPE_CHECKING:
    from prover.service.client import Client

_find, __dir__, __all__ = lazy_names(__name__)


def __getattr__(name: str) -> Any:
    if name == "Client":
        require_extra("serve")
    return _find(name)
