"""`@template`: a gadget that is traced once and placed at each call."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from prover.circuit.builder import ConstraintSystem
from prover.circuit.linear import Unknown, common_system
from prover.circuit.program import Routine
from prover.circuit.rows import Numbering
from prover.circuit.templates import Template
from prover.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class WithRoutine(Generic[Result]):
    """What a template's function returns if it has a kernel of its own, which computes every wire that it made."""

    result: Result
    routine: Routine | None


class _Placed(dict[int, int]):
    """Where a template's wires lie in its caller."""

    def __init__(self, ports: Numbering, base: int) -> None:
        super().__init__(enumerate(ports))
        self._shift = base - len(ports)

    def __missing__(self, wire: int) -> int:
        return wire + self._shift


@overload
def template(function: Callable[Arguments, WithRoutine[Result]]) -> Callable[Arguments, Result]: ...
@overload
def template(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]: ...


def template(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a gadget run once for each pattern of arguments. Later calls place its rows and wires again, unchanged.

    The function must depend on its arguments alone. Variables may lie in lists, tuples, dicts and dataclasses.
    """
    name = function.__name__.strip("_").replace("_", " ")

    @functools.wraps(function)
    def place(*positional: Any, **named: Any) -> Any:
        arguments, ports, systems = (positional, named), Numbering({0: 0}), set[Any]()
        key = function, _pattern(arguments, ports, systems)
        system: ConstraintSystem | None = functools.reduce(common_system, systems, None)
        if system is None:
            result = function(*positional, **named)
            return result.result if isinstance(result, WithRoutine) else result
        if key not in system.traced:
            system.traced[key] = _trace(function, arguments, system, ports)
        traced, result = system.traced[key]
        base = system.place(name, traced, np.array(list(ports), np.uint32))
        return _moved(result, system, _Placed(ports, base))

    return place


def _trace(
    function: Callable[..., Any], arguments: Any, outer: ConstraintSystem, ports: Numbering
) -> tuple[Template, Any]:
    inner = outer.nested(len(ports), _trace.__code__)
    positional, named = _moved(arguments, inner, ports)
    result, routine = function(*positional, **named), None
    if isinstance(result, WithRoutine):
        result, routine = result.result, result.routine
    systems: set[Any] = {inner}
    _pattern(result, Numbering(), systems)
    functools.reduce(common_system, systems)
    return dataclasses.replace(inner.as_template(len(ports)), routine=routine), result


def _pattern(value: Any, ports: Numbering, systems: set[Any]) -> object:
    """What decides the trace. It also collects the value's wires and systems."""
    if isinstance(value, Unknown):
        systems.add(value.system)
        return value.pattern(ports)
    if isinstance(value, list | tuple):
        return type(value), *(_pattern(part, ports, systems) for part in value)
    if isinstance(value, dict):
        return dict, _pattern(list(value.items()), ports, systems)
    if isinstance(value, ConstraintSystem):
        systems.add(value)
        return ConstraintSystem
    if _is_record(value):
        return type(value), _pattern(_fields(value), ports, systems)
    try:
        hash(value)
    except TypeError:
        raise InputError(
            f"a template cannot take or return a {type(value).__name__}: use a list, or a value that can be hashed"
        ) from None
    return type(value), value


def _moved(value: Any, system: ConstraintSystem, wires: dict[int, int]) -> Any:
    if isinstance(value, Unknown):
        return value.moved(system, wires)
    if isinstance(value, list | tuple):
        parts = [_moved(part, system, wires) for part in value]
        return value._make(parts) if hasattr(value, "_make") else type(value)(parts)
    if isinstance(value, dict):
        return {key: _moved(part, system, wires) for key, part in value.items()}
    if _is_record(value):
        systems: set[Any] = set()
        _pattern(value, Numbering(), systems)
        return dataclasses.replace(value, **_moved(_fields(value), system, wires)) if systems else value
    return system if isinstance(value, ConstraintSystem) else value


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(type(value))


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
