"""Tests a circuit and a derived key against the key, by random combinations of its points."""

import os
from dataclasses import dataclass
from typing import Any

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector, vector_of_points
from field.device import Device, get_device
from msm.one_call import msm
from ntt.one_call import ntt
from prover.files.source import AnyPath, file_error, printable
from prover.formats.data import Constraints
from prover.formats.derived import DERIVE_AGAIN, derived_path
from prover.protocol.derived.folding import PIECE, Folding, constant_column, rows_of
from prover.protocol.derived.source import DerivedSource
from prover.protocol.key import KeyFileSource, KeySource
from prover.protocol.key_check import checked_pieces
from prover.protocol.pairing import pairing_check
from prover.protocol.plain import KeyDomain
from prover.r1cs.analysis import densities_of
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.solve import random_solution
from prover.r1cs.source import CircuitSource, System, name_of_circuit, require_matrix_c, system_of


def check_derived(key: AnyPath, r1cs: CircuitSource | None = None, device: str | Device = "auto") -> str | None:
    """Raises InputError at a fault of the circuit or of KEY.derived. Returns what was shown, if anything was."""
    source, chosen, path = KeyFileSource(key), get_device(device), derived_path(key)
    tester = None if r1cs is None else KeyTester(source, system_of(r1cs), chosen)
    if tester and r1cs is not None:
        tester.check_circuit(name_of_circuit(r1cs))
    if not os.path.lexists(path):
        return "the circuit fits the key" if tester else None
    derived = DerivedSource(source)
    h, l = (read_query(derived, query, chosen) for query in "hl")  # noqa: E741
    if not tester:
        return f"{printable(path)} is whole; add --r1cs FILE to test that its points are those that this key gives"
    derived.check_circuit("the one given", tester.system)
    if not tester.agrees(h, l):
        raise file_error(path, f"its points are not those that {source.shape.name} and its circuit give", DERIVE_AGAIN)
    return f"{printable(path)} gives the same proofs as the key"


def read_query(source: KeySource, query: str, device: Device, length: int | None = None, first: int = 0) -> PointVector:
    """On the host. With a `length`, it starts at `first` among points at infinity."""
    points = vector_of_points(source.shape.group_of(query)).zeros(length or source.shape.lengths[query], device="cpu")
    limbs, stream = points.montgomery_limbs()[first:], device.stream()
    for start, piece in checked_pieces(stream, source, query):
        stream.download(limbs[start : start + len(piece)], piece)
    return points


@dataclass(frozen=True)
class KeyTester:
    """Vectors lie on the host, and visit the device for each NTT and each piece of an MSM."""

    source: KeyFileSource
    system: System
    device: Device

    def check_circuit(self, name: str) -> None:
        """As far as a key can tell: only a witness could test every row of C."""
        key, system = self.source.shape, self.system
        require_matrix_c(system)
        key.check_constraints(name, system)
        key.check_densities(name, densities_of(system))
        own = self.source.constraints()
        differs = own and fingerprint(own, "ab") != fingerprint(system, "ab")
        if differs or (isinstance(system, Constraints) and not self._key_accepts(*random_solution(system))):
            raise file_error(name, f"its constraints differ from those in {key.name}", "give the key's circuit")

    def _key_accepts(self, u: FieldVector, v: FieldVector, w: FieldVector) -> bool:
        """Groth16's equation, where a comes from u, b from v and c from w: a b = c + h Z at the secret point."""
        key = self.source.shape
        vk, inputs, densities = key.header.verifying_key, key.public_count + 1, densities_of(self.system)

        def sums(query: str, flags: Any, *vectors: FieldVector) -> list[Any]:
            points = read_query(self.source, query, self.device)
            wires = flags.nonzero()[0] if key.header.convention.drops_absent_wires else slice(None)
            return [self._msm(points, vector[wires]) for vector in vectors]

        (a_u, a_w), (b_v, b_w) = sums("a", densities.a, u, w), sums("b_g2", densities.b, v, w)
        c = self._l_and_h(w, self._side("a", u), self._side("b", v), self._side("c", w))
        public = self._msm(vector_of_points(key.group_of("l"))(vk.ic, device="cpu"), w[:inputs])
        pairs = [(a_u, b_v), (a_w, vk.beta_g2), (vk.alpha_g1, b_w), (-c, vk.delta_g2), (-public, vk.gamma_g2)]
        return pairing_check(pairs, curve=key.curve)

    def agrees(self, h: PointVector, l: PointVector) -> bool:  # noqa: E741
        """Whether a derived key's H and L add to C what the key's own do, for a random witness and so for all."""
        key = self.source.shape
        w = vector_over(key.scalars).random(key.wire_count, device="cpu")
        w[0] = 1
        a, b = self._side("a", w), self._side("b", w)
        expected = self._l_and_h(w, a, b, self._side("c", w))
        a -= constant_column(self.system, "a", len(a), a.device)
        b -= constant_column(self.system, "b", len(b), b.device)
        return bool(self._msm(l, w) + self._msm(h, self._slope(a) * b + a * self._slope(b)) == expected)

    def _l_and_h(self, w: FieldVector, a: FieldVector, b: FieldVector, c: FieldVector) -> Any:
        """The sum over the key's own L and H, with h = Da b + a Db - Dc. That is the quotient wherever a b = c."""
        key = self.source.shape
        h = ntt((self._slope(a) * b + a * self._slope(b) - self._slope(c)).to(self.device), inverse=True, root=key.root)
        h = KeyDomain(key).h_scalars(h).to("cpu")
        of_h = self._msm(read_query(self.source, "h", self.device), h)
        return of_h + self._msm(read_query(self.source, "l", self.device), w[key.public_count + 1 :])

    def _side(self, side: str, w: FieldVector) -> FieldVector:
        key, inputs = self.source.shape, self.source.shape.public_count + 1
        rows, count = rows_of(self.system, side, w, key.domain_size), self.system.constraint_count
        if side == "a":
            rows[count : count + inputs] = w[:inputs]
        return rows

    def _slope(self, values: FieldVector) -> FieldVector:
        return Folding(self.source.shape, self.system, self.device).derivative(values)

    def _msm(self, points: PointVector, scalars: FieldVector) -> Any:
        """Scalars past the last point are left out."""
        total, step = points.group.infinity, PIECE[self.device.is_gpu]
        for first in range(0, len(points), step):
            piece = slice(first, min(len(points), first + step))
            total += msm(points[piece].to(self.device), scalars[piece].to(self.device))
        return total
