"""Field and curve arithmetic for functions of your own: `@njit`, `@cuda.jit`, or a `@kernel` that runs on both.

Import `cuda` from here: it is `numba.cuda`, which does not import by itself on NumPy 2.5.
"""

import contextlib
import importlib.util
from typing import Any

from field.curve import Affine, Point, add, add_affine, double, from_affine, infinity_like, is_on_curve, to_affine
from field.device.cuda_compiler import numba_cuda
from field.device.kernel import kernel
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from field.element import is_zero, load_field_library, one_like, square, zero_like
from field.fields import DECLARED, ON_DECLARING
from field.inversion import invert
from field.jit.assembly import ptx_of
from field.jit.buffer import Buffer
from field.jit.launching import array_of, launch
from field.jit.limbs import load, store
from field.jit.operators import bits_of, integer_like

__all__ = [
    "Affine",
    "Buffer",
    "Point",
    "add",
    "add_affine",
    "array_of",
    "atomic_add",
    "barrier",
    "bits_of",
    "device_function",
    "double",
    "from_affine",
    "infinity_like",
    "integer_like",
    "invert",
    "is_on_curve",
    "is_zero",
    "kernel",
    "lanes",
    "launch",
    "load",
    "one_like",
    "ptx_of",
    "shared_tile",
    "square",
    "store",
    "to_affine",
    "zero_like",
]

# A function from Numba's own cache calls a field's library without having been compiled here.
for _field in list(DECLARED.values()):
    load_field_library(_field)
ON_DECLARING.append(load_field_library)
if importlib.util.find_spec("numba_cuda"):
    with contextlib.suppress(ImportError):  # asking for `cuda` reports it, and the CPU needs none of this
        numba_cuda()


def __getattr__(name: str) -> Any:
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not importlib.util.find_spec("numba_cuda"):
        raise ImportError("numba-cuda is not installed: run pip install '.[cuda13]' in a checkout of numba-groth16")
    return numba_cuda()
