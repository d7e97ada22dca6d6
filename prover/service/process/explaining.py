"""A prover's errors, in the terms of whoever sent the work."""

import contextlib
import re

from prover.errors import InputError, ProofError
from prover.files.source import file_error
from prover.formats.detect import Kind, how_to_compute_witness, kind_of
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.service.jobs import FILECOIN_SHAPES
from prover.service.provers import Work


def explained(error: InputError | ProofError, work: Work, files: KeyFiles) -> InputError | ProofError:
    """The error, with the file called as its sender calls it."""
    is_witness = work.uploaded and not work.vanilla
    if is_witness and isinstance(error, InputError):
        with contextlib.suppress(InputError):
            error = _missing_file(work, files) or error
    message = str(error).replace(str(work.path), work.name)
    if work.uploaded:  # a colon follows a path, but not "the witness"
        message = re.sub(r"^([\w ]+): (?=(is|has|holds|lacks|ends|cannot|does) )", r"\1 ", message)
    if is_witness and work.name not in message:
        message = f"{work.name}: {message}"
    if isinstance(error, InputError):
        return InputError(message)
    error.args = (message, *error.args[1:])
    return error


def _missing_file(work: Work, files: KeyFiles) -> InputError | None:
    """A daemon's client has no flags to give: what a key lacks must be put in the key's folder."""
    kind = kind_of(work.path)
    if kind is Kind.WASM or (kind is Kind.INPUT_JSON and not files.wasm):
        remedy = f"{how_to_compute_witness()}, or send, with {files.name}.wasm beside the key, an input.json"
        return file_error(work.name, f"expected a witness, but the file is {kind.value}", remedy)
    convention = open_key(files.key.path).header.convention
    has_circuit = files.r1cs or files.name in FILECOIN_SHAPES or convention.holds_matrices
    if not has_circuit and kind in (Kind.WITNESS, Kind.PUBLIC_JSON, Kind.INPUT_JSON):
        cause = f"a witness alone is not enough, since {files.key.path.name} does not hold the circuit"
        return file_error(work.name, cause, f"add {files.name}.r1cs beside the key, or send an assignment .npz")
    return None
