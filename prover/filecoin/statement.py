"""What a proof claims: all that Filecoin's verifier is told besides the proof."""

import base64
import dataclasses
import itertools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from prover.errors import InputError
from prover.filecoin import parameters
from prover.filecoin.parameters import CURVE, NODE_BYTES, SIZE_NAMES, TITLES, Kind, RegisteredProof, Shape
from prover.files.source import AnyPath, Source, file_error, printable
from prover.formats.json_values import dump_json, load_json

Hash = bytes | str
"""32 bytes or 64 hexadecimal digits, in Filecoin's little-endian order. A commitment may also be its CID."""

_SEALED_CID, _UNSEALED_CID = bytes.fromhex("0182e20381e80220"), bytes.fromhex("0181e203922020")
"""What precedes the 32 bytes: CID version 1, then the codec, the hash function and the length, as varints."""

FIELDS_OF: dict[Kind, tuple[str, ...]] = {
    "porep": ("miner", "sector", "comm_r", "comm_d", "ticket", "seed"),
    "window": ("miner", "randomness", "sectors", "partition"),
    "winning": ("miner", "randomness", "sectors"),
    "snap": ("comm_r_old", "comm_r_new", "comm_d_new"),
}
_HASHES = "randomness", "comm_r", "comm_d", "ticket", "seed", "comm_r_old", "comm_r_new", "comm_d_new"
_MAX_FILE_BYTES = 16 << 20
"""Room for sixty full partitions of a WindowPoSt."""
_JSON_NAMES = {"miner": "miner_id", "sector": "sector_id"}
_ALIASES = {"miner_id": "miner", "sector_id": "sector", "prover_id": "miner", "porep_id": "registered_proof"}


@dataclasses.dataclass(frozen=True, init=False)
class Statement:
    """To prove, leave out what the vanilla proofs hold: it is checked only if given. To verify, give it all.

    `sectors` maps a PoSt's sector numbers to their comm_r. `partition` says that they are one partition of a larger
    WindowPoSt, and which. A field that the kind has no use for is an error.
    """

    kind: Kind
    sector_size: int | None
    registered_proof: int | None
    api_version: str | None
    miner: int | None
    sector: int | None
    sectors: tuple[tuple[int, bytes], ...] | None
    partition: int | None
    randomness: bytes | None
    comm_r: bytes | None
    comm_d: bytes | None
    ticket: bytes | None
    seed: bytes | None
    comm_r_old: bytes | None
    comm_r_new: bytes | None
    comm_d_new: bytes | None

    def __init__(
        self,
        kind: str,
        sector_size: int | str | None = None,
        *,
        registered_proof: int | str | None = None,
        api_version: str | None = None,
        miner: int | str | None = None,
        sector: int | str | None = None,
        sectors: Mapping[int, Hash] | Iterable[tuple[int | str, Hash]] | None = None,
        partition: int | None = None,
        **hashes: Hash | None,
    ) -> None:
        if unknown := hashes.keys() - set(_HASHES):
            raise InputError(f"a statement has no field {min(unknown)[:40]!r}: check its spelling")
        kind = parameters.kind_named(kind)
        size = parameters.sector_size_named(sector_size) if sector_size else None
        values = dict.fromkeys(field.name for field in dataclasses.fields(self))
        values |= {"kind": kind, "sector_size": size, "api_version": api_version}
        if entry := _entry(kind, size, registered_proof, api_version):
            values |= {"sector_size": entry.shape.sector_size, "registered_proof": entry.number}
            values["api_version"] = entry.api_version
        given = {"miner": miner, "sector": sector, "sectors": sectors, "partition": partition, **hashes}
        for name, value in given.items():
            if value in (None, b""):
                continue
            if name not in FIELDS_OF[kind]:
                raise InputError(f"a {TITLES[kind]} statement has no {name}, so it would not be compared: leave it out")
            values[name] = _parsed(name, value)
        vars(self).update(values)

    @property
    def shape(self) -> Shape:
        return Shape(self.kind, self.needs("sector_size"))

    @property
    def registered(self) -> RegisteredProof:
        if self.registered_proof is None:
            return parameters.registered_proof_for(self.shape)
        return parameters.registered_proof(self.kind, self.registered_proof)

    @property
    def partition_count(self) -> int:
        if self.kind != "window":
            return self.registered.partitions()
        count = self.shape.partitions(len(self.needs("sectors")))
        if self.partition is not None and count > 1:
            raise InputError(f"one partition of a {self.shape} has at most {self.shape.sectors:,} sectors: give fewer")
        return count

    @property
    def prover_id(self) -> bytes:
        return _prover_id(self.needs("miner"))

    @property
    def challenge_source(self) -> bytes:
        """What a PoRep's challenges follow from, besides its replica id."""
        source: bytes = self.needs("comm_r" if self.registered.non_interactive else "seed")
        return source

    def needs(self, name: str) -> Any:
        """A field that cannot be done without."""
        if (value := getattr(self, name)) is None:
            flag = "--sector NUMBER=COMM_R" if name == "sectors" else "--" + name.replace("_", "-")
            raise InputError(f"this {TITLES[self.kind]} statement lacks its {name}: give it ({flag})")
        return value

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {"format": 1}
        for name, value in vars(self).items():
            if name == "sectors" and value:
                document[name] = [{"id": number, "comm_r": comm_r.hex()} for number, comm_r in value]
            elif value is not None:
                document[_JSON_NAMES.get(name, name)] = value.hex() if isinstance(value, bytes) else value
        return document

    def to_bytes(self) -> bytes:
        """What `load` reads."""
        return f"{dump_json(self.to_json())}\n".encode()

    @classmethod
    def load(cls, path: AnyPath) -> "Statement":
        found = load_statements(path)
        if isinstance(found, Statement):
            return found
        if len(found) > 1:
            raise file_error(path, f"holds {len(found):,} statements", "give that of one sector")
        return found[0]

    @classmethod
    def from_json(cls, document: Any) -> "Statement":
        """Also takes `prover_id` and `porep_id`, which Filecoin's crates use for the miner and the registered proof."""
        if not isinstance(document, dict) or "kind" not in document:
            raise InputError('a statement is a JSON object with a "kind": write one with --save-statement')
        fields = {str(key): value for key, value in document.items() if value is not None or key == "kind"}
        if fields.pop("format", 1) != 1:
            raise InputError("the statement's format is newer than this program: upgrade numba-groth16")
        for key, name in _ALIASES.items():
            if key in fields:
                value = _number_under(key, fields.pop(key), fields["kind"])
                if value != (other := _number_under(name, fields.setdefault(name, value), fields["kind"])):
                    raise InputError(f"the statement's {key} gives {name} {value}, but it also has {other}: mend one")
        try:
            if "sectors" in fields:
                fields["sectors"] = [_sector(**sector) for sector in fields["sectors"]]
            return cls(**fields)
        except TypeError:
            raise InputError('the statement is malformed: "sectors" is a list of {"id": ..., "comm_r": ...}') from None


def load_statements(path: AnyPath) -> Statement | list[Statement]:
    """A file's one statement, or its JSON list of them."""
    source = Source.at(path)
    if source.size > _MAX_FILE_BYTES:
        raise source.error(f"is larger than any statement ({_MAX_FILE_BYTES >> 20} MiB)", "check the path")
    document = load_json(source, remedy="write one with --save-statement")
    is_list = isinstance(document, list) and len(document) > 0
    found = []
    for index, each in enumerate(document if is_list else [document]):
        try:
            found.append(Statement.from_json(each))
        except InputError as error:
            raise InputError(f"{printable(path)}{f', item {index}' * is_list}: {error}") from None
    return found if is_list else found[0]


def _sector(id: Any, comm_r: Any) -> tuple[Any, Any]:
    return id, comm_r


def _prover_id(miner: int) -> bytes:
    """The miner's number as a LEB128 varint, padded with zeros."""
    septets = [miner >> shift & 0x7F for shift in range(0, miner.bit_length() or 1, 7)]
    return bytes([*(septet | 0x80 for septet in septets[:-1]), septets[-1]]).ljust(NODE_BYTES, b"\0")


def _number_under(key: str, value: Any, kind: str) -> int:
    """The miner, sector or registered proof that a JSON member gives."""
    if key == "registered_proof":
        return parameters.registered_proof(kind, value).number
    if key == "porep_id":
        return int.from_bytes(_hash(key, value), "little")
    if key != "prover_id":
        return _number(key.removesuffix("_id"), value)
    miner = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(_hash(key, value)))
    if _hash(key, value) != _prover_id(miner):
        raise InputError("prover_id is no miner's: give its number as miner_id")
    return miner


def _entry(kind: Kind, size: int | None, which: int | str | None, version: str | None) -> RegisteredProof | None:
    if which is None:
        settled = size and (version or kind != "porep")  # a seal's c1.json names its own
        return parameters.registered_proof_for(Shape(kind, size or 0), version) if settled else None
    entry = parameters.registered_proof(kind, which)
    if size not in (None, entry.shape.sector_size):
        raise InputError(f"{entry.name} is a {entry.shape}, not one of {SIZE_NAMES[size or 0]}: check the sector size")
    if version is not None and not entry.has_version(version):
        raise InputError(f"{entry.name} is of API version {entry.api_version}, not {version}: leave the version out")
    return entry


def _parsed(name: str, value: Any) -> Any:
    if name in _HASHES:
        return _hash(name, value)
    if name != "sectors":
        return _number(name, value)
    pairs = value.items() if isinstance(value, Mapping) else value
    sectors = sorted((_number("sector", number), _hash("comm_r", comm_r)) for number, comm_r in pairs)
    for (number, _), (following, _) in itertools.pairwise(sectors):
        if number == following:
            raise InputError(f"sector {number} is given twice: give each sector once")
    return tuple(sectors) or None


def _number(name: str, value: object) -> int:
    address = "[ft]0|" if name == "miner" else ""
    match = re.fullmatch(f"(?:{address})([0-9]{{1,20}})", str(value).strip().lower())
    if not match or int(match[1]) >> (32 if name == "partition" else 64):
        example = "its ID address, such as f01000, or 1000" if address else "a whole number of 0 or more"
        raise InputError(f"{str(value)[:60]!r} is not a {name}'s number: give {example}")
    return int(match[1])


def _hash(name: str, value: object) -> bytes:
    raw = _decoded(value.strip().lower()) if isinstance(value, str) else value
    if not isinstance(raw, bytes | bytearray | memoryview):
        raw = b""
    prefix, raw = bytes(raw[:-NODE_BYTES]), bytes(raw[-NODE_BYTES:])
    own_prefix = {"comm_r": _SEALED_CID, "comm_d": _UNSEALED_CID}.get(name[:6])
    if own_prefix and prefix in {_SEALED_CID, _UNSEALED_CID} - {own_prefix}:
        raise InputError(f"{name} is given the wrong CID: a comm_r's starts with bagb, and a comm_d's with baga")
    if len(raw) != NODE_BYTES or prefix not in (b"", own_prefix):
        raise InputError(f"{name} is not 32 bytes: give 64 hexadecimal digits{' or its CID' if own_prefix else ''}")
    if (own_prefix or name == "randomness") and int.from_bytes(raw, "little") >= CURVE.r:
        remedy = "check that it is little-endian" if own_prefix else "clear its last byte's top two bits, as Lotus does"
        raise InputError(f"{name} is not below the field's modulus: {remedy}")
    return raw


def _decoded(text: str) -> bytes:
    try:
        if text.startswith("bag"):
            return base64.b32decode(text[1:] + "=" * ((1 - len(text)) % 8), casefold=True)
        return bytes.fromhex(text.removeprefix("0x"))
    except ValueError:
        return b""
