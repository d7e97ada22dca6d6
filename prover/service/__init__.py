"""The proving daemon, its client, and many GPUs through Dask. Each part imports its extra only when it is used."""

import importlib
from typing import TYPE_CHECKING, Any

from prover.extras import require_extra
from prover.service.errors import ServerError

if TYPE_CHECKING:
    from prover.service.client import Client

__all__ = ["Client", "ServerError"]


def __getattr__(name: str) -> Any:
    if name != "Client":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("serve")
    return importlib.import_module("prover.service.client").Client
