"""Reading files whole, and taking them apart to damage them."""

import re
import struct
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pytest

from field.parameters import BLS12_381
from prover.errors import InputError
from prover.formats.bellman.assignment import open_assignment
from prover.formats.iden3.wtns import open_witness
from prover.formats.scalars import ints_from_limbs
from tests.reference.files import container


@contextmanager
def refused(path, *words):
    """Expect one line that names the file, gives a remedy after its cause, and holds these words."""
    with pytest.raises(InputError) as caught:
        yield
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "; " in message and "\n" not in message
    for word in words:
        assert word in message.removeprefix(f"{path}: ")


def saved(path, data):
    path.write_bytes(data)
    return path


def patched(data, offset, replacement):
    return data[:offset] + replacement + data[offset + len(replacement) :]


def sections_of(path):
    data, at, sections = path.read_bytes(), 12, {}
    while at < len(data):
        number, size = struct.unpack_from("<IQ", data, at)
        sections[number] = data[at + 12 : at + 12 + size]
        at += 12 + size
    return sections


def with_sections(original, path, sections):
    """Save a container of the original's kind, with these (number, body) pairs."""
    signature, version = struct.unpack_from("<4sI", original.read_bytes())
    return saved(path, container(signature, version, list(sections)))


def with_patch(original, path, number, offset, replacement):
    sections = sections_of(original)
    sections[number] = patched(sections[number], offset, replacement)
    return with_sections(original, path, sections.items())


def load_witness(path):
    file = open_witness(path, BLS12_381)
    values = np.empty((file.wire_count, 4), np.uint64)
    file.read_into(values)
    return values


def load_assignment(path):
    """The arguments of write_assignment that follow the path."""
    file = open_assignment(path)
    witness, (a, b, c) = np.empty((file.wire_count, 4), np.uint64), np.empty((3, file.row_count, 4), np.uint64)
    file.read_into(witness, a, b, c)
    return witness, a, b, c, file.input_count, file.read_densities()


def load_query(section):
    points = np.empty((section.count, section.point_bytes), np.uint8)
    section.read_into(0, points)
    return points


def rows_of(constraints, side):
    """Matrix "a", "b" or "c" as a sorted list of (wire, coefficient) for each row."""
    matrix, coefficients = getattr(constraints, side), ints_from_limbs(constraints.coefficients)
    terms = [(wire, coefficients[at]) for wire, at in zip(matrix.wires.tolist(), matrix.coefficient_ids, strict=True)]
    assert matrix.row_starts[0] == 0 and matrix.row_starts[-1] == len(terms)
    return [sorted(terms[start:end]) for start, end in pairwise(matrix.row_starts)]


def chunks_of(key):
    return {name: (part.count, np.array_split(load_query(part), 3)) for name, part in key.sections.items()}


def shown_values(text, values):
    """Those that the text gives away: whole or by a limb, in decimal or hexadecimal, however the digits are grouped."""
    digits = re.sub(r"[\s,_']", "", text.lower())

    def spellings(value):
        for number in value, *(value >> shift & 2**64 - 1 for shift in range(0, 256, 64)):
            if number >= 2**40:
                yield from (str(number)[:12], f"{number:x}"[:10], number.to_bytes(33, "little").hex()[:10])

    return [value for value in values if any(spelling in digits for spelling in spellings(value))]
