"""A circuit's inputs, in every form that snarkjs or circom's own JavaScript takes. No message holds a value."""

import array
import collections
import contextlib
import functools
import itertools
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from prover.errors import InputError
from prover.files.source import Readable, printable
from prover.formats.data import Limbs
from prover.formats.detect import JSON_KINDS, open_as
from prover.formats.json_values import load_json, read_json_bytes
from prover.formats.scalars import limbs_from_ints, limbs_from_words

MAX_DIGITS = 1000
MAX_DEPTH = 64
MAX_NAME_LENGTH = 1000
MAX_NAMES, MAX_NAME_CHARACTERS = 1 << 20, 1 << 24
"""Of all signals together. A bus's name is repeated for each field, so a small file could spell out gigabytes."""

_EXACT_IN_A_FLOAT = 2**53
_INTEGER = re.compile(r"[-+]?([0-9]+|(?P<prefixed>0x[0-9a-f]+|0o[0-7]+|0b[01]+))", re.IGNORECASE | re.ASCII)
_PLAIN = frozenset({int, str, bool, Decimal})
_NOT_LISTS = str | bytes | bytearray | Mapping | Set
_LONGEST_NAME_SHOWN = 80


def quoted(name: str) -> str:
    return repr(name if len(name) <= _LONGEST_NAME_SHOWN else name[:_LONGEST_NAME_SHOWN] + "...")


def read_inputs(path: Readable) -> dict[str, Any]:
    """An input.json, with its numbers exact. It warns where snarkjs would round one."""
    source, _ = open_as(path, "a circuit's inputs, as a JSON object", *JSON_KINDS)
    if source.size > MAX_NAMES and read_json_bytes(source).count(b":") > MAX_NAMES:
        raise source.error(f"has more than {MAX_NAMES:,} names", "give arrays of buses as flat lists")
    large: list[int | Decimal] = []

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = collections.Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise source.error(f"gives {quoted(repeated)} more than once", "keep one")
        return found

    def number(kind: Callable[[str], int | Decimal], text: str) -> int | Decimal:
        if len(text) > MAX_DIGITS:
            raise source.error(f"holds a number of more than {MAX_DIGITS:,} digits", "reduce it modulo r")
        if _would_be_rounded(value := kind(text)):
            large.append(value)
        return value

    whole = functools.cache(functools.partial(number, int))  # Long lists are mostly of bits or bytes.
    other = functools.partial(number, _decimal)
    inputs = load_json(source, remedy="mend the file", object_pairs_hook=members, parse_int=whole, parse_float=other)
    if not isinstance(inputs, dict):
        raise source.error("expected a circuit's inputs, but the file is a JSON list", 'write {"signal": value}')
    if large:
        rounded = [signal for signal, values in signals_of(inputs).items() if any(map(_would_be_rounded, values))]
        subject = quoted(rounded[0]) + f" and {len(rounded) - 1:,} more" * (len(rounded) > 1)
        warnings.warn(
            f"{printable(source.path)} has JSON numbers above 2^53, in {subject}: they are read exactly, but snarkjs "
            "would round them; write them as strings",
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
        if depth:
            _check_has_fields(name, value)
        for key, member in value.items():
            yield from _named(f"{name}.{key}" if depth else str(key), member, depth + 1)
        return
    if type(value) is list and _PLAIN.issuperset(map(type, value)):
        yield name, value
        return
    values = _flattened(name, value, depth, [])
    buses = 0 if _PLAIN.issuperset(map(type, values)) else sum(isinstance(each, Mapping) for each in values)
    if not buses:
        yield name, values
    elif buses < len(values):
        raise InputError(f"the input {quoted(name)} mixes objects and numbers; give all of its buses in one form")
    else:
        yield from _buses(name, value, depth)


def _buses(name: str, members: Any, depth: int) -> Iterator[tuple[str, list[Any]]]:
    for index, member in enumerate(members):
        yield from (_named if isinstance(member, Mapping) else _buses)(f"{name}[{index}]", member, depth + 1)


def _flattened(name: str, value: Any, depth: int, values: list[Any]) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value) is list or (isinstance(value, Collection) and not isinstance(value, _NOT_LISTS)):
        _check_depth(name, depth)
        if _PLAIN.issuperset(map(type, value)):
            values += value
        else:
            for member in value:
                _flattened(name, member, depth + 1, values)
    else:
        if isinstance(value, Mapping):
            _check_has_fields(name, value)
        values.append(value)
    return values


def _check_has_fields(name: str, bus: Mapping[str, Any]) -> None:
    if not bus:
        raise InputError(f"the input {quoted(name)} holds an empty object; give its fields, or remove it")


def _check_depth(name: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the input {quoted(name)} is nested more than {MAX_DEPTH} deep; flatten it")


def field_elements(signals: Mapping[str, list[Any]], modulus: int, reduce: bool) -> Limbs:
    """All the signals' values, in order. A negative one counts from the modulus."""
    with contextlib.suppress(TypeError, OverflowError):
        return _from_words(list(itertools.chain.from_iterable(signals.values())))
    integers: list[int] = []
    for name, values in signals.items():
        own = _integers(name, values)
        least = min(own, default=0)
        beyond = max(max(own, default=0), -least) >= modulus
        if beyond and not reduce:
            place = _place(next(at for at, value in enumerate(own) if abs(value) >= modulus), name, values)
            raise InputError(
                f"{place} is not below the modulus r, so the proof would be of another value; split it among several "
                "signals, or reduce it with --reduce-inputs (reduce_inputs=True)"
            )
        integers += [value % modulus for value in own] if beyond or least < 0 else own
    return limbs_from_ints(integers) if max(integers, default=0) >> 64 else _from_words(integers)


def _from_words(values: list[Any]) -> Limbs:
    """It refuses all but integers from 0 to 2^64 - 1."""
    return limbs_from_words(array.array("Q", values))


def _place(index: int, name: str, values: list[Any]) -> str:
    return f"value {index} of " * (len(values) > 1) + f"the input {quoted(name)}"


def _integers(name: str, values: list[Any]) -> list[int]:
    # The usual forms take no Python for each value, since every thread that computes witnesses waits for the GIL.
    kinds = set(map(type, values))
    if kinds == {int}:
        return values
    if kinds == {str} and all(values) and max(map(len, values)) <= MAX_DIGITS:
        digits = "".join(values)
        if digits.isascii() and digits.encode().isdigit():
            return list(map(int, values))
    integers: list[int] = []
    for value in values:
        try:
            integers.append(_integer(value))
        except ValueError as error:
            flaw = str(error)
            break
    else:
        return integers
    raise InputError(f"{_place(len(integers), name, values)} {flaw}")


def _integer(value: Any) -> int:
    """A ValueError completes the sentence "The input ..."."""
    too_long = f"has more than {MAX_DIGITS:,} digits; reduce it modulo r"
    if isinstance(value, str):
        if not (text := value.strip()):
            raise ValueError("is an empty string; write 0 if that is meant")
        if len(text) > MAX_DIGITS:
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
