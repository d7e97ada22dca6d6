"""Sure signs of what a file is, to explain why it is not what was wanted. Its role, not this, chooses its reader."""

import re
import shlex
from enum import Enum

from field.parameters import BLS12_381
from prover.files.source import FETCH_AGAIN, HEAD_BYTES, Readable, Source, printable
from prover.formats import arkworks, derived
from prover.formats.bellman import params
from prover.formats.text import ascii_of


class Kind(Enum):
    """Each value completes the sentence "The file is ..."."""

    ZKEY = "a snarkjs proving key (.zkey)"
    PARAMS = "a bellman proving key (.params)"
    VERIFYING_KEY = "a bellman verifying key (.vk)"
    VERIFYING_KEY_JSON = "a verifying key in JSON"
    VERIFYING_KEY_COMPRESSED = "a compressed verifying key, as arkworks writes it"
    R1CS = "a constraint system (.r1cs)"
    WITNESS = "a witness (.wtns)"
    ASSIGNMENT = "a zip archive, such as an assignment (.npz)"
    PROOF_JSON = "a proof in JSON"
    PUBLIC_JSON = "a JSON list"
    INPUT_JSON = "a JSON object"
    WASM = "a witness calculator (.wasm)"
    GRAPH = "a witness graph of circom-witnesscalc"
    CIRCOM = "circom source code"
    DERIVED = "a derived key (.derived)"
    PTAU = "a powers-of-tau file (.ptau)"
    CEREMONY = f"a key in bellman's layout, but not on {BLS12_381.name}"
    LFS_POINTER = "a Git LFS pointer, not the file itself"
    PACKED = "compressed with gzip, xz or zstd"
    TEXT = "text, and not JSON"
    EMPTY = "empty"
    UNKNOWN = "of an unknown kind"


PROVING_KEYS = Kind.ZKEY, Kind.PARAMS
KEYS_WITH_HEADER = *PROVING_KEYS, Kind.VERIFYING_KEY
"""These have beta and delta in G1 too."""
VERIFYING_KEYS = Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON, Kind.VERIFYING_KEY_COMPRESSED
KEYS = *PROVING_KEYS, *VERIFYING_KEYS
JSON_KINDS = Kind.PROOF_JSON, Kind.VERIFYING_KEY_JSON, Kind.PUBLIC_JSON, Kind.INPUT_JSON
JSON_OBJECTS = Kind.INPUT_JSON, Kind.PROOF_JSON, Kind.VERIFYING_KEY_JSON
"""Any may hold inputs: those of a circuit that verifies proofs have a proof's or a key's names."""

_SIGNATURES: dict[bytes | tuple[bytes, ...], Kind] = {
    b"zkey": Kind.ZKEY,
    b"r1cs": Kind.R1CS,
    b"wtns.graph.00": Kind.GRAPH,
    b"wtns": Kind.WITNESS,
    b"ptau": Kind.PTAU,
    derived.MAGIC: Kind.DERIVED,
    b"PK\x03\x04": Kind.ASSIGNMENT,
    b"\0asm": Kind.WASM,
    b"version https://git-lfs": Kind.LFS_POINTER,
    (b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"): Kind.PACKED,
}
_TEXT_SIGNATURES = {
    rb'\s*[\[{].*"pi_a"\s*:': Kind.PROOF_JSON,
    rb'\s*\{.*"(vk_alpha_1|IC)"\s*:': Kind.VERIFYING_KEY_JSON,
    rb"\s*\[": Kind.PUBLIC_JSON,
    rb"\s*\{": Kind.INPUT_JSON,
    rb".*pragma circom": Kind.CIRCOM,
    rb"[\s!-~]{8}": Kind.TEXT,
}
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x1f\x7f]")
"""A point's bytes may start like JSON, but soon have one of these."""
_MISSING = {
    Kind.ZKEY: "no .zkey header",
    Kind.PARAMS: "no points where bellman has them",
    Kind.VERIFYING_KEY_COMPRESSED: "no count of points where arkworks has it",
    Kind.R1CS: "no .r1cs header",
    Kind.WITNESS: "no .wtns header",
    Kind.ASSIGNMENT: "no .npz header",
    Kind.WASM: "no .wasm header",
    **dict.fromkeys(JSON_KINDS, "no JSON"),
}
_REMEDIES = {
    **dict.fromkeys((*KEYS, Kind.R1CS, Kind.WITNESS, Kind.WASM, Kind.PROOF_JSON), "check the order of the arguments"),
    Kind.DERIVED: "name the key that it was derived from, and keep this file beside it",
    Kind.PTAU: "make a key from it with `groth16 setup circuit.r1cs powers.ptau circuit.zkey`",
    Kind.CIRCOM: "compile it with `circom --r1cs --wasm`, and `--prime bls12381` unless it is for BN254",
    Kind.CEREMONY: params.USE_THE_ZKEY,
    Kind.LFS_POINTER: "fetch the file with `git lfs pull`",
    Kind.PACKED: "unpack it first",
    Kind.TEXT: "remove any comment or markup around the data or, if it is a web page, download the raw file",
    Kind.EMPTY: FETCH_AGAIN,
    Kind.UNKNOWN: "check that it is the right file, not truncated, and in a form that docs/formats.md lists",
}


def kind_of(given: Readable) -> Kind:
    """From the file's first bytes and its size. A proof's bytes have no signature, so they are UNKNOWN."""
    source = Source.of(given)
    head = source.head[:HEAD_BYTES]
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    if not _CONTROL_BYTE.search(head[:256]):
        for pattern, kind in _TEXT_SIGNATURES.items():
            if re.match(pattern, ascii_of(head), re.DOTALL):
                return kind
    if (curve := params.curve_of_head(head)) == BLS12_381:
        return Kind.VERIFYING_KEY if source.size == params.header_size(head) else Kind.PARAMS
    if curve:
        return Kind.CEREMONY
    if arkworks.key_curve(source):
        return Kind.VERIFYING_KEY_COMPRESSED
    return Kind.UNKNOWN if head else Kind.EMPTY


def open_as(given: Readable, wanted: str, *kinds: Kind, remedies: dict[Kind, str] | None = None) -> tuple[Source, Kind]:
    """Opens a file that must be of one of these kinds, which `wanted` puts into words."""
    source = Source.of(given)
    if (kind := kind_of(source)) in kinds:
        return source, kind
    missing = ", ".join(dict.fromkeys(_MISSING[each] for each in kinds if each in _MISSING))
    found = f"has {missing}" if kind is Kind.UNKNOWN and missing else f"is {kind.value}"
    remedy = (_REMEDIES | (remedies or {})).get(kind, "check the path")
    raise source.error(f"expected {wanted}, but the file {found}", remedy)


def open_as_witness(given: Readable) -> tuple[Source, Kind]:
    """The kind is WITNESS, for a .wtns or a JSON list, or else ASSIGNMENT. Any other file is refused."""
    source = Source.of(given)
    name = shlex.quote(printable(source.path))
    remedies = {Kind.WASM: how_to_compute_witness(wasm=name), Kind.INPUT_JSON: how_to_compute_witness(inputs=name)}
    kinds = Kind.WITNESS, Kind.PUBLIC_JSON, Kind.ASSIGNMENT
    source, kind = open_as(source, "a witness (.wtns or JSON) or an assignment (.npz)", *kinds, remedies=remedies)
    return source, Kind.WITNESS if kind is Kind.PUBLIC_JSON else kind


def how_to_compute_witness(wasm: str = "circuit.wasm", inputs: str = "input.json") -> str:
    files = f"{wasm} {inputs} witness.wtns"
    return f"compute the witness with `groth16 witness {files}` or `snarkjs wtns calculate {files}`"
