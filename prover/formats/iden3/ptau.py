"""snarkjs's powers of tau (.ptau): phase 1 of a ceremony, which serves every circuit up to its size."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from field.parameters import Curve
from field.values.point import GroupPoint, point_type
from prover.files.source import Readable, Source
from prover.formats.detect import Kind, open_as
from prover.formats.iden3.container import Container, coordinate_field, file_header, whole_section
from prover.formats.iden3.contributions import HASH_BYTES, Beacon, RecordReader
from prover.formats.key_file import PointSection, decode_point

_HEADER, BETA_G2, RECORD = 1, 6, 7
POWER_SECTIONS = {"tau_g1": 2, "tau_g2": 3, "alpha_tau_g1": 4, "beta_tau_g1": 5}
LAGRANGE_SECTIONS = {name: 10 + number for name, number in POWER_SECTIONS.items()}
_POWERS = struct.Struct("<II")
"""The file's own, and that of the ceremony from which it may have been cut."""
HASH_STATE_BYTES = 216


class Secrets(NamedTuple):
    """A ceremony's secrets, as multiples of the generators."""

    tau_g1: GroupPoint
    tau_g2: GroupPoint
    alpha_g1: GroupPoint
    beta_g1: GroupPoint
    beta_g2: GroupPoint


class PowersContribution(NamedTuple):
    after: Secrets
    next_challenge: bytes
    name: str
    beacon: Beacon | None


@dataclass(frozen=True)
class PowersFile:
    container: Container
    curve: Curve
    power: int
    ceremony_power: int
    powers: dict[str, PointSection]
    """Each has 2^power points, but tau_g1 has twice as many, less one."""
    lagrange: dict[str, PointSection]
    """The inverse NTT of the first m powers starts at point m - 1, for each power of two. Empty unless prepared."""
    secrets: Secrets
    contributions: tuple[PowersContribution, ...]

    @property
    def source(self) -> Source:
        return self.container.source

    @property
    def forgery_risk(self) -> str | None:
        if any(not each.beacon for each in self.contributions):
            return None
        cause = "has only beacons, whose secrets are public" if self.contributions else "has no contribution"
        return f"{cause}, so anyone can forge proofs for its keys"


def power_counts(power: int) -> dict[str, int]:
    return {name: 2 ** (power + 1) - 1 if name == "tau_g1" else 2**power for name in POWER_SECTIONS}


def lagrange_sizes(power_count: int) -> list[int]:
    """Those of a section with this many powers. The last may have one point more."""
    return [2**log_size for log_size in range((power_count - 1).bit_length() + 1)]


def open_ptau(path: Readable) -> PowersFile:
    """Reads the header and the contributions. The powers stay on disk."""
    source, _ = open_as(path, Kind.PTAU.value, Kind.PTAU)
    container = Container(source, versions=(1,))
    curve, header = container.header(_HEADER, coordinate_field, lambda _: _POWERS.size)
    power, ceremony_power = _POWERS.unpack(header)
    if not 1 <= power <= min(ceremony_power, curve.two_adicity):
        raise source.error(f"is damaged: on {curve}, a ceremony of power {ceremony_power} has no file of power {power}")

    def points(number: int, name: str, count: int) -> PointSection:
        size = curve.g2_bytes if name.endswith("_g2") else curve.g1_bytes
        return PointSection(name, count, size, container.section(number, name, count * size).offset, source)

    counts = power_counts(power)
    powers = {name: points(number, name, counts[name]) for name, number in POWER_SECTIONS.items()}
    lagrange = {}
    if any(number in container for number in LAGRANGE_SECTIONS.values()):
        for name, number in LAGRANGE_SECTIONS.items():
            lagrange[name] = points(number, f"prepared {name}", sum(lagrange_sizes(counts[name])))

    def point(section: PointSection, index: int) -> GroupPoint:
        name = f"{index} of section {section.name}"
        offset = section.offset + index * section.point_bytes
        group = point_type(curve, section.point_bytes // curve.g1_bytes)
        return decode_point(source, f"point {name}", group, source.read(offset, group.size), montgomery=True)

    firsts = map(point, [*powers.values(), points(BETA_G2, "beta_g2", 1)], (1, 1, 0, 0, 0))
    secrets = Secrets(*firsts)
    return PowersFile(
        container, curve, power, ceremony_power, powers, lagrange, secrets, _read_record(container, curve)
    )


def _read_record(container: Container, curve: Curve) -> tuple[PowersContribution, ...]:
    reader = RecordReader(container.source, container.section(RECORD, "contributions"), curve)
    contributions = []
    for _ in reader.each():
        after = Secrets(*map(reader.point, (1, 2, 1, 1, 2)))
        reader.take(proof_bytes(curve))
        contributions.append(PowersContribution(after, reader.take(HASH_BYTES), *reader.label()))
    return tuple(contributions)


def proof_bytes(curve: Curve) -> int:
    """Of what shows that a contributor knew the secrets. Only snarkjs reads it."""
    return 6 * curve.g1_bytes + 3 * curve.g2_bytes + HASH_STATE_BYTES


def encode_start(curve: Curve, power: int, prepared: bool) -> bytes:
    """All that precedes the powers. As in snarkjs, a file that is written anew is its own ceremony's."""
    count = RECORD + prepared * len(LAGRANGE_SECTIONS)
    header = coordinate_field(curve) + _POWERS.pack(power, power)
    return file_header(b"ptau", version=1, section_count=count) + whole_section(_HEADER, header)
