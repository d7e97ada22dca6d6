"""`launch`: from a user's arguments to a kernel's."""

import functools
import inspect
import operator
from typing import Annotated, Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError

from field.arrays.storage import download, run, upload
from field.arrays.vector import Vector
from field.curve import Affine, AffineArray, Point, PointArray
from field.device import get_device
from field.device.base import Device, DeviceArray
from field.device.compiling.cpu_compiler import load_kernel
from field.device.kernel import ByValue, Kernel, KernelFamily
from field.device.kinds import Array, Kind, as_kind, kind_name
from field.fields import FieldType
from field.jit.buffer import Buffer
from field.jit.mistakes import check_source, explained
from field.values.scalar import integer_in

_MOST_BLOCKS = 2**31 - 1


def array_of(kind: Any) -> Any:
    """The annotation of a `@kernel`'s array: of a field, a group, a group's `point`, or an integer dtype.

    `Affine` and `Point` stand for those of any one group, which each launch's arguments choose.
    """
    if kind is Affine or kind is Point:
        return AffineArray if kind is Affine else PointArray
    return Annotated[Array[Any], as_kind(kind)]


def launch(kernel: Kernel, count: int, *arguments: Any) -> None:
    """Runs enough blocks of a `@kernel` for `count` threads, on the device of its arrays, and waits for them.

    A NumPy array of integers is copied there and back.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"launch takes a function that @kernel() has declared, not {kernel!r}")
    names = _parameter_names(kernel)
    if len(arguments) != len(names):
        raise TypeError(f"after the count, {kernel.name} takes {', '.join(names)}, not {len(arguments)} arguments")
    if not 0 <= (count := operator.index(count)) <= _MOST_BLOCKS * kernel.threads:
        raise ValueError(f"a kernel cannot run over {count} items")
    arrays = [each._array for each in arguments if isinstance(each, Vector | Buffer)]
    if len(devices := {array.device.name for array in arrays}) > 1:
        raise ValueError(f"devices differ: {' and '.join(sorted(devices))}; a launch takes arrays of one")
    device = arrays[0].device if arrays else get_device()
    chosen = _for_group(kernel, arguments)
    converted = []
    for name, parameter, argument in zip(names, chosen.parameters, arguments, strict=True):
        if (value := _converted(parameter, argument, device)) is None:
            raise TypeError(f"{kernel.name} takes {_wanted(parameter)} as {name}, not {_given(argument)}")
        converted.append(value)
    if not any(isinstance(each, DeviceArray) for each in converted):
        raise TypeError(f"{kernel.name} takes no array, so it could give no result")
    try:
        run(chosen, count, *converted)
    except NumbaError as error:
        raise explained(kernel, _with_places(chosen, error) if device.is_gpu else error) from None
    for argument, array in zip(arguments, converted, strict=True):
        if isinstance(argument, np.ndarray) and isinstance(array, DeviceArray) and argument.flags.writeable:
            argument[:] = download(array)


@functools.cache
def _parameter_names(kernel: Kernel) -> list[str]:
    check_source(kernel)
    return list(inspect.signature(kernel.function).parameters)[1:]


def _is_open(parameter: Kind | None) -> bool:
    return callable(parameter) and not isinstance(parameter, types.Type)


def _with_places(kernel: Kernel, error: NumbaError) -> NumbaError:
    """CUDA's compiler leaves the lines out of some reports, which the CPU's gives for the same source."""
    try:
        load_kernel(kernel)
    except NumbaError as located:
        return located
    return error


def _for_group(kernel: Kernel, arguments: tuple[Any, ...]) -> Kernel:
    for name, parameter, argument in zip(_parameter_names(kernel), kernel.parameters, arguments, strict=True):
        if _is_open(parameter):
            kind = argument._array.kind if isinstance(argument, Vector | Buffer) else None
            if not isinstance(kind, types.NamedUniTuple):
                raise TypeError(f"{kernel.name} takes points as {name}, not {_given(argument)}")
            return _over(kernel, kind.dtype)
    return kernel


@functools.cache
def _over(kernel: Kernel, field: FieldType) -> Kernel:
    return KernelFamily(kernel.function, (), kernel.threads, {field.limbs: kernel.resident_blocks})[field]


def _converted(parameter: Kind | None, argument: Any, device: Device) -> Any:
    """None if the argument does not suit."""
    if isinstance(argument, Vector | Buffer):
        return argument._array if argument._array.kind is parameter else None
    if isinstance(argument, np.ndarray) and argument.ndim:
        suits = isinstance(parameter, types.Integer) and argument.ndim == 1 and argument.dtype == parameter.name
        return upload(device, parameter, argument) if suits else None
    if isinstance(parameter, ByValue):
        return _by_value(parameter.kind, argument)
    if parameter is None and isinstance(argument, int | np.integer | np.bool_) and -(2**63) <= argument < 2**63:
        return int(argument)
    return None


def _by_value(field: FieldType, value: Any) -> ByValue | None:
    given = value if field.degree == 2 and isinstance(value, tuple) else (value, 0)[: field.degree]
    try:
        integers = [integer_in(each, field.modulus) for each in given]
    except TypeError:
        return None
    if len(integers) != field.degree or max(map(abs, integers)) >= field.modulus:
        return None
    return ByValue(field, tuple(field.pack(integers).view(np.int64)[0].tolist()))


def _wanted(parameter: Kind | None) -> str:
    if parameter is None:
        return "an integer that fits an int64"
    if isinstance(parameter, ByValue):
        return f"one value of {parameter.kind}"
    is_vector = isinstance(parameter, FieldType) or getattr(parameter, "instance_class", None) is Affine
    return f"a {'vector' if is_vector else 'Buffer'} of {kind_name(parameter)}"


def _given(argument: Any) -> str:
    if isinstance(argument, Vector | Buffer):
        return _wanted(argument._array.kind)
    if isinstance(argument, np.ndarray):
        return f"an array of {argument.dtype} and shape {argument.shape}"
    return "an integer out of that range" if type(argument) is int and abs(argument) >> 63 else type(argument).__name__
