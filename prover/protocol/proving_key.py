"""`ProvingKey`: a key opened as vectors, for proving by hand. It is also the plain backend of `groth16.prove`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.device import Device, get_device
from field.values.point import GroupPoint
from msm.one_call import msm
from prover.errors import InputError, ProofError
from prover.files.source import AnyPath, file_error
from prover.formats.data import Constraints, Densities, Limbs, ProofPoints
from prover.protocol import groth16
from prover.protocol.derived.check import read_query
from prover.protocol.derived.folding import side_of
from prover.protocol.key import QUERIES, KeyFileSource, KeyShape
from prover.protocol.plain import KeyDomain, call_msm, plain_quotient
from prover.protocol.proof import Proof
from prover.protocol.replaced import MsmChoice, QuotientFunction, Replaced
from prover.protocol.verification.forgery import warn_if_forgeable
from prover.protocol.verification.verifier import Verifier
from prover.r1cs.analysis import densities_of
from prover.r1cs.source import CircuitSource, constraints_of, name_of_circuit
from prover.r1cs.witness_values import read_witness

Witness = AnyPath | FieldVector | Sequence[int] | Limbs | bytes


class ProvingKey:
    """The queries `a`, `b_g1`, `b_g2`, `l` and `h` as vectors, with the key's single points and its circuit."""

    def __init__(self, shape: KeyShape, queries: dict[str, PointVector], constraints: Constraints | None) -> None:
        self._shape = shape
        self._queries = queries
        self._domain = KeyDomain(shape)
        self.b_g2, self.a, self.l, self.h, self.b_g1 = (queries[query] for query in QUERIES)
        self.verifying_key = shape.header.verifying_key
        self.constraints = constraints
        self.beta_g1, self.delta_g1 = shape.header.beta_g1, shape.header.delta_g1
        self.wire_count = shape.wire_count
        self.public_count = shape.public_count
        self.domain_size = shape.domain_size
        self.curve = shape.curve
        self.device = self.h.device
        self._densities: Densities | None = None
        if constraints and shape.header.convention.drops_absent_wires:
            self._densities = densities_of(constraints)
            shape.check_densities("the circuit", self._densities)

    @classmethod
    def load(cls, path: AnyPath, *, r1cs: CircuitSource | None = None, device: str | Device = "auto") -> Self:
        """Reads a .zkey or a .params, and tests every point for its group. A .params has no circuit: give `r1cs`."""
        source = KeyFileSource(path)
        chosen = get_device(device)
        shape = source.shape
        constraints = source.constraints() if r1cs is None else constraints_of(r1cs)
        if r1cs is not None and constraints:
            shape.check_constraints(name_of_circuit(r1cs), constraints)
        warn_if_forgeable(path, shape.header.verifying_key)
        return cls(shape, {query: read_query(source, query, chosen, chosen) for query in shape.lengths}, constraints)

    def witness(self, given: Witness) -> FieldVector:
        """A .wtns, integers, bytes or limbs as a vector, once it is seen to fit the key."""
        name = os.fspath(given) if isinstance(given, str | os.PathLike) else "the witness"
        limbs = read_witness(given, self.curve, self._shape.name)
        self._shape.check_wire_count(name, len(limbs))
        return vector_over(self._shape.scalars).from_limbs(limbs, device=self.device)

    def wires(self, query: str) -> NDArray[np.intp]:
        """The wire of each point of `a`, `b_g1`, `b_g2` or `l`. A .params omits wires that A or B does not use."""
        if query not in QUERIES or query == "h":
            raise InputError(f"the queries over wires are a, b_g1, b_g2 and l, not {query!r}")
        if query == "l" or not self._shape.header.convention.drops_absent_wires:
            return np.arange(self.wire_count - self._shape.lengths[query], self.wire_count)
        self._circuit()
        return np.flatnonzero(getattr(self._densities, query[0]))

    def evaluate(self, side: str, witness: FieldVector) -> FieldVector:
        """The values of the polynomial "a", "b" or "c" on the domain of `ntt`, in its order."""
        return self._domain.in_ntt_order(self._rows(side, self.witness(witness)))

    def h_scalars(self, coefficients: FieldVector) -> FieldVector:
        """What multiplies the points of `h`, given the quotient's coefficients. The two formats' bases differ."""
        if len(coefficients) != self.domain_size:
            raise InputError(f"the quotient has {self.domain_size} coefficients, not {len(coefficients)}")
        return self._domain.h_scalars(coefficients)

    def proof(self, a: GroupPoint, b: GroupPoint, c: GroupPoint, witness: FieldVector) -> Proof:
        """These points as a proof of the witness's public values. Raises ProofError unless it verifies."""
        points = ProofPoints(a, b, c, self.curve)
        public = tuple(witness[1 : self.public_count + 1].tolist())
        if not Verifier(self.verifying_key, self._shape.name).verify(points, public):
            raise ProofError("the proof does not verify: a step is wrong, or the witness does not satisfy the circuit")
        groth16.require_hidden(points.a, self._shape.name)
        return Proof(points, public)

    def prove(
        self,
        witness: Witness,
        *,
        msm: MsmChoice = msm,
        quotient: QuotientFunction = plain_quotient,
        insecure_blinding: tuple[int, int] | None = None,
    ) -> Proof:
        """A verified proof, one step after another on this thread. `Prover` gives the same proofs faster."""
        replaced = Replaced(msm, quotient)
        groth16.check_fixed_blinding(self.curve, insecure_blinding)
        values = self.witness(witness)
        (blinding,) = groth16.draw_blinding(self.curve, [insecure_blinding])
        a, b, c = groth16.prove(_PlainBackend(self, values, replaced), self._shape.header, values, blinding)
        return self.proof(a, b, c, values)

    def _circuit(self) -> Constraints:
        if self.constraints is None:
            raise file_error(self._shape.name, "does not hold its circuit", "give r1cs= to ProvingKey.load")
        return self.constraints

    def _rows(self, side: str, witness: FieldVector) -> FieldVector:
        """In the order of the constraints. A has a row for each input after them, and then all is zero."""
        if side not in ("a", "b", "c"):
            raise InputError(f"a side is a, b or c, not {side!r}")
        constraints = self._circuit()
        if side == "c" and constraints.c is None:
            return self._rows("a", witness) * self._rows("b", witness)
        return side_of(constraints, side, witness, self.domain_size)

    def __repr__(self) -> str:
        lengths = ", ".join(f"{len(points):,} in {query}" for query, points in self._queries.items())
        return f"<proving key {self._shape.name} on {self.curve}: {lengths}>"


@dataclass(frozen=True)
class _PlainBackend:
    """Scalars are an `FrVector`."""

    key: ProvingKey
    witness: FieldVector
    replaced: Replaced

    def point(self, known: GroupPoint) -> GroupPoint:
        return known

    def msm(self, query: str, scalars: FieldVector) -> GroupPoint:
        taken = scalars if query == "h" else scalars[self.key.wires(query)]
        return call_msm(self.replaced.msm_of(query) or msm, query, self.key._queries[query], taken)

    def evaluate(self, side: str) -> FieldVector:
        return self.key._rows(side, self.witness)

    def quotient(self, evaluate: Callable[[str], FieldVector]) -> FieldVector:
        return self.key._domain.call_quotient(self.replaced.quotient or plain_quotient, evaluate)
