"""`groth16 setup`."""

import time
from typing import Annotated

from typer import Argument

from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, say


def setup(
    circuit: Annotated[str, Argument(metavar="CIRCUIT", help="The circuit's constraints (.r1cs).")],
    key: Annotated[str, Argument(metavar="KEY", help="Output: snarkjs's *.zkey or bellman's *.params.")],
    device: options.Device = "auto",
) -> None:
    """Make a one-party proving key, for development only."""
    import prover
    from field.device import get_device
    from prover.files.source import printable

    started, chosen = time.perf_counter(), get_device(device)
    with compile_progress():
        prover.setup(circuit, key, device=chosen, progress=on_terminal())
    say(f"wrote {printable(key)} on {chosen!r} in {time.perf_counter() - started:.2f} s")
    say(
        "warning: this one-party key is for development only: its secrets were not stored, but whoever makes such a "
        "key could keep them and prove anything; for production, use the key of a multi-party ceremony"
    )
