"""What differs between kinds of job. This is the usual kind, and filecoin.py has the other."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from field.device import Device
from prover.errors import InputError, ProofError
from prover.files.source import file_error
from prover.formats.detect import JSON_OBJECTS, Kind, how_to_compute_witness, kind_of
from prover.formats.keys import open_key
from prover.formats.scalars import ints_from_limbs
from prover.pipeline.keyring import KeyFiles, OpenedKey, open_files
from prover.pipeline.prover import Blinding
from prover.pipeline.witnesses import Witness, check_calculator
from prover.protocol.proof import Proof


class UnusableFileWarning(UserWarning):
    """A file beside a key fails the jobs that need it."""


class Work(NamedTuple):
    """One partition to prove."""

    path: str
    name: str
    """What errors call the file."""
    kind: "JobKind"
    partition: int = 0
    blinding: Blinding = None


class Given(NamedTuple):
    witness: Witness
    check: Callable[[Proof], object] = lambda _: None
    """Raises if the proof is not of what was asked."""


@dataclass(frozen=True)
class JobKind:
    """A file for each partition: a witness, an assignment or an input.json. The fields are columns of the store."""

    sizes: tuple[int, ...] = ()
    """The bytes of each file. There are none for one file of undeclared length."""
    reduce_inputs: bool = False

    @property
    def partitions(self) -> int:
        return len(self.sizes) or 1

    @property
    def spooled_sizes(self) -> tuple[int, ...]:
        return self.sizes

    def summary(self) -> dict[str, Any]:
        """What the daemon's list of jobs says of it."""
        return {"kind": "witness"}

    def received(self, path_of: Callable[[int], str]) -> "JobKind":
        """With what its first file tells at a glance."""
        return self

    def work(self, path_of: Callable[[int], str], partition: int) -> Work:
        name = "the witness" if self.partitions == 1 else f"partition {partition}"
        return Work(path_of(partition), name, JobKind((), self.reduce_inputs))

    # The rest run in a prover process.

    def read(self, work: Work, files: KeyFiles, device: Device) -> Given:
        if not (files.calculator and kind_of(work.path) in JSON_OBJECTS):
            return Given(work.path)
        from prover.circom.inputs import field_elements, read_inputs, signals_of  # only these keys need wasmtime

        inputs = read_inputs(work.path)
        if self.reduce_inputs:  # here, since the key's calculator serves all jobs
            modulus = open_key(files.key.path).header.curve.r
            reduced = {name: field_elements({name: own}, modulus, True) for name, own in signals_of(inputs).items()}
            inputs = {name: ints_from_limbs(limbs) for name, limbs in reduced.items()}
        return Given(inputs)

    def explain(self, error: InputError | ProofError, work: Work, files: KeyFiles) -> str:
        """The error's text in the terms of whoever sent the work. A daemon's client has no flags to give."""
        if isinstance(error, InputError):
            with contextlib.suppress(InputError):
                error = _missing_beside_key(error, work, files) or error
        message = str(error).replace(work.path, work.name)
        return as_sentence(message if work.name in message else f"{work.name}: {message}")


class LocalFile(JobKind):
    """A witness of `batch`, whose user can follow the prover's own advice."""

    def explain(self, error: InputError | ProofError, work: Work, files: KeyFiles) -> str:
        return str(error).replace(work.path, work.name)


def as_sentence(message: str) -> str:
    """A colon follows a path, but not words such as "the witness"."""
    return re.sub(r"^(\w+ [\w ]+): (?=(is|has|holds|gives|lacks|ends|cannot|does) )", r"\1 ", message)


def open_with_calculator(files: KeyFiles, **limits: Any) -> OpenedKey:
    """A module or graph that cannot be used fails the jobs that need it, and no others. Its `log` may hold secrets."""
    opened = open_files(files)
    if not files.calculator:
        return opened
    from prover.circom import WitnessCalculator

    try:
        calculator = WitnessCalculator(files.calculator.path, log=None, **limits)
        check_calculator(calculator, opened.source.shape)
        calculator.prepare()  # or the first jobs would each take the module's time
    except InputError as error:
        reason = f"{files.calculator.path.name} computes no witness for its key: {error}"
        warnings.warn(f"{reason}; then load the key again", UnusableFileWarning, stacklevel=2)
        return opened._replace(calculator=functools.partial(_refuse, reason))
    return opened._replace(calculator=calculator)


def _refuse(reason: str, _: object) -> NoReturn:
    raise InputError(reason)


def _missing_beside_key(error: InputError, work: Work, files: KeyFiles) -> InputError | None:
    kind = kind_of(work.path)
    if kind is Kind.WASM or (kind is Kind.INPUT_JSON and not files.calculator):
        remedy = f"{how_to_compute_witness()}, or send, with {files.name}.wasm beside the key, an input.json"
        return file_error(work.name, f"expected a witness, but the file is {kind.value}", remedy)
    if "add --r1cs" in str(error):
        cause = f"a witness alone is not enough, since {files.key.path.name} does not hold the circuit"
        return file_error(work.name, cause, f"add {files.name}.r1cs beside the key, or send an assignment .npz")
    return None
