"""A circuit's key before any contribution, and its hash, which every contribution then covers."""

import hashlib
import os
from collections.abc import Iterator

import numpy as np

from field.arrays.points import PointVector
from field.arrays.storage import copy_of, download, run
from field.encoding import encode_big_endian
from field.fields import fields_of
from field.groups import groups_of
from prover.files.background import Background
from prover.files.source import AnyPath, bytes_of, printable
from prover.formats.convention import SNARKJS
from prover.formats.curves import require_same_curve
from prover.formats.data import KeyHeader, VerifyingKey
from prover.formats.iden3.contributions import hashed_form
from prover.formats.iden3.r1cs import open_r1cs
from prover.protocol.ceremony.overrun import overrun_difference
from prover.protocol.ceremony.powers import lagrange_basis, open_powers, root_of
from prover.protocol.ceremony.sections import checked_pieces, new_vector, read_points
from prover.protocol.keygen.piecewise import Piecewise, store
from prover.protocol.keygen.transposed import add_transposed
from prover.r1cs.source import CircuitSource, constraints_of, name_of_circuit, require_matrix_c

_LEAST_OVERRUN_SIZE = 2**15
"""From this domain on, snarkjs hashes one more difference than it counts."""
_INFINITY_FLAG = 0x40
_PRODUCTS = 6
_TRANSFORM_COST = 4
"""In transposed products, roughly, for progress."""


class InitialKey:
    """Its gamma and delta are 1. Making it tests that the powers fit the circuit, before any long read."""

    def __init__(self, circuit: CircuitSource, powers: AnyPath, insecure_key: bool) -> None:
        name = name_of_circuit(circuit)
        sizes = open_r1cs(circuit) if isinstance(circuit, str | os.PathLike) else constraints_of(circuit)
        self._file = file = open_powers(powers, insecure_key)
        self.curve = curve = file.curve
        require_same_curve(powers, curve, name, sizes.curve)
        log_size = max(1, (sizes.constraint_count + sizes.public_count).bit_length())
        rows = f"{printable(name)} has {sizes.constraint_count + sizes.public_count + 1:,} rows"
        if log_size >= curve.two_adicity:
            cause = f"serves at most 2^{curve.two_adicity - 1} rows on {curve}, but {rows}"
            raise file.source.error(cause, "split the circuit")
        if log_size > file.power:
            cause = f"is too small: it has power {file.power}, for {2**file.power:,} rows, but {rows}"
            raise file.source.error(cause, f"use a file of power {log_size} or more")
        self.size = 2**log_size
        self.counts = sizes.wire_count, sizes.public_count, self.size
        g1, g2 = (group.generator for group in groups_of(curve))
        _, _, alpha_g1, beta_g1, beta_g2 = file.secrets
        self.header = KeyHeader(SNARKJS, VerifyingKey(alpha_g1, beta_g2, g2, g2, (), curve), beta_g1, g1)
        """Without IC."""
        self._hasher = hashlib.blake2b(hashed_form(alpha_g1, beta_g1, beta_g2, g2, g1, g2))
        self.constraints = constraints_of(circuit)
        require_matrix_c(self.constraints)

    def steps(self, with_h: bool) -> int:
        """For progress. The last is the wait for what is still being hashed or written."""
        return 1 + _PRODUCTS + (0 if self._file.lagrange else _TRANSFORM_COST * (4 + with_h))

    @property
    def circuit_hash(self) -> bytes:
        """Once `sections` has ended."""
        return self._hasher.digest()

    def sections(self, work: Piecewise) -> Iterator[tuple[str, PointVector]]:
        """In snarkjs's order. For "h" it gives tau^(n + i) - tau^i, from which `h_from` makes the section."""
        with Background(self._hasher.update) as hasher:
            for name, points in self._computed(work):
                self._hash(work, hasher, name, points)
                yield name, points
                del points

    def _computed(self, work: Piecewise) -> Iterator[tuple[str, PointVector]]:
        system = self.constraints
        inputs = system.public_count + 1

        def basis(name: str) -> PointVector:
            return lagrange_basis(work.weighted(_TRANSFORM_COST), self._file, name, self.size)

        def product(side: str, weights: PointVector, totals: PointVector | None = None) -> PointVector:
            totals = new_vector(work, type(weights), system.wire_count) if totals is None else totals
            add_transposed(work, totals, system, side, weights)
            return totals

        mixed = product("b", basis("alpha_tau_g1"), product("a", basis("beta_tau_g1")))
        in_g1 = basis("tau_g1")
        product("c", in_g1, mixed)
        yield "IC", mixed[:inputs]
        yield "h", self._differences(work)
        yield "l", mixed[inputs:]
        del mixed
        yield "a", product("a", in_g1)
        yield "b_g1", product("b", in_g1)
        del in_g1
        yield "b_g2", product("b", basis("tau_g2"))

    def _differences(self, work: Piecewise) -> PointVector:
        """A file that the circuit fills lacks the last power, which is taken as infinity."""
        section = self._file.powers["tau_g1"]
        points = read_points(work, section, self.curve, range(self.size, 2 * self.size))
        for piece, lower in checked_pieces(work, section, self.curve, range(self.size)):
            store(points[piece], work.at(points, piece) - lower)
        return points

    def h_from(self, work: Piecewise, differences: PointVector) -> PointVector:
        """The odd Lagrange polynomials of twice the domain. It may overwrite the differences."""
        size = self.size
        curve = self.curve
        if self._file.lagrange:
            return read_points(work, self._file.lagrange["tau_g1"], curve, range(2 * size, 4 * size - 1, 2))
        work.scale(differences, work.powers(fields_of(curve).Fr, pow(root_of(2 * size, curve), -1, curve.r)))
        return work.weighted(_TRANSFORM_COST).interpolate(differences, root_of(size, curve), pow(-2, -1, curve.r))

    def _hash(self, work: Piecewise, hasher: Background, name: str, points: PointVector) -> None:
        counted = len(points) - (name == "h")
        overruns = name == "h" and self.size >= _LEAST_OVERRUN_SIZE
        past_the_end = overruns and self.size == 2**self._file.power
        hasher.put(counted.to_bytes(4, "big"))
        for piece in work.pieces(counted + (overruns and not past_the_end)):
            encoded = copy_of(work.at(points, piece)._array)
            run(encode_big_endian[points.group.field], len(encoded), encoded, len(encoded))
            rows = download(encoded).view(np.uint8)
            rows[:, 0] &= 0xFF ^ _INFINITY_FLAG
            hasher.put(bytes_of(rows))
        if past_the_end:
            section = self._file.powers["tau_g1"]
            size = section.point_bytes
            lower = section.source.read(section.offset + counted * size, size)
            hasher.put(overrun_difference(self.curve, section.source.read(section.end, size), lower))
