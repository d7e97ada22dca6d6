"""Output files for the commands: their content, and the checks that come before any proving."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from prover.errors import InputError
from prover.files.output import check_writable, open_outputs
from prover.files.source import AnyPath, Source, file_error
from prover.formats.detect import KEYS, Kind, kind_of
from prover.formats.text import without_hex
from prover.timeline.timeline import Timeline, timeline_suffix

if TYPE_CHECKING:
    from prover import Proof

Files = list[tuple[AnyPath, bytes]]

_CIRCUITS = Kind.R1CS, Kind.WASM, Kind.GRAPH, Kind.CIRCOM
_NEVER_OVERWRITTEN = *KEYS, *_CIRCUITS, Kind.WITNESS, Kind.ASSIGNMENT, Kind.PTAU, Kind.CEREMONY, Kind.DERIVED
"""Where an output path holds one of these, the arguments are out of order, or a glob has matched too much."""


def check_outputs(
    outputs: Iterable[AnyPath | None],
    timeline: str | None,
    inputs: Iterable[AnyPath | None],
    replaceable: Sequence[Kind] = (),
) -> None:
    """Fails unless the paths can be written, differ from each other, and spare the inputs and any key or witness."""
    if timeline is not None:
        timeline_suffix(timeline)
    paths = [path for path in (*outputs, timeline) if path is not None]
    check_writable(paths, inputs)
    for path in paths:
        kind = _present_kind(path)
        # Only its name tells a circuit's inputs from the JSON objects that we write.
        is_inputs = kind is Kind.INPUT_JSON and Path(path).name.lower().startswith("input")
        if is_inputs or (kind in _NEVER_OVERWRITTEN and kind not in replaceable):
            remedy = "check the order of the arguments, or remove the file first"
            raise file_error(path, f"is named as an output, but is {kind.value}", remedy)


def _present_kind(path: AnyPath) -> Kind:
    try:
        return kind_of(without_hex(Source.at(path))) if os.path.isfile(path) else Kind.UNKNOWN
    except InputError:
        return Kind.UNKNOWN


def write_together(files: Files) -> None:
    with open_outputs([path for path, _ in files]) as outputs:
        for output, (_, content) in zip(outputs, files, strict=True):
            output.write(content)


def proof_files(proof: "Proof", proof_path: AnyPath, public_path: AnyPath) -> Files:
    is_json = os.fspath(proof_path).lower().endswith(".json")
    content = proof.to_json().encode() if is_json else proof.to_bytes()
    return [(proof_path, content), (public_path, proof.public_json().encode())]


def timeline_file(timeline: Timeline, path: str) -> Files:
    return [(path, timeline.to_bytes(timeline_suffix(path)))]


@contextmanager
def output_directory(path: str) -> Iterator[Path]:
    """Creates the directory if need be, and removes it again if nothing was put into it."""
    folder = Path(path)
    created = [ancestor for ancestor in (folder, *folder.parents) if not os.path.lexists(ancestor)]
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise file_error(path, f"cannot be a directory ({error.strerror})", "choose another output path") from None
        yield folder
    finally:
        for ancestor in created:
            with suppress(OSError):
                ancestor.rmdir()
