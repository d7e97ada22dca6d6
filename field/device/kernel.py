"""The `@kernel` decorator. A kernel is a function of a block's index, then arrays, integers and field elements."""

import functools
import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numba import types

from field.device.kinds import I64, ArrayType, Kind, LimbsType
from field.device.language import device_function

KERNELS: list["Kernel"] = []
"""Every kernel declared so far."""
FAMILIES: list["KernelFamily"] = []
MOST_WORDS = 64
"""Of 64 bits, in a launch's arguments."""
_MOST_THREADS = 1024


class ByValue(NamedTuple):
    """A field element as a parameter, or with its `limbs` as an argument."""

    kind: Kind
    limbs: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    function: Callable[..., None]
    parameters: tuple[Kind | None, ...]
    """After the block index: the kind of an array, None for an integer, or a `ByValue`."""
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
        return types.Tuple(
            [
                I64 if each is None else each.kind if isinstance(each, ByValue) else ArrayType(each)
                for each in self.parameters
            ]
        )

    def pack(self, arguments: Sequence[Any]) -> list[int]:
        """The arguments as 64-bit words, each array having been checked against the kind that the kernel declares."""
        words = []
        for kind, argument in zip(self.parameters, arguments, strict=True):
            if kind is None:
                words.append(argument)
            elif argument.kind is kind:
                words.append(argument.address)
            elif isinstance(kind, ByValue):
                words += argument.limbs
            else:
                raise TypeError(f"{self.name} takes an array of {kind} as argument {len(words)}, not {argument.kind}")
        return words


def _parameter(function: Callable[..., None], parameter: inspect.Parameter, field: Kind | None) -> Kind | None:
    annotation = parameter.annotation
    if annotation is int:
        return None
    if isinstance(annotation, LimbsType):
        return ByValue(annotation)
    if typing.get_origin(annotation) is not typing.Annotated:
        raise TypeError(f"annotate {parameter.name} of {function.__name__} as int, as a field, or with array_of")
    kind = typing.get_args(annotation)[1]
    return kind if field is None or isinstance(kind, types.Type) else kind(field)


def _declare(function: Callable[..., None], field: Kind | None, threads: int, resident_blocks: int) -> Kernel:
    given = list(inspect.signature(function, eval_str=True).parameters.values())
    parameters = [_parameter(function, each, field) for each in given[1:]]
    if not given or given[0].annotation not in (int, inspect.Parameter.empty):
        raise TypeError(f"the first parameter of {function.__name__} is the index of its block: add `block: int`")
    if sum(each.kind.limbs if isinstance(each, ByValue) else 1 for each in parameters) > MOST_WORDS:
        raise TypeError(f"the arguments of {function.__name__} take over {8 * MOST_WORDS} bytes: put some in a vector")
    name = function.__name__ if field is None else f"{function.__name__}_{field.symbol}"
    KERNELS.append(declared := Kernel(name, function, tuple(parameters), threads, resident_blocks, field))
    return declared


def kernel(threads: int = 256, resident_blocks: int = 1) -> Callable[[Callable[..., None]], Kernel]:
    """Declares a kernel. Its annotations are its signature: `int`, a field, or `Annotated[Array[...], kind]`."""
    if callable(threads):
        raise TypeError("kernel takes a block's size first: write @kernel() or @kernel(threads=128)")
    if not isinstance(threads, int) or not 1 <= threads <= _MOST_THREADS:
        raise ValueError(f"a block has 1 to {_MOST_THREADS} threads, not {threads!r}")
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
