"""Field and curve arithmetic for functions of your own: `@njit`, `@cuda.jit`, or a `@kernel` that runs on both.

Import `cuda` from here: it is `numba.cuda`, which does not import by itself on NumPy 2.5.
"""

import contextlib
import importlib.util
import types

from field import element, fields
from field.curve import Affine, Point, add, add_affine, double, from_affine, infinity_like, is_on_curve, to_affine
from field.device.compiling import cuda_compiler
from field.device.kernel import kernel
from field.device.language import atomic_add, barrier, device_function, lanes, shared_tile
from field.element import is_zero, one_like, square, zero_like
from field.inversion import invert
from field.jit.assembly import ptx_of
from field.jit.buffer import Buffer
from field.jit.launching import array_of, launch
from field.jit.limbs import load, store
from field.jit.operators import bits_of, integer_like

__all__ = [name for name, value in globals().items() if callable(value)]  # those above, without the modules

# A function from Numba's own cache calls a field's library without having been compiled here.
for _field in list(fields.DECLARED.values()):
    element.load_field_library(_field)
fields.ON_DECLARING.append(element.load_field_library)
if importlib.util.find_spec("numba_cuda"):
    with contextlib.suppress(ImportError):  # asking for `cuda` reports it, and the CPU needs none of this
        cuda_compiler.numba_cuda()


def __getattr__(name: str) -> types.ModuleType:
    if name != "cuda":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if not importlib.util.find_spec("numba_cuda"):
        raise ImportError("numba-cuda is not installed: run pip install '.[cuda13]' in a checkout of numba-groth16")
    return cuda_compiler.numba_cuda()
