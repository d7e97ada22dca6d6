"""SnarkPack's structured reference string: the powers of two secrets, in G1 and in G2.

The file has four lists, each a big-endian u32 count and compressed points: g^(a^i), g^(b^i), h^(a^i) and h^(b^i).
"""

import operator
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from field.arrays.elements import FrVector
from field.arrays.points import G1Vector, G2Vector, PointVector
from field.device import Device
from field.fields import Fr
from field.values.point import GroupPoint
from prover.errors import InputError
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Source, file_error, printable
from prover.protocol.aggregate.record import point_in
from prover.protocol.verification.forgery import refuse_or_warn, small_ratio

MOST_PROOFS = 2**19
"""As many as Filecoin's SRS serves."""
_LISTS = G1Vector, G1Vector, G2Vector, G2Vector
_COUNT_BYTES = 4
_REMEDY = "give Filecoin's v28-fil-inner-product-v1.srs, or a file from `setup_aggregation`"


def padded_count(count: int) -> int:
    """An aggregate is of a power of two of proofs, and at least 2."""
    if not 1 <= operator.index(count) <= MOST_PROOFS:
        raise InputError(f"an aggregate takes from 1 to {MOST_PROOFS:,} proofs, not {count:,}")
    return max(2, 1 << (operator.index(count) - 1).bit_length())


class Srs:
    """Reads only the points that are asked for, and tests them for their groups."""

    def __init__(self, source: Source, count: int) -> None:
        """Raises unless the file serves aggregates of `count` proofs."""
        self.source = source
        self._count = count
        self._offsets = []
        lengths = []
        end = 0
        for vector in _LISTS:
            self._offsets.append(end + _COUNT_BYTES)
            count_bytes = source.read(end, _COUNT_BYTES) if end + _COUNT_BYTES <= source.size else b""
            lengths.append(int.from_bytes(count_bytes, "big"))
            end += _COUNT_BYTES + lengths[-1] * vector.group.generator.size // 2
        if end != source.size:
            raise source.error("is truncated, or is not a SnarkPack SRS: its four lists do not fill it", _REMEDY)
        if (most := min(lengths[0] // 2, lengths[1] // 2, *lengths[2:])) < count:
            raise source.error(
                f"serves at most {most:,} proofs, but this aggregate needs {count:,}", "use a larger SRS"
            )

    def powers(self, device: str | Device) -> list[PointVector]:
        """The prover's part: for n proofs, 2n points of each list in G1, and n of each in G2."""
        found = []
        for number, vector in enumerate(_LISTS):
            data = self._read(number, 0, self._count * (2 if vector is G1Vector else 1))
            with self._decoding(number):
                found.append(vector.from_bytes(data, compressed=True, device=device))
        return found

    def first_powers(self, insecure_key: bool) -> list[list[GroupPoint]]:
        """The verifier's part: two points of each list. Secrets that show in them are treated as a forgeable key is."""
        found = []
        for number, vector in enumerate(_LISTS):
            encoded = [self._read(number, power, 1) for power in range(2)]
            with self._decoding(number):
                found.append([point_in(vector.group, each) for each in encoded])
        for (base, first), (other_base, second) in (found[:2], found[2:]):
            if base != other_base:
                raise self.source.error("is not a SnarkPack SRS: two lists of one group start differently", _REMEDY)
            if cause := small_ratio({"the generator": base, "its first secret": first, "its second secret": second}):
                refuse_or_warn(self.source.path, f"anyone can forge aggregates for this SRS: {cause}", insecure_key)
                break
        return found

    def _read(self, number: int, first: int, count: int) -> bytes:
        size = _LISTS[number].group.generator.size // 2
        return self.source.read(self._offsets[number] + first * size, count * size)

    @contextmanager
    def _decoding(self, number: int) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self.source.error(f"is damaged: in list {number}, {error}") from None


def setup_aggregation(path: AnyPath, most_proofs: int, *, device: str | Device = "auto") -> Path:
    """Writes a fresh SRS for aggregates of up to `most_proofs`, and returns its path. It replaces no file.

    The secrets are never stored, but no one else can know that, so it is for development only.
    """
    write_srs(path, most_proofs, device)
    warnings.warn(
        f"{printable(path)}: this one-party SRS is for development only: whoever makes one could keep its secrets "
        "and forge aggregates; for production, use the SRS of a multi-party ceremony",
        stacklevel=2,
    )
    return Path(path)


def write_srs(path: AnyPath, most_proofs: int, device: str | Device) -> None:
    length = 2 * padded_count(most_proofs)  # bellperson wants as many points in G2 as in G1
    if os.path.lexists(path):
        raise file_error(path, "exists, and an SRS cannot be made again", "choose another place, or remove it")
    with open_outputs([path]) as (file,):
        powers = [FrVector.powers(Fr.random(), length, device=device) for _ in range(2)]
        for vector, scalars in zip(_LISTS, powers * 2, strict=True):
            file.write(length.to_bytes(_COUNT_BYTES, "big"))
            file.write((vector.group.generator * scalars).to_bytes(compressed=True))
