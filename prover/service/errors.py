"""What can go wrong around a proof, rather than in it."""

import importlib.util

from prover.errors import InputError

_EXTRAS = {"serve": ("fastapi", "httpx", "prometheus_client", "uvicorn"), "cluster": ("distributed",)}


class ServerError(OSError):
    """A daemon cannot be reached, or refuses a request. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(OSError):
    """No device can take the work now, through no fault of the witness. It is worth trying again."""


def require_extra(extra: str) -> None:
    for module in _EXTRAS[extra]:
        if importlib.util.find_spec(module) is None:
            raise InputError(f"{module} is not installed: run pip install '.[{extra}]' in a checkout of numba-groth16")
