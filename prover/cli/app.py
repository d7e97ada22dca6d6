"""The commands as one program, and how it ends."""

import sys
from collections.abc import Sequence
from typing import Any

import typer

from prover.cli.batch import batch
from prover.cli.bench import bench
from prover.cli.check import check
from prover.cli.console import INTERRUPTED, UNUSABLE, complain, exit_code_of, plain_warnings
from prover.cli.export_vk import export_vk
from prover.cli.info import info
from prover.cli.prove import prove
from prover.cli.serve import serve
from prover.cli.setup import setup
from prover.cli.verify import verify

(_UsageError,) = typer.BadParameter.__bases__  # typer does not export it

app = typer.Typer(
    help="Groth16 proofs over BLS12-381, on the GPU or the CPU.",
    epilog="Exit codes: 0 for success, 1 for a false proof or witness, 2 for bad usage or input.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for _command in (prove, verify, batch, serve, setup, export_vk, check, info, bench):
    app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit code. Only a bug ends in a traceback."""
    try:
        with plain_warnings():
            code = typer.main.get_command(app).main(arguments, "groth16", standalone_mode=False) or 0
    except (KeyboardInterrupt, typer.Abort):
        code = INTERRUPTED
    except Exception as error:
        if isinstance(error, _UsageError):
            complain(_usage_message(error))
            return UNUSABLE
        code = exit_code_of(error)
        complain(str(error) or "there is not enough memory")
    if code == INTERRUPTED:
        print("interrupted", file=sys.stderr)
    return int(code)


def _usage_message(error: Any) -> str:
    message = " ".join(error.format_message().split()).replace("Value error, ", "").rstrip(".")
    command = error.ctx.command_path if error.ctx else "groth16"
    return f"{message[:1].lower()}{message[1:]}; see `{command} --help`"
