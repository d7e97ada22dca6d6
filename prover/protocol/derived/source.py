"""A key together with the derived key that lies beside it."""

import dataclasses
import os
import warnings

import numpy as np
from numpy.typing import NDArray

from field.device.base import DeviceArray, Stream
from prover.errors import DerivedKeyWarning, InputError
from prover.files.source import file_error, printable
from prover.formats.data import Constraints
from prover.formats.derived import DERIVE_AGAIN, checksum, derived_path, open_derived
from prover.protocol.key import KeyFileSource, KeySource, PointDecoder
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.source import CircuitSource, System

_SUMMED_POINTS = 2**16


@dataclasses.dataclass(eq=False)
class DerivedChoice:
    """Whether a key is loaded with the derived key beside it, and what it takes to load it the other way."""

    key: KeyFileSource
    circuit: CircuitSource | None
    set_aside: str | None = None
    """Why the derived key is no longer used."""

    @classmethod
    def of(cls, key: KeySource, circuit: CircuitSource | None) -> "DerivedChoice | None":
        """A derived key serves only a prover that has the matrices, since it needs a and b without their constants."""
        has_matrices = circuit is not None or key.shape.header.convention.holds_matrices
        if isinstance(key, KeyFileSource) and has_matrices and os.path.lexists(derived_path(key.path)):
            return cls(key, circuit)
        return None

    def reject(self, fault: str) -> None:
        if not self.set_aside:
            self.set_aside = f"proofs are made without the derived key, and take more work: {fault}"
            warnings.warn(self.set_aside, DerivedKeyWarning, stacklevel=2)

    def reject_as_unfit(self) -> None:
        cause = "a proof failed with it but holds without it, so it is altered or of another circuit"
        self.reject(str(file_error(derived_path(self.key.path), cause, DERIVE_AGAIN)))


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
        lengths = shape.lengths | {"h": h.count, "l": l.count}
        self.shape = dataclasses.replace(shape, lengths=lengths, derived=str(path), folded=self._file.folded)
        self._decoder = PointDecoder(str(path), big_endian=False, remedy=DERIVE_AGAIN)
        self._checksums: dict[str, dict[range, int]] = {query: {} for query in sections}

    def check_circuit(self, name: str, system: System) -> None:
        if fingerprint(system) != self._file.circuit_digest:
            raise self._file.source.error(f"is stale: it was derived for another circuit than {name}", DERIVE_AGAIN)

    def raw_size(self, query: str) -> int:
        return self._key.raw_size(query)

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        if (section := self._file.sections.get(query)) is None:
            return self._key.read(query, first, raw)
        section.read_into(first, raw)
        points = raw.view(np.uint64).reshape(-1, section.point_bytes // 8)
        self._checksums[query][range(first, first + len(points))] = checksum(points, first)

    def decode(self, stream: Stream, query: str, first: int, points: DeviceArray, raw: DeviceArray) -> None:
        if query not in self._checksums:
            return self._key.decode(stream, query, first, points, raw)
        self._decoder.decode(stream, first, points, raw)

    def conclude(self, stream: Stream, query: str) -> None:
        if query not in self._checksums:
            return self._key.conclude(stream, query)
        self._decoder.conclude(stream, query)
        if sum(map(len, self._checksums[query])) >= self.shape.lengths[query]:  # a check concludes each piece
            self._check_sum(query)

    def check_sums(self) -> None:
        """On the host alone."""
        for query, section in self._file.sections.items():
            for first in range(0, section.count, _SUMMED_POINTS):
                count = min(_SUMMED_POINTS, section.count - first)
                self.read(query, first, np.empty(count * section.point_bytes, np.uint8))
            self._check_sum(query)

    def _check_sum(self, query: str) -> None:
        pieces, self._checksums[query] = self._checksums[query], {}
        if sum(pieces.values()) % 2**64 != self._file.checksums[query]:
            raise self._file.source.error(f"is damaged: section {query} has the wrong checksum", DERIVE_AGAIN)

    def forgery_risk(self) -> str | None:
        return self._key.forgery_risk()

    def constraints(self) -> Constraints | None:
        return self._key.constraints()


def state_of_derived(key: KeyFileSource) -> str | None:
    """In words, for a key that has a derived key. It reads the whole file, but tests no point."""
    if not os.path.lexists(path := derived_path(key.path)):
        return None
    try:
        DerivedSource(key).check_sums()
    except InputError as error:
        return f"not used: {error}"
    return f"{printable(path)}, whole; `groth16 check KEY --r1cs FILE` tests its points"
