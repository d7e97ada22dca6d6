"""A key together with the derived key that lies beside it."""

import dataclasses
import os

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, Stream
from prover.formats.data import Constraints
from prover.formats.derived import DERIVE_AGAIN, checksum, derived_path, open_derived
from prover.protocol.key import KeyFileSource, KeySource, PointDecoder
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.source import System


def with_derived(source: KeySource, has_circuit: bool) -> KeySource:
    """A derived key serves only a prover that has the matrices, since it needs a and b without their constants."""
    if not isinstance(source, KeyFileSource) or not (has_circuit or source.shape.header.convention.holds_matrices):
        return source
    return DerivedSource(source) if os.path.lexists(derived_path(source.path)) else source


class DerivedSource(KeySource):
    """H and L come from the derived key, and the other queries from the key."""

    def __init__(self, key: KeyFileSource) -> None:
        shape, path = key.shape, derived_path(key.path)
        self._key, self._file = key, open_derived(path, shape.curve)
        source, sections = self._file.source, self._file.sections
        if self._file.key_digest != key.digest():
            raise source.error(f"is stale: it was derived from another key than {shape.name}", DERIVE_AGAIN)
        h, l = sections["h"], sections["l"]  # noqa: E741
        if l.end != source.size or l.count != shape.wire_count or h.count > shape.domain_size:
            raise source.error("is truncated or damaged", DERIVE_AGAIN)
        self.shape = dataclasses.replace(shape, lengths=shape.lengths | {"h": h.count, "l": l.count}, derived=str(path))
        self._decoder = PointDecoder(str(path), big_endian=False, remedy=DERIVE_AGAIN)
        self._checksums: dict[str, dict[int, int]] = {query: {} for query in sections}

    def check_circuit(self, name: str, system: System) -> None:
        if fingerprint(system) != self._file.circuit_digest:
            raise self._file.source.error(f"is stale: it was derived for another circuit than {name}", DERIVE_AGAIN)

    def raw_size(self, query: str) -> int:
        return self._key.raw_size(query)

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        if (section := self._file.sections.get(query)) is None:
            return self._key.read(query, first, raw)
        section.read_into(first, raw)
        self._checksums[query][first] = checksum(raw.view(np.uint64).reshape(-1, section.point_bytes // 8), first)

    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None:
        if query not in self._checksums:
            return self._key.decode(stream, query, first, points, raw)
        self._decoder.decode(stream, first, points, raw)

    def conclude(self, stream: Stream, query: str) -> None:
        if query not in self._checksums:
            return self._key.conclude(stream, query)
        self._decoder.conclude(stream, query)
        pieces, self._checksums[query] = self._checksums[query], {}
        if sum(pieces.values()) % 2**64 != self._file.checksums[query]:
            raise self._file.source.error(f"is damaged: section {query} has the wrong checksum", DERIVE_AGAIN)

    def forgery_risk(self) -> str | None:
        return self._key.forgery_risk()

    def constraints(self) -> Constraints | None:
        return self._key.constraints()
