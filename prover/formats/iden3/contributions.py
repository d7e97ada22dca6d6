"""The record of a ceremony: section 10 of a .zkey, and what it shares with section 7 of a .ptau."""

import hashlib
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from field.parameters import Curve
from field.values.point import GroupPoint, point_type
from prover.errors import InputError
from prover.files.source import Source, printable
from prover.formats.iden3.container import Section
from prover.formats.iden3.zkey import section_of

HASH_BYTES = 64
MOST_CONTRIBUTIONS = 2**14
_MOST_BYTES = MOST_CONTRIBUTIONS * 4096
_NAME, _EXPONENT, _BEACON = 1, 2, 3
_KIND_AND_LENGTH = struct.Struct("<II")


class Beacon(NamedTuple):
    """A public value, whose hash after 2^exponent rounds of SHA-256 stands in for a contribution's secret."""

    value: bytes
    exponent: int


@dataclass(frozen=True, repr=False)
class Contribution:
    """It multiplied delta by a secret d. Its hash covers the points and the transcript, but not the name."""

    delta: GroupPoint
    """In G1, after it."""
    s: GroupPoint
    s_times_d: GroupPoint
    challenge_times_d: GroupPoint
    """The challenge is the point of G2 that is drawn from the transcript."""
    transcript: bytes
    name: str = ""
    beacon: Beacon | None = None

    @property
    def hashed_bytes(self) -> bytes:
        return hashed_form(self.delta, self.s, self.s_times_d, self.challenge_times_d) + self.transcript

    @property
    def hash(self) -> bytes:
        """What a contributor publishes, and looks for in the final key."""
        return hashlib.blake2b(self.hashed_bytes).digest()

    def describe(self, title: str = "contribution") -> str:
        lines = [titled_hash(f"{title} {self.name and printable(self.name)}", self.hash)]
        if self.beacon:
            lines += [f"Beacon generator: {self.beacon.value.hex()}", f"Beacon iterations Exp: {self.beacon.exponent}"]
        return "\n".join(lines)

    __repr__ = describe

    def to_bytes(self) -> bytes:
        points = self.delta, self.s, self.s_times_d, self.challenge_times_d
        encoded = b"".join(point.to_bytes(montgomery=True) for point in points)
        return encoded + self.transcript + encode_label(self.name, self.beacon)


@dataclass(frozen=True, repr=False)
class Ceremony:
    """A key's phase 2. It prints as in snarkjs, the last contribution first."""

    circuit_hash: bytes
    """Of the key before any contribution."""
    contributions: tuple[Contribution, ...] = ()

    def __repr__(self) -> str:
        listed = [each.describe(f"contribution #{number}") for number, each in enumerate(self.contributions, 1)]
        return "\n".join([titled_hash("Circuit Hash", self.circuit_hash), *reversed(listed)])

    @property
    def forgery_risk(self) -> str | None:
        if any(not each.beacon for each in self.contributions):
            return None
        cause = "a beacon's secret is public" if self.contributions else "it has no contribution"
        return f"anyone can forge proofs for this key until someone adds a secret with `groth16 contribute`: {cause}"

    def to_bytes(self) -> bytes:
        count = len(self.contributions).to_bytes(4, "little")
        return b"".join([self.circuit_hash, count, *(each.to_bytes() for each in self.contributions)])


def hashed_form(*points: GroupPoint) -> bytes:
    """Big-endian, with no flag for infinity on either curve."""
    return b"".join(point.to_bytes() if point else bytes(point.size) for point in points)


def format_hash(digest: bytes) -> str:
    """Four lines of four words."""
    return "\n".join(digest[at : at + 16].hex(" ", 4) for at in range(0, len(digest), 16))


def titled_hash(title: str, digest: bytes) -> str:
    return f"{title}:\n{format_hash(digest)}".replace("\n", "\n\t\t")


def encode_label(name: str, beacon: Beacon | None) -> bytes:
    text = name.encode(errors="surrogateescape")
    parameters = bytes([_NAME, len(text)]) + text if text else b""
    if beacon:
        parameters += bytes([_EXPONENT, beacon.exponent, _BEACON, len(beacon.value)]) + beacon.value
    return _KIND_AND_LENGTH.pack(beacon is not None, len(parameters)) + parameters


class RecordReader:
    """Reads a section of contributions from its start. Points are tested for their curves."""

    def __init__(self, source: Source, section: Section, curve: Curve) -> None:
        self._source = source
        self._curve = curve
        if section.size > _MOST_BYTES:
            raise self._too_many()
        self._stream = io.BytesIO(source.read(section.offset, section.size))
        self._place = "the record of its contributions"

    def _too_many(self) -> InputError:
        return self._source.error(f"is damaged, or has more than the {MOST_CONTRIBUTIONS:,} contributions allowed")

    def _damaged(self, fault: str) -> InputError:
        return self._source.error(f"is damaged: {self._place} {fault}")

    def take(self, size: int) -> bytes:
        if len(data := self._stream.read(size)) < size:
            raise self._damaged("ends early")
        return data

    def each(self) -> Iterator[int]:
        """Reads the count, and yields once for each contribution."""
        count = int.from_bytes(self.take(4), "little")
        if count > MOST_CONTRIBUTIONS:
            raise self._too_many()
        for number in range(1, count + 1):
            self._place = f"contribution #{number}"
            yield number
        if self._stream.read(1):
            raise self._damaged("is followed by stray bytes")

    def point(self, degree: int) -> GroupPoint:
        group = point_type(self._curve, degree)
        data = self.take(group.size)
        try:
            return group.decode(data, montgomery=True)
        except ValueError as error:
            raise self._damaged(f"has a point that {error}") from None

    def label(self) -> tuple[str, Beacon | None]:
        kind, length = _KIND_AND_LENGTH.unpack(self.take(_KIND_AND_LENGTH.size))
        end = self._stream.tell() + length
        found: dict[int, bytes] = {}
        while self._stream.tell() < end:
            (tag,) = self.take(1)
            if not max(found, default=0) < tag <= _BEACON:
                raise self._damaged("has an unknown or repeated parameter")
            found[tag] = self.take(1 if tag == _EXPONENT else self.take(1)[0])
        name = found.pop(_NAME, b"").decode(errors="surrogateescape")  # so that it is written back as it was
        if self._stream.tell() != end or (kind, len(found)) not in ((0, 0), (1, 2)):
            raise self._damaged("has parameters that do not fit its kind or their length")
        return name, Beacon(found[_BEACON], found[_EXPONENT][0]) if kind else None


def _open_record(source: Source, curve: Curve) -> tuple[bytes, Iterator[Contribution]]:
    """The circuit's hash, and the contributions, each decoded when it is asked for."""
    reader = RecordReader(source, section_of(source, "ceremony"), curve)

    def contribution(_: int) -> Contribution:
        delta, s, s_times_d, challenge_times_d = map(reader.point, (1, 1, 1, 2))
        return Contribution(delta, s, s_times_d, challenge_times_d, reader.take(HASH_BYTES), *reader.label())

    return reader.take(HASH_BYTES), map(contribution, reader.each())


def read_ceremony(source: Source, curve: Curve) -> Ceremony:
    """Of a .zkey."""
    circuit_hash, contributions = _open_record(source, curve)
    return Ceremony(circuit_hash, tuple(contributions))


def has_only_beacons(source: Source, curve: Curve) -> bool:
    """False also for a .zkey with no contribution, or with no record that can be read, which proves all the same."""
    try:
        _, contributions = _open_record(source, curve)
        first = next(contributions, None)
        return bool(first and first.beacon) and all(each.beacon for each in contributions)
    except InputError:
        return False
