"""A witness that is given as a vector, as integers or as bytes, turned into limbs."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from field import FrVector
from field.arrays import plain
from field.fields import Fr
from prover.errors import InputError
from prover.formats.container import Container
from prover.formats.data import Limbs
from prover.formats.scalars import SCALAR_BYTES, SCALAR_LIMBS, check_witness
from prover.formats.source import Source, bytes_of, file_error

_NAME = "the witness"
_WTNS_SIGNATURE, _WTNS_HEADER, _WTNS_VALUES, _WTNS_HEADER_BYTES = b"wtns", 1, 2, 40


@dataclass(frozen=True)
class _Content(Source):
    """A file's bytes, already in memory."""

    data: memoryview = field(repr=False)

    def read_into(self, offset: int, out: np.ndarray) -> None:
        bytes_of(out)[:] = self.data[offset : offset + out.nbytes]


def limbs_of_witness(given: object) -> Limbs:
    if isinstance(given, FrVector):
        return given.to_limbs()
    if isinstance(given, bytes | bytearray | memoryview):
        return _from_bytes(memoryview(bytes(given)))  # a copy only if the caller could still change them
    if not isinstance(given, Sequence | np.ndarray):
        raise InputError(
            "a witness is a path, an FrVector, integers, bytes, an array of limbs or an Assignment, "
            f"not {type(given).__name__}"
        )
    try:
        return plain.plain_limbs(Fr, plain.flatten(given))
    except TypeError as error:
        raise file_error(_NAME, str(error), "give one integer for each wire") from None
    except plain.UnreducedError as error:
        raise file_error(_NAME, f"value {error.index} is negative or not below the modulus r", "reduce it") from None


def _from_bytes(data: memoryview) -> Limbs:
    """Bare scalars begin with wire 0, which is 1, so those of a witness never begin like a .wtns."""
    source = _Content(Path(_NAME), len(data), 0, data)
    if data[: len(_WTNS_SIGNATURE)] == _WTNS_SIGNATURE:
        container = Container(source, versions=(1, 2))
        (wire_count,) = struct.unpack("<I", container.header(_WTNS_HEADER, _WTNS_HEADER_BYTES))
        values = container.section(_WTNS_VALUES, "values", wire_count * SCALAR_BYTES)
        data = data[values.offset : values.offset + values.size]
    if len(data) % SCALAR_BYTES or data[:SCALAR_BYTES] != (1).to_bytes(SCALAR_BYTES, "little"):
        raise source.error(
            f"its {source.size:,} bytes do not hold whole scalars that begin with wire 0, which is 1",
            f"give the content of a .wtns, or plain values of {SCALAR_BYTES} little-endian bytes each",
        )
    limbs = np.require(np.frombuffer(data, np.uint64).reshape(-1, SCALAR_LIMBS), requirements="A")
    check_witness(source, limbs)
    return limbs
