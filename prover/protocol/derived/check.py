"""Tests a circuit and a derived key against the key, by random combinations of its points."""

import functools
import os
from dataclasses import dataclass
from typing import Any

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector, vector_of_points
from field.device import Device, get_device
from field.parameters import SCALAR_BYTES
from prover.files.source import AnyPath, file_error, printable
from prover.formats.data import Constraints
from prover.formats.derived import DERIVE_AGAIN, derived_path
from prover.protocol.derived.folding import Folding, constant_column, side_of
from prover.protocol.derived.source import DerivedSource
from prover.protocol.key import KeyFileSource, KeySource
from prover.protocol.key_check import checked_pieces
from prover.protocol.keygen.piecewise import Piecewise, moved, store
from prover.protocol.pairing import pairing_check
from prover.protocol.plain import KeyDomain
from prover.r1cs.analysis import densities_of
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.solve import random_solution
from prover.r1cs.source import CircuitSource, System, name_of_circuit, require_matrix_c, system_of

_SCALAR_VECTORS = 12
"""The most that a test holds at once, with the NTT's tables."""


def check_derived(key: AnyPath, r1cs: CircuitSource | None = None, device: str | Device = "auto") -> str | None:
    """Raises InputError at a fault of the circuit or of KEY.derived. Returns what was shown, if anything was."""
    source, chosen, path = KeyFileSource(key), get_device(device), derived_path(key)
    tester = None if r1cs is None else KeyTester(source, system_of(r1cs), chosen)
    if tester and r1cs is not None:
        tester.check_circuit(name_of_circuit(r1cs))
    if not os.path.lexists(path):
        return "the circuit fits the key" if tester else None
    derived = DerivedSource(source)
    h, l = (read_query(derived, query, chosen, get_device("cpu")) for query in "hl")  # noqa: E741
    if not tester:
        return f"{printable(path)} is whole; add --r1cs FILE to test that its points are those that this key gives"
    derived.check_circuit("the one given", tester.system)
    if not tester.agrees(h, l, derived.shape.folded):
        raise file_error(path, f"its points are not those that {source.shape.name} and its circuit give", DERIVE_AGAIN)
    return f"{printable(path)} gives the same proofs as the key"


def read_query(
    source: KeySource, query: str, device: Device, home: Device, length: int | None = None, first: int = 0
) -> PointVector:
    """Tested on the device, and kept at home. With a `length`, it starts at `first` among points at infinity."""
    points = vector_of_points(source.shape.group_of(query)).zeros(length or source.shape.lengths[query], device=home)
    for piece, part in checked_pieces(source, query, device):
        store(points[first:][piece], part)
    return points


@dataclass(frozen=True)
class KeyTester:
    """The key's points pass through the device a piece at a time."""

    source: KeyFileSource
    system: System
    device: Device

    @functools.cached_property
    def _folding(self) -> Folding:
        key = self.source.shape
        work = Piecewise(self.device)
        home = work.home(_SCALAR_VECTORS * max(key.domain_size, key.wire_count) * SCALAR_BYTES)
        return Folding(key, self.system, work, home)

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
        vk = key.header.verifying_key
        densities = densities_of(self.system)
        u, v, w = (moved(vector, self._folding.home) for vector in (u, v, w))

        def sums(query: str, flags: Any, *vectors: FieldVector) -> list[Any]:
            wires = flags.nonzero()[0] if key.header.convention.drops_absent_wires else slice(None)
            return self._over_query(query, *(vector[wires] for vector in vectors))

        a_u, a_w = sums("a", densities.a, u, w)
        b_v, b_w = sums("b_g2", densities.b, v, w)
        c = self._l_and_h(
            w,
            side_of(self.system, "a", u, key.domain_size),
            side_of(self.system, "b", v, key.domain_size),
            side_of(self.system, "c", w, key.domain_size),
        )
        public = self._msm(vector_of_points(key.group_of("l"))(vk.ic, device=self.device), w)
        pairs = [(a_u, b_v), (a_w, vk.beta_g2), (vk.alpha_g1, b_w), (-c, vk.delta_g2), (-public, vk.gamma_g2)]
        return pairing_check(pairs, curve=key.curve)

    def agrees(self, h: PointVector, l: PointVector, folded: str) -> bool:  # noqa: E741
        """Whether a derived key's H and L add to C what the key's own do, for a random witness and so for all."""
        key = self.source.shape
        w = vector_over(key.scalars).random(key.wire_count, device=self._folding.home)
        w[0] = 1
        sides = {side: side_of(self.system, side, w, key.domain_size) for side in "ab"}
        expected = self._l_and_h(w, sides["a"], sides["b"], side_of(self.system, "c", w, key.domain_size))
        for side in folded:
            sides[side] -= constant_column(self.system, side, key.domain_size, w.device)
        return bool(self._msm(l, w) + self._msm(h, self._derivative_of_product(*sides.values())) == expected)

    def _derivative_of_product(self, a: FieldVector, b: FieldVector) -> Any:
        return self._folding.derivative(a) * b + a * self._folding.derivative(b)

    def _l_and_h(self, w: FieldVector, a: FieldVector, b: FieldVector, c: FieldVector) -> Any:
        """The sum over the key's own L and H, with h = Da b + a Db - Dc. That is the quotient wherever a b = c."""
        key = self.source.shape
        h = self._folding.work.interpolate(self._derivative_of_product(a, b) - self._folding.derivative(c), key.root)
        return sum(
            self._over_query("h", KeyDomain(key).h_scalars(h)) + self._over_query("l", w[key.public_count + 1 :])
        )

    def _over_query(self, query: str, *vectors: FieldVector) -> list[Any]:
        """Each vector's MSM."""
        totals = [self.source.shape.group_of(query).infinity] * len(vectors)
        for piece, points in checked_pieces(self.source, query, self.device):
            totals = [total + self._msm(points, vector[piece]) for total, vector in zip(totals, vectors, strict=True)]
        return totals

    def _msm(self, points: PointVector, scalars: FieldVector) -> Any:
        """Scalars past the last point are left out."""
        return self._folding.work.msm(points, scalars.__getitem__)
