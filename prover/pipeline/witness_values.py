"""A witness that is given as a vector, as integers or as bytes, turned into limbs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from field import FrVector
from field.arrays import plain
from field.fields import Fr
from prover.errors import InputError
from prover.files.source import Source, file_error
from prover.formats.data import Limbs
from prover.formats.iden3.wtns import witness_in
from prover.formats.scalars import SCALAR_BYTES, SCALAR_LIMBS, check_witness

_NAME = "the witness"


def limbs_of_witness(given: object) -> Limbs:
    if isinstance(given, FrVector):
        return given.to_limbs()
    if isinstance(given, bytes | bytearray | memoryview):
        return _from_bytes(bytes(given))  # a copy only if the caller could still change them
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


def _from_bytes(content: bytes) -> Limbs:
    """Bare scalars begin with wire 0, which is 1, so those of a witness never begin like a .wtns."""
    source, data = Source(Path(_NAME), len(content), 0, head=content), memoryview(content)
    if content.startswith(b"wtns"):
        file = witness_in(source)
        data = data[file.offset :][: file.wire_count * SCALAR_BYTES]
    if len(data) % SCALAR_BYTES or data[:SCALAR_BYTES] != (1).to_bytes(SCALAR_BYTES, "little"):
        raise source.error(
            f"its {source.size:,} bytes do not hold whole scalars that begin with wire 0, which is 1",
            f"give the content of a .wtns, or plain values of {SCALAR_BYTES} little-endian bytes each",
        )
    limbs = np.require(np.frombuffer(data, np.uint64).reshape(-1, SCALAR_LIMBS), requirements="A")
    check_witness(source, limbs)
    return limbs
