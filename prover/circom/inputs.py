"""A circuit's inputs, in every form that snarkjs or circom's own JavaScript takes. No message holds a value."""

import collections
import json
import math
import operator
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Set
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from prover.errors import InputError
from prover.files.source import Readable, Source, printable
from prover.formats.detect import Kind, open_as
from prover.formats.json_values import load_json

MAX_DIGITS = 1000
MAX_DEPTH = 64
MAX_NAME_LENGTH = 1000
MAX_NAMES, MAX_NAME_CHARACTERS = 1 << 20, 1 << 24
"""Of all signals together. A bus's name is repeated for each field, so a small file could spell out gigabytes."""

_EXACT_IN_A_FLOAT = 2**53
_INTEGER = re.compile(r"[-+]?([0-9]+|(?P<prefixed>0x[0-9a-f]+|0o[0-7]+|0b[01]+))", re.IGNORECASE | re.ASCII)
_PLAIN = frozenset({int, str, bool, Decimal})
_LONGEST_NAME_SHOWN = 80


def quoted(name: str) -> str:
    return repr(name if len(name) <= _LONGEST_NAME_SHOWN else name[:_LONGEST_NAME_SHOWN] + "...")


def read_inputs(path: Readable) -> dict[str, Any]:
    """An input.json, with its numbers exact. It warns where snarkjs would read another value, or drop one."""
    source, repeated = Source.of(path), []

    def last_wins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            repeated.append(collections.Counter(key for key, _ in pairs).most_common(1)[0][0])
        return members

    # Any object will do, even one whose signals are named like the parts of a proof.
    if not source.head[:4096].decode(json.detect_encoding(source.head), "replace").lstrip().startswith("{"):
        open_as(source, Kind.INPUT_JSON.value, Kind.INPUT_JSON, remedies={Kind.PUBLIC_JSON: 'write {"signal": value}'})
    inputs: dict[str, Any] = load_json(
        source, remedy="mend the file", object_pairs_hook=last_wins, parse_float=_decimal
    )
    name = printable(source.path)
    if repeated:
        warnings.warn(f"{name} gives {quoted(repeated[0])} more than once; the last value counts", stacklevel=2)
    if rounded := [signal for signal, values in signals_of(inputs).items() if any(map(_would_be_rounded, values))]:
        subject = quoted(rounded[0]) + f" and {len(rounded) - 1:,} more" * (len(rounded) > 1)
        warnings.warn(
            f"{name} has JSON numbers above 2^53, in {subject}: they are read exactly, but snarkjs would round them; "
            "write them as strings",
            stacklevel=2,
        )
    return inputs


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError("the exponent is too long") from None


def _would_be_rounded(value: object) -> bool:
    if not isinstance(value, int | Decimal) or -_EXACT_IN_A_FLOAT <= value <= _EXACT_IN_A_FLOAT:
        return False
    return float(Decimal(value)) != value


def signals_of(inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each signal's values, flattened. The fields of a bus get circom's names for them, such as `pairs[0].u`."""
    if not isinstance(inputs, Mapping):
        raise InputError(f"a circuit's inputs are a dict from each signal's name, not {type(inputs).__name__}")
    signals: dict[str, list[Any]] = {}
    characters = 0
    for name, values in _named("", inputs, 0):
        if (characters := characters + len(name)) > MAX_NAME_CHARACTERS or len(signals) == MAX_NAMES:
            raise InputError(f"the inputs have too many names, at {quoted(name)}; give arrays of buses as flat lists")
        if name in signals:
            raise InputError(f"the input {quoted(name)} is given twice, in two forms; give it once")
        signals[name] = values
    return signals


def _named(name: str, value: Any, depth: int) -> Iterator[tuple[str, list[Any]]]:
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"the input {quoted(name)} has a name of more than {MAX_NAME_LENGTH:,} characters; remove it")
    if isinstance(value, Mapping):
        _check_depth(name, depth)
        for key, member in value.items():
            yield from _named(f"{name}.{key}" if depth else str(key), member, depth + 1)
        return
    values = _flattened(name, value, depth, [])
    buses = sum(type(each) not in _PLAIN and isinstance(each, Mapping) for each in values)
    if not buses:
        yield name, values
    elif buses < len(values):
        raise InputError(f"the input {quoted(name)} mixes objects and numbers; give all of its buses in one form")
    else:
        yield from _buses(name, value, depth)


def _buses(name: str, array: Any, depth: int) -> Iterator[tuple[str, list[Any]]]:
    for index, member in enumerate(array):
        yield from (_named if isinstance(member, Mapping) else _buses)(f"{name}[{index}]", member, depth + 1)


def _flattened(name: str, value: Any, depth: int, values: list[Any]) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Collection) and not isinstance(value, str | bytes | bytearray | Mapping | Set):
        _check_depth(name, depth)
        for member in value:
            if type(member) in _PLAIN:
                values.append(member)
            else:
                _flattened(name, member, depth + 1, values)
    else:
        values.append(value)
    return values


def _check_depth(name: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the input {quoted(name)} is nested more than {MAX_DEPTH} deep; flatten it")


def field_elements(name: str, values: list[Any], modulus: int) -> list[int]:
    """One signal's values, modulo r."""
    integers = []
    for value in values:
        try:
            integers.append(value if type(value) is int else _integer(value))
        except ValueError as error:
            place = f"value {len(integers)} of " * (len(values) > 1)
            raise InputError(f"{place}the input {quoted(name)} {error}") from None
    if any(isinstance(value, str) and not value.strip() for value in values):
        warnings.warn(f"the input {quoted(name)} has an empty string, which counts as 0, as in snarkjs", stacklevel=2)
    if integers and max(max(integers), -min(integers)) >= modulus:
        warnings.warn(f"the input {quoted(name)} has a value beyond the modulus r, which is reduced", stacklevel=2)
    return [value % modulus for value in integers]


def _integer(value: Any) -> int:
    """A ValueError completes the sentence "The input ..."."""
    too_long = f"has more than {MAX_DIGITS:,} digits; reduce it modulo r"
    if isinstance(value, str):
        if len(text := value.strip() or "0") > MAX_DIGITS:
            raise ValueError(too_long)
        if not (match := _INTEGER.fullmatch(text)):
            raise ValueError("is not a whole number; write it in decimal digits alone, or in hexadecimal after 0x")
        return int(text, 0 if match["prefixed"] else 10)
    if isinstance(value, float | Decimal):
        if isinstance(value, float) and math.isfinite(value) and abs(value) > _EXACT_IN_A_FLOAT:
            raise ValueError("is a float above 2^53, which may have lost digits; give an int or a string")
        if (number := Decimal(value)) and number.adjusted() >= MAX_DIGITS:
            raise ValueError(too_long)
        if not number.is_finite() or number != number.to_integral_value():
            raise ValueError("is not a whole number, and signals have no fractions; scale it to one")
        return int(number)
    try:
        return operator.index(value)
    except TypeError:
        kind = "null" if value is None else f"of the type {type(value).__name__}"
        raise ValueError(f"is {kind}; give a whole number, a string of one, or a list of them") from None
