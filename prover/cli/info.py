"""`groth16 info`."""

from typing import Annotated

from typer import Argument

from prover.cli import options
from prover.cli.console import compile_progress, on_terminal


def info(
    file: Annotated[
        str | None, Argument(metavar="[FILE]", help="A key, a circuit, a witness, a proof or public signals.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Describe a file, or this machine's devices and what is missing."""
    from prover.cli.machine import describe_machine
    from prover.pipeline.description import describe

    with compile_progress():
        print(describe_machine() if file is None else describe(file, device=device, progress=on_terminal()))
