"""Gives a key what computes its witnesses: Filecoin's circuit of that name, or the .wasm beside it."""

import functools
import warnings
from typing import NoReturn

from prover.errors import InputError
from prover.filecoin.circuits.catalogue import circuit_for
from prover.filecoin.keys import vet_key
from prover.filecoin.parameters import Shape
from prover.files.source import Source, file_error
from prover.memory.circuit import Calculator
from prover.pipeline.keyring import KeyFiles, OpenedKey, open_files
from prover.pipeline.witnesses import check_calculator
from prover.protocol.key import KeyShape, KeySource
from prover.service.jobs import FILECOIN_SHAPES


class UnusableFileWarning(UserWarning):
    """A file beside a key fails the jobs that need it."""


def open_served_key(files: KeyFiles) -> OpenedKey:
    opened = open_files(files)
    if files.name in FILECOIN_SHAPES and files.key.path.suffix == ".params":
        vet_key(FILECOIN_SHAPES[files.name], files.key)  # a worker's folder need not be the daemon's
        return with_filecoin_circuit(opened.source, FILECOIN_SHAPES[files.name])
    return opened._replace(calculator=_calculator(files.wasm, opened.source.shape) if files.wasm else None)


def with_filecoin_circuit(source: KeySource, shape: Shape) -> OpenedKey:
    circuit, key = circuit_for(shape.kind, shape.sector_size), source.shape
    if (key.wire_count, key.public_count) != (circuit.structure.wire_count, circuit.structure.public_count):
        raise file_error(key.name, f"is not the key of a {shape}, despite its name", "fetch it again")
    return OpenedKey(source, circuit)


def _calculator(wasm: Source, key: KeyShape) -> Calculator:
    """A module that cannot be used fails the jobs that need it, and no others. Its `log` may hold secrets."""
    from prover.circom import WitnessCalculator  # only these keys need wasmtime

    try:
        check_calculator(calculator := WitnessCalculator(wasm.path, log=None), key)
    except InputError as error:
        reason = f"{wasm.path.name} computes no witness for its key: {error}"
        warnings.warn(f"{reason}; then load the key again", UnusableFileWarning, stacklevel=2)
        return functools.partial(_refuse, reason)
    return calculator


def _refuse(reason: str, _: object) -> NoReturn:
    raise InputError(reason)
