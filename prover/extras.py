"""The optional dependencies, and how to install them."""

import importlib.util

from prover.errors import InputError

EXTRAS = {
    "notebooks": ("jupyterlab",),
    "serve": ("fastapi", "fastapi_offline", "grpc_tools", "httpx", "prometheus_client", "uvicorn"),
    "cluster": ("distributed",),
}


def first_missing(extra: str) -> str | None:
    return next((module for module in EXTRAS[extra] if importlib.util.find_spec(module) is None), None)


def how_to_install(extra: str) -> str:
    return f"run pip install '.[{extra}]' in a checkout of numba-groth16"


def require_extra(extra: str) -> None:
    if module := first_missing(extra):
        raise InputError(f"{module} is not installed: {how_to_install(extra)}")
