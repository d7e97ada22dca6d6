"""A circuit that fills the small .ptau files, and the digests of what snarkjs makes from them."""

import hashlib
import json
import random
from pathlib import Path

import numpy as np

from prover.files.source import Source
from prover.formats.data import Constraints, SparseMatrix
from prover.formats.iden3.container import Container, file_header, whole_section
from prover.formats.matrices import row_starts_from
from prover.formats.scalars import limbs_from_ints
from tests.cases import data_file

BEACON = {"beacon": "0102ff", "iterations": 10, "name": "the end"}


def powers_of(curve):
    """Of power 5."""
    return data_file(f"ceremony/{curve.snarkjs_name}.ptau")


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def snarkjs_digest(curve, name):
    return json.loads(data_file("ceremony/digests.json").read_text())[curve.snarkjs_name][name]


def circuit_of(curve, rows=29, filled=29):
    """It has empty sums, repeated and unused wires, coefficients of every length, and a column of 70 terms."""
    draw = random.Random(rows)
    coefficients = [1, curve.r - 1, 0, 2, curve.r - 2, 2**40, 2**200, curve.r // 3]

    def matrix(first_row):
        sums = [first_row] + [[draw.randrange(11) for _ in range(draw.randrange(4))] for _ in range(filled - 1)]
        wires = [wire for each in sums for wire in each]
        ids = [draw.randrange(draw.choice([2, len(coefficients)])) for _ in wires]
        starts = row_starts_from([*map(len, sums), *[0] * (rows - filled)])
        return SparseMatrix(starts, np.array(wires, np.uint32), np.array(ids, np.uint32))

    return Constraints(12, 2, limbs_from_ints(coefficients), matrix([0] * 70), matrix([4, 4]), matrix([]), curve)


def sections_of(path):
    source = Source.at(path)
    container = Container(source, (1,))
    places = {number: container.section(number, "") for number in range(16) if number in container}
    return {number: source.read(each.offset, each.size) for number, each in places.items()}


def rewritten(path, original, changes):
    """A copy in which some sections have other bodies."""
    sections = sections_of(original) | changes
    body = b"".join(whole_section(*each) for each in sections.items())
    path.write_bytes(file_header(Source.at(original).head[:4], 1, len(sections)) + body)
    return path


def hollow_powers(path, curve, power):
    """A prepared file. Past the small file's points it has infinity, but for those at the end of snarkjs's hash."""
    old = sections_of(powers_of(curve))
    size = 2**power
    g1, g2 = curve.g1_bytes, curve.g2_bytes
    lengths = {2: (2 * size - 1) * g1, 3: size * g2, 4: size * g1, 5: size * g1}
    lengths |= {12: (4 * size - 1) * g1, 13: (2 * size - 1) * g2, 14: (2 * size - 1) * g1, 15: (2 * size - 1) * g1}
    new = {number: bytearray(old.get(number, b"").ljust(length, b"\0")) for number, length in lengths.items()}
    for at in range(2**15 - 1, 2 * size - 1, 2**15):
        new[2][at * g1 : (at + 1) * g1] = old[2][-g1:] if at < 2**15 else old[2][g1 : 2 * g1]
    return rewritten(path, powers_of(curve), new | {1: old[1][:-8] + power.to_bytes(4, "little") * 2})
