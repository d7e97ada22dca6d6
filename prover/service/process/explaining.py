"""A prover's errors, in the terms of whoever sent the work."""

import contextlib

from prover.errors import InputError, ProofError
from prover.files.source import file_error
from prover.formats.detect import Kind, kind_of
from prover.formats.keys import open_key
from prover.pipeline.keyring import KeyFiles
from prover.service.provers import Work


def explained(error: InputError | ProofError, work: Work, files: KeyFiles) -> InputError | ProofError:
    """The error, with the file called as its sender calls it."""
    if work.uploaded and isinstance(error, InputError):
        with contextlib.suppress(InputError):
            error = _missing_file(work, files) or error
    message = str(error).replace(str(work.path), work.name)
    if work.uploaded and work.name not in message:
        message = f"{work.name}: {message}"
    if isinstance(error, InputError):
        return InputError(message)
    error.args = (message, *error.args[1:])
    return error


def _missing_file(work: Work, files: KeyFiles) -> InputError | None:
    """A daemon's client has no flags to give: what a key lacks must be put in the key's folder."""
    kind = kind_of(work.path)
    if kind in (Kind.INPUT_JSON, Kind.PUBLIC_JSON, Kind.WASM):
        remedy = "compute the witness with `snarkjs wtns calculate circuit.wasm input.json witness.wtns`"
        return file_error(work.name, f"expected a witness, but the file is {kind.value}", remedy)
    if kind is Kind.WITNESS and not (files.r1cs or open_key(files.key.path).header.convention.holds_matrices):
        cause = f"a witness alone is not enough, since {files.key.path.name} does not hold the circuit"
        return file_error(work.name, cause, f"add {files.name}.r1cs beside the key, or send an assignment .npz")
    return None
