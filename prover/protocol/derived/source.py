"""A key together with the derived key that lies beside it."""

import dataclasses
import os
import warnings

import numpy as np
from numpy.typing import NDArray

from field.device.base import Stream
from field.encoding import Decoder
from prover.errors import DerivedKeyWarning, InputError
from prover.files.source import file_error, printable
from prover.formats.derived import DERIVE_AGAIN, checksum, derived_path, open_derived
from prover.protocol.key import KeyFileSource, KeySource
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
        if type(key) is KeyFileSource and has_matrices and os.path.lexists(derived_path(key.path)):
            return cls(key, circuit)
        return None

    def reject(self, fault: str) -> None:
        if not self.set_aside:
            self.set_aside = f"proofs are made without the derived key, and take more work: {fault}"
            warnings.warn(self.set_aside, DerivedKeyWarning, stacklevel=2)

    def reject_as_unfit(self) -> None:
        cause = "a proof failed with it but holds without it, so it is altered or of another circuit"
        self.reject(str(file_error(derived_path(self.key.path), cause, DERIVE_AGAIN)))


class DerivedSource(KeyFileSource):
    """H and L come from the derived key, and the other queries from the key."""

    def __init__(self, key: KeyFileSource) -> None:
        shape, path = key.shape, derived_path(key.path)
        self.path, self._file = key.path, key._file
        self._derived = open_derived(path, shape.curve)
        source, sections = self._derived.source, self._derived.sections
        if self._derived.key_digest != key.digest():
            raise source.error(f"is stale: it was derived from another key than {shape.name}", DERIVE_AGAIN)
        h, l = sections["h"], sections["l"]  # noqa: E741
        if l.end != source.size or l.count != shape.wire_count or h.count > shape.domain_size:
            raise source.error("is truncated or damaged", DERIVE_AGAIN)
        lengths = shape.lengths | {"h": h.count, "l": l.count}
        self.shape = dataclasses.replace(shape, lengths=lengths, derived=str(path), folded=self._derived.folded)
        self._sections = key._sections | sections
        self._decoders = key._decoders | {query: (Decoder(big_endian=False), DERIVE_AGAIN) for query in sections}
        self._checksums: dict[str, dict[range, int]] = {query: {} for query in sections}

    def check_circuit(self, name: str, system: System) -> None:
        if fingerprint(system) != self._derived.circuit_digest:
            raise self._derived.source.error(f"is stale: it was derived for another circuit than {name}", DERIVE_AGAIN)

    def read(self, query: str, first: int, raw: NDArray[np.uint8]) -> None:
        super().read(query, first, raw)
        if query in self._checksums:
            points = raw.view(np.uint64).reshape(-1, self.raw_size(query) // 8)
            self._checksums[query][range(first, first + len(points))] = checksum(points, first)

    def conclude(self, stream: Stream, query: str) -> None:
        super().conclude(stream, query)
        if query in self._checksums and sum(map(len, self._checksums[query])) >= self.shape.lengths[query]:
            self._check_sum(query)  # once it is all read: a check concludes each piece

    def check_sums(self) -> None:
        """On the host alone."""
        for query, section in self._derived.sections.items():
            for first in range(0, section.count, _SUMMED_POINTS):
                count = min(_SUMMED_POINTS, section.count - first)
                self.read(query, first, np.empty(count * section.point_bytes, np.uint8))
            self._check_sum(query)

    def _check_sum(self, query: str) -> None:
        pieces, self._checksums[query] = self._checksums[query], {}
        if sum(pieces.values()) % 2**64 != self._derived.checksums[query]:
            raise self._derived.source.error(f"is damaged: section {query} has the wrong checksum", DERIVE_AGAIN)


def state_of_derived(key: KeyFileSource) -> str | None:
    """In words, for a key that has a derived key. It reads the whole file, but tests no point."""
    if not os.path.lexists(path := derived_path(key.path)):
        return None
    try:
        DerivedSource(key).check_sums()
    except InputError as error:
        return f"not used: {error}"
    return f"{printable(path)}, whole; `groth16 check KEY --r1cs FILE` tests its points"
