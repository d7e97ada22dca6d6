"""What a file holds, as a table for a terminal or a notebook. It never shows a witness's values."""

import warnings
from collections.abc import Iterator, Mapping

from field.device import Device, get_device
from field.device.card import Card
from field.parameters import DEFAULT_CURVE, Curve
from prover import circom
from prover.display import html_table
from prover.errors import InputError
from prover.files.source import FETCH_AGAIN, AnyPath, Source, printable
from prover.formats.bellman.assignment import open_assignment
from prover.formats.data import Constraints
from prover.formats.detect import KEYS, PROVING_KEYS, Kind, kind_of, open_as
from prover.formats.iden3.contributions import Beacon, Ceremony, format_hash, read_ceremony
from prover.formats.iden3.ptau import open_ptau
from prover.formats.iden3.r1cs import CUSTOM_GATES, open_r1cs, read_r1cs
from prover.formats.iden3.wtns import open_witness
from prover.formats.proofs import read_proofs, read_publics
from prover.formats.text import without_hex
from prover.formats.verifying_keys import read_verifying_key
from prover.memory.budget import chosen_card, format_size
from prover.memory.needs import memory_needs
from prover.protocol.derived.source import state_of_derived
from prover.protocol.key import KeyFileSource
from prover.protocol.verification.forgery import warn_if_forgeable

_Rows = Iterator[tuple[str, str]]

_CALCULATORS = Kind.WASM, Kind.GRAPH
_OTHERS = *_CALCULATORS, Kind.R1CS, Kind.WITNESS, Kind.ASSIGNMENT, Kind.PROOF_JSON, Kind.PUBLIC_JSON
_TITLES = {
    Kind.ASSIGNMENT: "an assignment (.npz)",
    Kind.PUBLIC_JSON: "public signals, or a witness in JSON",
    Kind.UNKNOWN: "a proof, as the bytes of its points",
}
_REMEDIES = {
    Kind.INPUT_JSON: "if it holds a circuit's inputs, name the witness that is computed from it",
    Kind.UNKNOWN: f"check the path, or {FETCH_AGAIN}. For vanilla proofs, use `groth16 filecoin digest`",
}


class Description:
    """A title, and facts by name, in words."""

    def __init__(self, title: str, facts: Mapping[str, str]) -> None:
        self.title = title
        self.facts = facts

    def __repr__(self) -> str:
        width = max(map(len, self.facts))
        rows = (
            f"  {name:{width}}  {text}".replace("\n", "\n" + " " * (width + 4)) for name, text in self.facts.items()
        )
        return "\n".join([self.title, *rows])

    def _repr_html_(self) -> str:
        return html_table(self.title, self.facts)


def describe(
    path: AnyPath, *, device: str | Device = "auto", card: Card | str | None = None, progress: bool = False
) -> Description:
    """Describes a key, a .ptau, a circuit, a witness, proofs or public signals.

    A key's memory is what it needs on `device`, or on `card`, for which no GPU is needed.
    """
    card = chosen_card(card)
    source = Source.at(path)
    content = without_hex(source)
    kind = kind_of(content)
    facts = {"size": f"{source.size:,} bytes" + f" ({format_size(source.size)})" * (source.size >= 1024)}
    try:
        if kind in KEYS:
            facts |= _key_rows(source, kind, device, card, progress)
        elif kind is Kind.PTAU:
            facts |= _powers_rows(source, progress)
        else:
            facts |= _calculator_rows(source, progress) if kind in _CALCULATORS else _other_rows(path, kind)
    except InputError:  # A file with no signature was only tried as a proof.
        open_as(content, "a key, a circuit, a witness, a proof or public signals", *KEYS, *_OTHERS, remedies=_REMEDIES)
        raise
    return Description(f"{printable(path)}: {_TITLES.get(kind, kind.value)}", facts)


def _key_rows(source: Source, kind: Kind, device: str | Device, card: Card | None, progress: bool) -> _Rows:
    key = read_verifying_key(source.path)
    yield "protocol", f"Groth16 on {key.curve}"
    yield "public signals", f"{len(key.ic) - 1:,}"
    if kind in PROVING_KEYS:
        yield from _proving_rows(KeyFileSource(source.path), get_device("cpu" if card else device), card)
    yield "BLAKE2b-512", source.blake2b(progress).hex()
    ceremony = _ceremony_of(source, key.curve) if kind is Kind.ZKEY else None
    if ceremony:
        yield "circuit hash", format_hash(ceremony.circuit_hash)
        yield "contributions", f"{len(ceremony.contributions)}, not verified: see `groth16 verify-key`"
        for number, each in enumerate(ceremony.contributions, 1):
            yield f"contribution #{number}", _label(each.name, each.beacon) + format_hash(each.hash)
    if risk := warn_if_forgeable(source.path, key):
        yield "warning", risk


def _ceremony_of(source: Source, curve: Curve) -> Ceremony | None:
    """A development key's record is blank."""
    try:
        ceremony = read_ceremony(source, curve)
    except InputError as error:  # the key still proves
        warnings.warn(str(error), stacklevel=4)
        return None
    return ceremony if any(ceremony.circuit_hash) else None


def _label(name: str, beacon: Beacon | None) -> str:
    """Its lines, each ended."""
    lines = [f"name: {printable(name)}"] if name else []
    if beacon:
        lines.append(f"beacon: {beacon.value.hex()}, hashed 2^{beacon.exponent} times")
    return "".join(f"{line}\n" for line in lines)


def _powers_rows(source: Source, progress: bool) -> _Rows:
    file = open_ptau(source)
    yield "curve", file.curve.name
    cut = f", cut from a ceremony of power {file.ceremony_power}" * (file.power < file.ceremony_power)
    yield "power", f"{file.power}, for up to {2**file.power:,} rows{cut}"
    yield "prepared", "yes" if file.lagrange else "no, which `groth16 setup` does not need"
    yield "BLAKE2b-512", source.blake2b(progress).hex()
    yield "contributions", f"{len(file.contributions)}; snarkjs makes and verifies those of phase 1"
    for number, each in enumerate(file.contributions, 1):
        yield (
            f"contribution #{number}",
            _label(each.name, each.beacon) + "next challenge:\n" + format_hash(each.next_challenge),
        )
    if file.forgery_risk:
        yield "warning", file.forgery_risk


def _proving_rows(key: KeyFileSource, device: Device, card: Card | None) -> _Rows:
    shape = key.shape
    constraints = key.constraints()
    yield "wires", f"{shape.wire_count:,}"
    if constraints:
        yield from _constraint_rows(constraints)
    else:
        yield "constraints", "not in the key: prove from an assignment, or add --r1cs (8 bytes more memory a term)"
    yield "domain", f"2^{shape.log_size}"
    yield "points", ", ".join(f"{count:,} in {query}" for query, count in shape.lengths.items())
    if state := state_of_derived(key):
        yield "derived key", state
    best, least, plan = memory_needs(shape, constraints, device, card)
    if card:
        yield "memory at full speed", f"{format_size(best.device)}, and {format_size(best.host)} on the host"
        yield "plan for", f"{card}, with {format_size(card.usable_bytes)} to use" + ", which is too little" * (not plan)
        yield from ((f"  {name}", text) for name, text in (plan.rows() if plan else ()))
    elif device.is_gpu:
        yield f"memory on {device.name}", f"{format_size(best.device)}, and {format_size(best.host)} on the host"
    else:
        yield f"memory on {device.name}", format_size(best.device + best.host)
    yield "least budgets", f"--gpu-memory {format_size(least.device)} with --host-memory {format_size(least.host)}"


def _constraint_rows(constraints: Constraints) -> _Rows:
    matrices = {"A": constraints.a, "B": constraints.b, "C": constraints.c}
    yield "constraints", f"{constraints.constraint_count:,}"
    yield "terms", ", ".join(f"{len(matrix.wires):,} in {side}" for side, matrix in matrices.items() if matrix)


def _calculator_rows(source: Source, progress: bool) -> _Rows:
    calculator = circom.WitnessCalculator(source, progress=progress)
    yield "curve", calculator.curve.name
    yield "wires", f"{calculator.wire_count:,}"
    yield "inputs", f"{calculator.input_count:,}"
    yield "witnesses", calculator.prepare()


def _other_rows(path: AnyPath, kind: Kind) -> _Rows:
    if kind is Kind.R1CS:
        circuit = open_r1cs(path)
        yield "curve", circuit.curve.name
        yield "public signals", f"{circuit.public_count:,}"
        yield "wires", f"{circuit.wire_count:,}"
        if circuit.has_custom_gates:
            yield "refused", f"it {CUSTOM_GATES}"
        else:
            yield from _constraint_rows(read_r1cs(path))
            yield "domain", f"2^{(circuit.constraint_count + circuit.public_count).bit_length()}"
    elif kind is Kind.WITNESS:
        witness = open_witness(path, DEFAULT_CURVE)
        yield "curve", witness.curve.name
        yield "wires", f"{witness.wire_count:,}"
    elif kind is Kind.ASSIGNMENT:
        archive = open_assignment(path)
        yield "public signals", f"{archive.input_count - 1:,}"
        yield "wires", f"{archive.wire_count:,}"
        yield "constraints", f"{archive.row_count - archive.input_count:,}"
    elif kind is Kind.PUBLIC_JSON:
        publics = read_publics(path)
        yield "proofs", f"{len(publics):,}"
        yield "public signals", " or ".join(f"{count:,}" for count in sorted(set(map(len, publics))))
    else:
        proofs = read_proofs(path)
        yield "curve", proofs[0].curve.name
        yield "proofs", f"{len(proofs):,}, not verified"
