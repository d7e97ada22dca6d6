"""The `@kernel` decorator. A kernel is a function of a block's index, then arrays and integers."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numba import types

from field.device.kinds import I64, ArrayType, Kind
from field.device.language import device_function

KERNELS: list["Kernel"] = []
"""Every kernel declared so far."""
FAMILIES: list["KernelFamily"] = []


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    function: Callable[..., None]
    parameters: tuple[Kind | None, ...]
    """The kind of each array after the block index, or None for an integer."""
    threads: int
    """Threads of a CUDA block. A kernel of one thread is meant for the host alone."""
    resident_blocks: int
    """How many blocks a multiprocessor should hold at once, which caps the registers."""
    field: Kind | None = None
    """What it was declared for, if it is one of a family."""

    @property
    def module(self) -> str:
        return str(self.function.__module__)

    @functools.cached_property
    def body(self) -> Callable[..., None]:
        return device_function(self.function)

    @property
    def argument_types(self) -> Any:
        return types.Tuple([I64 if kind is None else ArrayType(kind) for kind in self.parameters])

    def pack(self, arguments: Sequence[Any]) -> list[int]:
        """The arguments as 64-bit words, each array having been checked against the kind that the kernel declares."""
        words = []
        for kind, argument in zip(self.parameters, arguments, strict=True):
            if kind is None:
                words.append(argument)
            elif argument.kind is kind:
                words.append(argument.address)
            else:
                raise TypeError(f"{self.name} takes an array of {kind} as argument {len(words)}, not {argument.kind}")
        return words


def _declare(function: Callable[..., None], field: Kind | None, threads: int, resident_blocks: int) -> Kernel:
    parameters = []
    for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[1:]:
        if parameter.annotation is not int and typing.get_origin(parameter.annotation) is not typing.Annotated:
            raise TypeError(f"annotate {parameter.name} of {function.__name__} as an int, or as an array of some kind")
        kind = None if parameter.annotation is int else typing.get_args(parameter.annotation)[1]
        parameters.append(kind(field) if kind is not None and not isinstance(kind, types.Type) else kind)
    name = function.__name__ if field is None else f"{function.__name__}_{field.symbol}"
    KERNELS.append(declared := Kernel(name, function, tuple(parameters), threads, resident_blocks, field))
    return declared


def kernel(threads: int = 256, resident_blocks: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    """Declares a kernel. Its annotations are its signature: `int`, or `Annotated[Array[...], kind]`."""
    return lambda function: _declare(function, None, threads, resident_blocks)


class KernelFamily:
    """One function as a kernel for any field. `family[field]` is declared when it is first asked for."""

    def __init__(
        self, function: Callable[..., None], meant_for: Sequence[str], threads: int, resident_blocks: Mapping[int, int]
    ) -> None:
        self.function, self.meant_for, self._threads, self._blocks = function, meant_for, threads, resident_blocks
        self._kernels: dict[str, Kernel] = {}
        FAMILIES.append(self)

    def __getitem__(self, field: Kind) -> Kernel:
        return self._kernels.get(field.symbol) or self._kernels.setdefault(
            field.symbol, _declare(self.function, field, self._threads, self._blocks.get(field.limbs, 1))
        )


def kernel_over(
    meant_for: Sequence[str], threads: int = 128, resident_blocks: Mapping[int, int] | None = None
) -> Callable[[Callable[..., None]], KernelFamily]:
    """Declares a kernel over a field, of which an array's kind may be a function.

    `meant_for` names those of a curve's fields that it suits. `resident_blocks` goes by the limbs of an element.
    """
    return lambda function: KernelFamily(function, meant_for, threads, resident_blocks or {})


def find_kernel(module: str, name: str, field: Kind | None) -> Kernel:
    """By its function's module and name."""

    def matches(function: Callable[..., None]) -> bool:
        return (function.__module__, function.__name__) == (module, name)

    if field is None:
        return next(each for each in KERNELS if matches(each.function))
    return next(family for family in FAMILIES if matches(family.function))[field]
