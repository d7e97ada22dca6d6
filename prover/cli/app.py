"""The commands as one program, and how it ends."""

import atexit
import gc
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import typer

from field.lazy import NOT_ON_WINDOWS
from prover.cli import filecoin
from prover.cli.batch import batch
from prover.cli.bench import bench
from prover.cli.ceremony import contribute, prepare, verify_key
from prover.cli.circom import export_calldata, export_verifier, fullprove, witness
from prover.cli.console import (
    BUG,
    FALSE,
    INTERRUPTED,
    NO_READER,
    UNUSABLE,
    complain,
    discard,
    exit_code_of,
    is_lack_of_memory,
    plain_warnings,
    replace_closed_streams,
    say,
    signals_as_exits,
)
from prover.cli.files import check, derive, export_vk, info, setup
from prover.cli.prove import prove
from prover.cli.serve import serve
from prover.cli.snarkjs import pointer_for
from prover.cli.verify import verify

_ALLOCATIONS_PER_COLLECTION = 200_000

app = typer.Typer(
    help="Groth16 proofs over BLS12-381 and BN254, on the GPU or the CPU.",
    epilog="Exit codes: 0 for success, 1 for a false proof or witness, 2 for bad usage or input. "
    "As a file's name, - is standard input or output.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _command in (
    prove,
    fullprove,
    witness,
    verify,
    batch,
    serve,
    setup,
    contribute,
    verify_key,
    prepare,
    derive,
    export_vk,
    export_verifier,
    export_calldata,
    check,
    info,
    bench,
):
    app.command()(_command)
app.add_typer(filecoin.commands, name="filecoin")
_TAKING_FILES: dict[str, Callable[..., None]] = {each.__name__: each for each in (prove, fullprove, witness, verify)}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit code, which is 1 only for what is false."""
    replace_closed_streams()
    if sys.platform == "win32":
        complain(NOT_ON_WINDOWS)
        return UNUSABLE
    # Nothing here uses BLAS, whose threads cost memory, and which exits with 1 where they cannot start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:  # The process is ours. Collecting among Numba's modules would take a fifth of a short run.
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        atexit.register(gc.freeze)
    code = _run(arguments)
    if code == INTERRUPTED:
        say("interrupted")
    for stream in sys.stdout, sys.stderr:
        try:
            stream.flush()
        except OSError:
            discard(stream)
    return code


def _run(arguments: Sequence[str] | None) -> int:
    words = sys.argv[1:] if arguments is None else arguments
    if pointer := pointer_for(words):
        complain(pointer)
        return UNUSABLE
    try:
        with signals_as_exits(), plain_warnings():
            if command := _plain_call(words):
                command(*words[1:])
                return 0
            return int(typer.main.get_command(app).main(words, "groth16", standalone_mode=False) or 0)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:
        return NO_READER
    except SystemExit as ending:  # Libraries, typer among them, exit with 1 for any failure.
        if isinstance(ending.__context__, BrokenPipeError):
            return NO_READER
        if isinstance(ending.code, str):
            complain(ending.code)
            return UNUSABLE
        return UNUSABLE if ending.code == FALSE else ending.code or 0
    except typer.TyperException as error:
        complain(_usage_message(error))
        return UNUSABLE
    except Exception as error:
        if (code := exit_code_of(error)) == BUG:
            with suppress(OSError):
                traceback.print_exc()
            complain("this is a bug in groth16, and says nothing of the proof; please report the lines above")
        elif is_lack_of_memory(error):
            reason = _last_line(error.__context__ if isinstance(error.__context__, OSError) else error)
            complain(
                f"there is not enough memory{f' ({reason})' * bool(reason)}; free some, or allow this process more"
            )
        else:
            complain(str(error))
        return code


def _plain_call(words: Sequence[str]) -> Callable[..., None] | None:
    """The command, if the line only names its files. Parsing imports pydantic, in a quarter of a short run's time."""
    command = _TAKING_FILES.get(words[0]) if words else None
    if command is None or any(word.startswith(("-", "/dev/")) for word in words):
        return None
    required = [each for each in inspect.signature(command).parameters.values() if each.default is each.empty]
    return command if len(required) == len(words) - 1 else None


def _last_line(error: Exception) -> str:
    """NumPy explains a failed import at length."""
    return str(error).strip().rpartition("\n")[2]


def _usage_message(error: Any) -> str:
    message = " ".join(error.format_message().split()).replace("Value error, ", "").rstrip(".")
    command = error.ctx.command_path if getattr(error, "ctx", None) else "groth16"
    return f"{message[:1].lower()}{message[1:]}; see `{command} --help`"
