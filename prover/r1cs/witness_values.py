"""A witness that is given as a file, a vector, integers or bytes, turned into limbs."""

import os
from collections.abc import Sequence

import numpy as np

from field.fields import fields_of
from field.parameters import SCALAR_BYTES, SCALAR_LIMBS, Curve
from prover.errors import InputError
from prover.files.source import AnyPath, Source, file_error
from prover.formats.bellman.assignment import AssignmentFile, open_assignment
from prover.formats.curves import require_same_curve
from prover.formats.data import Limbs
from prover.formats.detect import Kind, open_as_witness
from prover.formats.iden3.wtns import WitnessFile, open_witness
from prover.formats.scalars import check_witness

_NAME = "the witness"


def open_witness_file(path: AnyPath, curve: Curve, owner: AnyPath) -> WitnessFile | AssignmentFile:
    """Reads the header of a .wtns, its JSON or an assignment, for the key or the circuit that is named `owner`."""
    source, kind = open_as_witness(path)
    file = open_assignment(source) if kind is Kind.ASSIGNMENT else open_witness(source, curve)
    require_same_curve(path, file.curve, owner, curve)
    return file


def read_witness(given: object, curve: Curve, key_name: str) -> Limbs:
    """From a file, or from any form that `limbs_of_witness` takes."""
    if not isinstance(given, str | os.PathLike):
        return limbs_of_witness(given, curve, key_name)
    file = open_witness(given, curve)
    require_same_curve(given, file.curve, key_name, curve)
    file.read_into(limbs := np.empty((file.wire_count, SCALAR_LIMBS), np.uint64))
    return limbs


def limbs_of_witness(given: object, curve: Curve, key_name: str) -> Limbs:
    if isinstance(given, np.ndarray) and given.ndim != 1:
        return given
    if isinstance(given, bytes | bytearray | memoryview):
        return _from_bytes(bytes(given), curve, key_name)  # a copy only if the caller could still change them
    if isinstance(given, Sequence | np.ndarray):
        return _from_integers(given, curve)
    from field.arrays.elements import is_scalar_vector  # only now, since the vectors take a while to import

    if not is_scalar_vector(given):
        raise InputError(
            "a witness is a path, an FrVector, integers, bytes, an array of limbs, an Assignment or a dict of inputs, "
            f"not {type(given).__name__}"
        )
    require_same_curve(_NAME, given.field.curve, key_name, curve)
    return given.to_limbs()


def _from_integers(given: Sequence[object] | np.ndarray, curve: Curve) -> Limbs:
    from field.arrays import plain

    try:
        return plain.plain_limbs(fields_of(curve).Fr, plain.flatten(given))
    except TypeError as error:
        raise file_error(_NAME, str(error), "give one integer for each wire") from None
    except plain.UnreducedError as error:
        raise file_error(_NAME, f"value {error.index} is negative or not below the modulus r", "reduce it") from None


def _from_bytes(content: bytes, curve: Curve, key_name: str) -> Limbs:
    """Bare scalars begin with wire 0, which is 1, so those of a witness never begin like a .wtns."""
    source, data = Source.in_memory(_NAME, content), memoryview(content)
    if content.startswith(b"wtns"):
        file = open_witness(source, curve)
        require_same_curve(_NAME, file.curve, key_name, curve)
        data = data[file.offset :][: file.wire_count * SCALAR_BYTES]
    if len(data) % SCALAR_BYTES or data[:SCALAR_BYTES] != (1).to_bytes(SCALAR_BYTES, "little"):
        raise source.error(
            f"its {source.size:,} bytes do not hold whole scalars that begin with wire 0, which is 1",
            f"give the content of a .wtns, or plain values of {SCALAR_BYTES} little-endian bytes each",
        )
    limbs = np.require(np.frombuffer(data, np.uint64).reshape(-1, SCALAR_LIMBS), requirements="A")
    check_witness(_NAME, limbs, curve)
    return limbs
