"""Whether a key is what a circuit, the powers of tau and its own contributions give."""

import secrets
from collections.abc import Callable

import numpy as np

from field.arrays.points import PointVector
from field.device import Device, get_device
from field.fields import fields_of
from field.groups import groups_of
from prover.display import steps_bar
from prover.errors import InputError, ProofError
from prover.files.background import Background, Chunk
from prover.files.source import AnyPath, file_error, printable
from prover.formats.curves import require_same_curve
from prover.formats.iden3.contributions import Ceremony
from prover.formats.iden3.zkey import section_of
from prover.formats.iden3.zkey_matrices import encode_matrices, matrices_size
from prover.formats.key_file import KeyFile
from prover.protocol.ceremony.chain import chain_faults, same_ratio
from prover.protocol.ceremony.draws import BEACON_EXPONENTS
from prover.protocol.ceremony.initial import InitialKey
from prover.protocol.ceremony.phase2 import open_ceremony_key, warn_if_forgeable
from prover.protocol.ceremony.powers import combination, geometric_sums, root_of
from prover.protocol.ceremony.sections import checked_pieces, stored_chunks
from prover.protocol.keygen.piecewise import Piecewise
from prover.r1cs.source import CircuitSource, name_of_circuit


def verify_key(
    circuit: CircuitSource,
    powers: AnyPath,
    path: AnyPath,
    *,
    device: str | Device = "auto",
    progress: bool = False,
    insecure_key: bool = False,
) -> Ceremony:
    """Returns a .zkey's `circuit_hash` and `contributions`, or raises ProofError if the key is false.

    It takes the powers on trust: `check_powers` tests those.
    """
    key, ceremony = open_ceremony_key(path)
    for number, each in enumerate(ceremony.contributions, 1):
        if each.beacon and each.beacon.exponent > BEACON_EXPONENTS[-1]:
            cause = f"contribution #{number} is a beacon of 2^{each.beacon.exponent} hashes"
            raise file_error(path, cause, f"at most 2^{BEACON_EXPONENTS[-1]} can be verified")
    initial = InitialKey(circuit, powers, insecure_key)
    require_same_curve(path, key.curve, name_of_circuit(circuit), initial.curve)
    with steps_bar("verifying the key", initial.steps(with_h=False), progress) as bar:
        work = Piecewise(get_device(device), bar.update)
        fault = (
            _header_fault(key, initial)
            or next(chain_faults(ceremony, key.header, progress), None)
            or _section_fault(work, key, initial)
        )
    if not fault and ceremony.circuit_hash != initial.circuit_hash:
        fault = "its circuit's hash is not theirs"
    if fault:
        inputs = f"{printable(name_of_circuit(circuit))} and {printable(powers)}"
        raise ProofError(f"{printable(path)} is not a true key for {inputs}: {fault}")
    warn_if_forgeable(path, ceremony)
    return ceremony


def _header_fault(key: KeyFile, initial: InitialKey) -> str | None:
    counts = key.wire_count, key.public_count, key.domain_size
    if counts != initial.counts:
        return f"it has {counts} as its wires, public signals and domain, where the circuit has {initial.counts}"
    own, expected = (vars(header) | vars(header.verifying_key) for header in (key.header, initial.header))
    for name in ("alpha_g1", "beta_g1", "beta_g2", "gamma_g2"):
        if own[name] != expected[name]:
            return f"its {name} differs, as in a key from other powers of tau or for development"
    return None


class _Differs(Exception):
    """Names the section."""


def _section_fault(work: Piecewise, key: KeyFile, initial: InitialKey) -> str | None:
    """What no contribution changes must be the same bytes, and so in its subgroup too."""
    try:
        if section_of(key.source, "matrices").size != matrices_size(initial.constraints):
            raise _Differs("matrices")
        with Background(_comparer(key, "matrices")) as matrices:
            matrices.put_each(encode_matrices(initial.constraints))
            for name, points in initial.sections(work):
                if name in ("l", "h"):
                    _require_over_delta(work, key, name, points)
                else:
                    compare = _comparer(key, name)
                    for chunk in stored_chunks(work, points):
                        compare(chunk)
                del points
    except _Differs as section:
        return f"section {section} is not the one that they give"
    return None


def _comparer(key: KeyFile, name: str) -> Callable[[Chunk], None]:
    """Takes what the section should hold, a chunk at a time."""
    offset = section_of(key.source, name).offset

    def compare(expected: Chunk) -> None:
        nonlocal offset
        key.source.read_into(offset, found := np.empty(len(expected) // 4, np.uint32))
        if not np.array_equal(found, np.frombuffer(expected, np.uint32)):
            raise _Differs(name)
        offset += len(expected)

    return compare


def _require_over_delta(work: Piecewise, key: KeyFile, name: str, initial: PointVector) -> None:
    """By a random combination. H's is that for a quotient whose coefficient i is rho^i.

    No quotient has the last coefficient, and honest keys differ in its share of H, so it is left out as in snarkjs.
    """
    if not len(initial):
        return
    curve = key.curve
    rho = 2 + secrets.randbelow(curve.r - 2)
    scalars = powers = work.powers(fields_of(curve).Fr, rho)
    factor = 1
    if name == "h":
        size = key.domain_size
        initial = initial[: size - 1]
        scalars = geometric_sums(work, curve, size, size - 1, rho * root_of(2 * size, curve) % curve.r)
        factor = -2  # the vanishing polynomial, at the odd powers
    try:
        found = combination(work, checked_pieces(work, key.sections[name], curve), scalars) * factor
    except InputError as error:
        raise ProofError(str(error)) from None
    deltas = groups_of(curve)[1].generator, key.header.verifying_key.delta_g2
    if not same_ratio((found, work.msm(initial, powers)), deltas):
        raise _Differs(name)
