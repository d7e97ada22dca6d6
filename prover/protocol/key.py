"""A proving key as the prover needs it, wherever its points come from."""

import abc
import functools
import hashlib
import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, Stream
from field.device.kinds import size_of
from field.encoding import Decoder
from field.fields import FieldType, fields_of
from field.groups import Group, groups_of
from field.parameters import Curve
from msm.digits import NO_WIRE
from ntt.domain import root_of_unity
from prover.files.source import file_error
from prover.formats.convention import BELLMAN
from prover.formats.curves import require_same_curve
from prover.formats.data import Constraints, Densities, KeyHeader, VerifyingKey
from prover.formats.iden3 import zkey
from prover.formats.key_file import encode_header
from prover.formats.keys import open_key
from prover.protocol.verification.forgery import forgery_risk
from prover.r1cs.source import System


class Query(NamedTuple):
    """One of a key's vectors of points, over which a proof computes an MSM."""

    name: str
    in_g2: bool = False
    side: str | None = None
    """The matrix for whose wires it has points."""
    takes_witness: bool = True
    """Whether its scalars are wires. With no `side`, they are the last ones."""
    needs_r: bool = False
    """Whether only a proof with fixed blinding reads it."""


QUOTIENT_QUERY = "h"
QUERIES = {
    query.name: query
    for query in (
        Query("b_g2", in_g2=True, side="b"),
        Query("a", side="a"),
        Query("l"),
        Query(QUOTIENT_QUERY, takes_witness=False),
        Query("b_g1", side="b", needs_r=True),
    )
}
"""In the order in which they are kept on a device: streaming is cheapest under the longest MSM."""
_DIGESTED_POINTS = 1024


def witness_queries(has_r: bool = True) -> list[str]:
    return [name for name, query in QUERIES.items() if query.takes_witness and (has_r or not query.needs_r)]


@dataclass(frozen=True)
class KeyShape:
    name: str
    """What errors call the key."""
    header: KeyHeader
    domain_size: int
    wire_count: int
    public_count: int
    lengths: dict[str, int]
    """The number of points in each query."""
    derived: str | None = None
    """What errors call the derived key, where H and L are its own."""
    folded: str = ""
    """The sides whose constant column the derived key holds, so that a proof must leave it out."""

    @classmethod
    def planned(cls, curve: Curve, rows: int, wires: int, public_count: int, in_a: int, in_b: int) -> "KeyShape":
        """Of a .params that is yet to be made. It has no points, so it serves only to plan memory."""
        g1, g2 = (group.infinity for group in groups_of(curve))
        header = KeyHeader(BELLMAN, VerifyingKey(g1, g2, g2, g2, (), curve), g1, g1)
        size = 1 << (rows - 1).bit_length()
        lengths = {"h": size - 1, "l": wires - public_count - 1, "a": in_a, "b_g1": in_b, "b_g2": in_b}
        return cls("the key", header, size, wires, public_count, lengths)

    @property
    def log_size(self) -> int:
        return self.domain_size.bit_length() - 1

    @functools.cached_property
    def curve(self) -> Curve:
        return self.header.curve

    @functools.cached_property
    def scalars(self) -> FieldType:
        return fields_of(self.curve).Fr

    @functools.cached_property
    def root(self) -> int:
        """Row i of the circuit lies at its power i."""
        return root_of_unity(self.log_size, self.header.convention.root_generator, self.curve)

    def group_of(self, query: str) -> Group:
        return groups_of(self.curve)[QUERIES[query].in_g2]

    def query_bytes(self, query: str) -> int:
        return self.lengths[query] * size_of(self.group_of(query).affine)

    @property
    def nbytes(self) -> int:
        """Of all the queries' points."""
        return sum(map(self.query_bytes, self.lengths))

    def check_circuit(self, name: str, wire_count: int, public_count: int, row_count: int | None) -> None:
        """`row_count` includes the rows appended for the inputs."""
        if (wire_count, public_count) != (self.wire_count, self.public_count):
            cause = f"it has {wire_count} wires, {public_count} of them public,"
            cause += f" but {self.name} has {self.wire_count}, {self.public_count} of them public"
        elif row_count is not None and not self.domain_size // 2 < row_count <= self.domain_size:
            cause = f"its {row_count} rows do not match the domain of {self.name}, which has {self.domain_size}"
        else:
            return
        raise file_error(name, cause, "use files of one circuit, compiled with the same circom --O1 or --O2 as the key")

    def check_constraints(self, name: str, system: System) -> None:
        require_same_curve(name, system.curve, self.name, self.curve)
        rows = system.constraint_count + system.public_count + 1
        self.check_circuit(name, system.wire_count, system.public_count, rows)

    def check_wire_count(self, name: str, wire_count: int) -> None:
        if wire_count != self.wire_count:
            raise file_error(
                name,
                f"it has {wire_count} wires, but {self.name} has {self.wire_count}",
                "use a witness of the key's circuit, compiled with the same circom --O1 or --O2",
            )

    def check_densities(self, name: str, densities: Densities) -> None:
        if self.header.convention.drops_absent_wires:
            for query, side in ((name, each.side) for name, each in QUERIES.items() if each.side):
                flags = getattr(densities, side)
                if len(flags) != self.wire_count or np.count_nonzero(flags) != self.lengths[query]:
                    cause = f"it uses {np.count_nonzero(flags)} of {len(flags)} wires in {side.upper()},"
                    cause += f" but {self.name} has points for {self.lengths[query]} of {self.wire_count}"
                    raise file_error(name, cause, "use the circuit that the key was made for")

    def wire_map(self, flags: NDArray[np.bool_]) -> NDArray[np.uint32]:
        """The wire of each point of the A or B query. bellman drops the points of absent wires; snarkjs keeps them."""
        wires = np.arange(self.wire_count, dtype=np.uint32)
        return wires[flags] if self.header.convention.drops_absent_wires else np.where(flags, wires, np.uint32(NO_WIRE))


class KeySource(abc.ABC):
    """Makes a query's points a piece at a time: the host gives raw bytes, and the device turns them into points."""

    shape: KeyShape
    densities: Densities | None = None
    """Set where the source knows them without the circuit."""

    @abc.abstractmethod
    def raw_size(self, query: str) -> int:
        """Raw bytes for one point, at most those of the point itself."""

    @abc.abstractmethod
    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        """Fills `raw`, from point `first` on. Several threads may call it at once."""

    @abc.abstractmethod
    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None: ...

    def conclude(self, stream: Stream, query: str) -> None:  # noqa: B027 (most sources cannot fail)
        """Called after a query's last piece. Raises if a point was faulty."""

    def check_circuit(self, name: str, system: System) -> None:  # noqa: B027 (most sources know only the shape)
        """Raises if the source knows that it belongs to another circuit."""

    def forgery_risk(self) -> str | None:
        """Why anyone can forge proofs for this key, if they can."""
        return forgery_risk(self.shape.header.verifying_key)

    def constraints(self) -> Constraints | None:
        """The matrices, if the key holds them."""
        return None


class KeyFileSource(KeySource):
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path
        self._file = file = open_key(path)
        lengths = {query: section.count for query, section in file.sections.items()}
        self.shape = KeyShape(str(path), file.header, file.domain_size, file.wire_count, file.public_count, lengths)
        self._sections = file.sections
        remedy = "the key is damaged, so get it again"
        self._decoders = {query: (Decoder(file.header.convention.big_endian), remedy) for query in lengths}

    def digest(self) -> bytes:
        """A SHA-256 of the header and of both ends of each query. They depend on every secret of the setup."""
        header = self.shape.header
        digest = hashlib.sha256(b"".join(encode_header(header, header.convention)))
        for _, section in sorted(self._file.sections.items()):
            size = min(section.count, _DIGESTED_POINTS) * section.point_bytes
            digest.update(section.source.read(section.offset, size) + section.source.read(section.end - size, size))
        return digest.digest()

    def raw_size(self, query: str) -> int:
        return self._sections[query].point_bytes

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        self._sections[query].read_into(first, raw)

    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None:
        stream.copy(points, raw.view(points.kind))
        self._decoders[query][0].decode(stream, points, first)

    def conclude(self, stream: Stream, query: str) -> None:
        decoder, remedy = self._decoders[query]
        try:
            decoder.check(stream, f" of section {query}")
        except ValueError as error:
            raise self._sections[query].source.error(str(error), remedy) from None

    def forgery_risk(self) -> str | None:
        return forgery_risk(self.shape.header.verifying_key, self._file)

    def constraints(self) -> Constraints | None:
        return zkey.read_constraints(self._file) if self.shape.header.convention.holds_matrices else None
