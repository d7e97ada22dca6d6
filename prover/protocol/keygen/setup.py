"""A one-party Groth16 setup, run on the device. Whoever runs it could forge proofs: it is for development."""

import random
import secrets
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from field import vectors
from field.device import Device, get_device
from field.device.base import DeviceArray, Stream
from field.fields import fields_of
from field.groups import Group, groups_of
from field.multiples import FixedBase
from field.parameters import SCALAR_BYTES, SCALAR_LIMBS
from field.values.point import GroupPoint
from ntt.domain import root_of_unity
from prover.files.output import open_outputs
from prover.files.source import AnyPath, file_error, printable
from prover.formats.convention import BELLMAN, CONVENTIONS, Convention
from prover.formats.data import Constraints, Densities, KeyHeader, VerifyingKey
from prover.formats.derived import warn_of_stale_derived
from prover.formats.iden3.zkey_matrices import require_room_for
from prover.formats.keys import spare_ceremony_key
from prover.protocol.key import KeyShape, KeySource
from prover.protocol.key_pieces import write_key
from prover.protocol.keygen.columns import Columns, lagrange_values
from prover.r1cs.analysis import densities_of
from prover.r1cs.source import CircuitSource, System, constraints_of, require_matrix_c, system_of

_BY_SUFFIX = {convention.suffix: convention for convention in CONVENTIONS.values()}
_DERIVING_VECTORS = 10


def setup(
    circuit: CircuitSource,
    path: AnyPath,
    *,
    powers: AnyPath | None = None,
    device: str | Device = "auto",
    progress: bool = False,
    insecure_key: bool = False,
) -> Path:
    """Writes a fresh proving key for an .r1cs or a `Circuit`, and returns the path.

    With the `powers` of a .ptau, it is a ceremony's first .zkey, which can be forged until someone calls `contribute`.
    Otherwise it is a .zkey or a .params, by the ending of `path`. Its secrets are never stored, but no one else can
    know that, so such a key is for development only.
    """
    if powers is not None:
        from prover.protocol.ceremony.phase2 import first_key

        return first_key(circuit, powers, path, device, progress, insecure_key)
    convention = _BY_SUFFIX.get(Path(path).suffix.lower())
    if convention is None:
        remedy = "end it in .zkey (snarkjs) or .params (bellman), and check the order of the arguments"
        raise file_error(path, "the name does not say which kind of key to write", remedy)
    spare_ceremony_key(path)
    with open_outputs([path], [circuit]) as (file,):
        constraints = constraints_of(circuit) if convention.holds_matrices else system_of(circuit)
        _check_limits(constraints, convention, path)
        stream = get_device(device).stream()
        source = Setup(stream, constraints, convention, densities_of(constraints), secrets.SystemRandom())
        if convention is BELLMAN and (unused := source.count_unconstrained()):
            warnings.warn(
                f"{printable(path)}: private wires that are in no constraint ({unused:,}) have their point at "
                "infinity; the key proves here, but bellman itself refuses it",
                stacklevel=2,
            )
        write_key(file, stream, source, progress)
    warn_of_stale_derived(path)
    return Path(path)


def _check_limits(constraints: System, convention: Convention, path: AnyPath) -> None:
    inputs = constraints.public_count + 1
    most_rows = 2 ** (constraints.curve.two_adicity - 1)
    require_matrix_c(constraints)
    if constraints.constraint_count + inputs > most_rows:
        raise file_error(path, f"a key can have at most {most_rows:,} rows", "split the circuit")
    if convention.holds_matrices and isinstance(constraints, Constraints):
        require_room_for(constraints, path)


@dataclass(frozen=True, repr=False)
class _Secrets:
    tau: int
    alpha: int
    beta: int
    gamma: int
    delta: int


class Setup(KeySource):
    """The key for a circuit, with secrets drawn from `randomness`. Points are computed as they are asked for."""

    def __init__(
        self,
        stream: Stream,
        constraints: System,
        convention: Convention,
        densities: Densities,
        randomness: random.Random,
        derived: bool = False,
    ) -> None:
        self._curve = curve = constraints.curve
        self._field = field = fields_of(curve).Fr
        r = curve.r
        self._secrets = secret = _Secrets(*(randomness.randrange(1, r) for _ in range(5)))
        self._constraints = constraints if convention.holds_matrices and isinstance(constraints, Constraints) else None
        inputs = constraints.public_count + 1
        inverse_delta = pow(secret.delta, -1, r)
        log_size = (constraints.constraint_count + inputs - 1).bit_length()
        size = 2**log_size
        generator = convention.root_generator
        root = root_of_unity(log_size, generator, curve)

        columns = Columns(stream, constraints, lagrange_values(stream, field, log_size, root, secret.tau))
        # bellman drops the points of wires that are absent from a matrix. snarkjs keeps them, as infinity.
        a_flags, b_flags = (densities.a, densities.b) if convention.drops_absent_wires else (None, None)
        a, b = columns.combination(1, 0, 0, a_flags), columns.combination(0, 1, 0, b_flags)
        mixed = columns.combination(secret.beta * inverse_delta, secret.alpha * inverse_delta, inverse_delta)
        self._scalars = {"l": mixed[inputs:], "a": a, "b_g1": b, "b_g2": b}

        # bellman's H is tau^i times this, which `decode` computes as it goes.
        self._h_scale = (pow(secret.tau, size, r) - 1) * inverse_delta
        if convention.h_basis == "odd lagrange":
            # With g^2 = root, Lagrange polynomial 2i + 1 of g's powers is (1 - X^n) / 2 * L_i(X / g).
            at = secret.tau * pow(root_of_unity(log_size + 1, generator, curve), -1, r)
            h = lagrange_values(stream, field, log_size, root, at, self._h_scale * pow(-2, -1, r))
            self._scalars["h"] = stream.to_host(h)

        self._bases = {group: FixedBase(stream, group, group.generator, size) for group in groups_of(curve)}
        header = self._header(stream, convention, field.unpack(mixed[:inputs], montgomery=False))
        lengths = {"h": size - 1} | {query: len(scalars) for query, scalars in self._scalars.items()}
        self.shape = KeyShape("the test key", header, size, constraints.wire_count, inputs - 1, lengths)
        self.densities = densities
        if derived:
            del mixed, self._scalars["l"]
            self._derive(stream.device, constraints, columns)

    def _derive(self, device: Device, system: System, columns: Columns) -> None:
        """Replaces H and L by the derived key's, in a fraction of the time that `derive` takes without the secrets."""
        from field.arrays.elements import vector_over  # only now: a plain setup needs no vectors
        from prover.protocol.derived.folding import Folding, constant_column
        from prover.protocol.keygen.piecewise import Piecewise

        shape = self.shape
        scalars = vector_over(self._field)
        inputs = self.shape.public_count + 1
        size = shape.domain_size
        rows = system.constraint_count + inputs
        r = self._curve.r
        home = device if device.memory()[0] > _DERIVING_VECTORS * size * SCALAR_BYTES else get_device("cpu")
        if "h" in self._scalars:
            h = scalars.from_limbs(self._scalars["h"], device=home)
        else:
            h = scalars.powers(self._secrets.tau, size, device=home) * (self._h_scale % r)
            h[size - 1] = 0
        # The public wires' columns hold IC's terms, and A's constant will be added to wire 0. L must have neither.
        excess = self._field.unpack(columns.values(np.arange(shape.wire_count) < inputs), montgomery=False)
        folding = Folding(shape, system, Piecewise(home), home)
        for side, weights in folding.weights(h):
            if side == "h":
                self._scalars["h"] = weights[:rows].to_limbs()
                continue
            if side == "a" and side in folding.folded:
                excess[0] += int(weights.dot(constant_column(system, "a", size, home)))
            columns.add(side, weights.to(device)._to_plain())
            del weights
        self._scalars["l"] = l = columns.values()  # noqa: E741
        totals = self._field.unpack(l[:inputs], montgomery=False)
        l[:inputs] = self._field.pack([(x - y) % r for x, y in zip(totals, excess, strict=True)], montgomery=False)
        lengths = shape.lengths | {"h": rows, "l": shape.wire_count}
        self.shape = replace(shape, lengths=lengths, derived="its derived key", folded=folding.folded)

    def _header(self, stream: Stream, convention: Convention, inputs_over_delta: list[int]) -> KeyHeader:
        secret = self._secrets
        r = self._curve.r
        g1, g2 = groups_of(self._curve)
        to_ic = secret.delta * pow(secret.gamma, -1, r)
        ic = [value * to_ic for value in inputs_over_delta]
        alpha, beta, delta, *ic_points = self._multiples(stream, g1, [secret.alpha, secret.beta, secret.delta, *ic])
        beta_g2, gamma_g2, delta_g2 = self._multiples(stream, g2, [secret.beta, secret.gamma, secret.delta])
        return KeyHeader(
            convention, VerifyingKey(alpha, beta_g2, gamma_g2, delta_g2, tuple(ic_points), self._curve), beta, delta
        )

    def _multiples(self, stream: Stream, group: Group, scalars: list[int]) -> list[GroupPoint]:
        points = stream.device.empty(group.affine, len(scalars))
        plain = self._field.pack(scalars, montgomery=False)
        self._bases[group].multiply(stream, points, on_device := stream.to_device(self._field, plain))
        result = group.unpack(stream.to_host(points))
        del on_device
        return result

    def count_unconstrained(self) -> int:
        """How many private wires are in no constraint."""
        return int(np.count_nonzero(~self._scalars["l"].any(axis=1)))

    def raw_size(self, query: str) -> int:
        return SCALAR_BYTES

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        if query in self._scalars:
            scalars = raw.view(np.uint64).reshape(-1, SCALAR_LIMBS)
            scalars[:] = self._scalars[query][first : first + len(scalars)]

    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None:
        if query not in self._scalars:
            tau = self._secrets.tau
            r = self._curve.r
            vectors.fill_powers(
                stream, raw.view(self._field), tau, self._h_scale * pow(tau, first, r) * pow(self._field.radix, -1, r)
            )
        self._bases[self.shape.group_of(query)].multiply(stream, points, raw.view(self._field))

    def constraints(self) -> Constraints | None:
        return self._constraints


class SeededSetup(Setup):
    """A key whose secrets follow from a seed, for benchmarks and tests. It is in bellman's convention, on any curve."""

    def __init__(
        self,
        stream: Stream,
        constraints: System,
        densities: Densities | None = None,
        seed: int = 0,
        derived: bool = False,
    ) -> None:
        densities = densities or densities_of(constraints)
        super().__init__(stream, constraints, BELLMAN, densities, random.Random(seed), derived)
