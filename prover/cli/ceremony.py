"""A ceremony's commands: `contribute`, `verify-key` and `prepare`. Its first step is `setup` with a .ptau."""

import functools
from typing import Annotated, Any

from typer import Option

import prover
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say
from prover.cli.files import write_and_say
from prover.cli.options import input_file, output_file
from prover.cli.verify import InsecureKey

Powers = Annotated[str, input_file("POWERS", "The powers of tau (.ptau), prepared or not.")]


def contribute(
    old: Annotated[str, input_file("OLD", "The ceremony's latest key (.zkey).")],
    new: Annotated[str, output_file("NEW", "the next key.")],
    name: Annotated[str, Option(metavar="TEXT", help="What the key's record calls this contribution.")] = "",
    beacon: Annotated[
        str | None, Option(metavar="HEX", help="A public value to use in place of a secret, as the last step.")
    ] = None,
    iterations: Annotated[int | None, Option(metavar="N", help="The beacon is hashed 2^N times: 10 to 32.")] = None,
    device: options.Device = "auto",
) -> None:
    """Add a secret from the operating system to a ceremony's key, and print the hash to publish."""
    from prover.formats.iden3.contributions import titled_hash

    def write_key(**settings: Any) -> str:
        contribution = prover.contribute(old, new, name=name, beacon=beacon, iterations=iterations, **settings)
        for line in titled_hash("Contribution Hash", contribution.hash).splitlines():
            (say if new == "/dev/stdout" else report)(line)
        return new

    write_and_say(write_key, device)


def verify_key(
    circuit: Annotated[str, input_file("CIRCUIT", "The circuit's constraints (.r1cs).")],
    powers: Powers,
    key: Annotated[str, input_file("KEY", "The ceremony's key (.zkey).")],
    device: options.Device = "auto",
    insecure_key: InsecureKey = False,
) -> None:
    """Test that a key follows from its circuit, the powers of tau and its contributions, and list those."""
    with compile_progress():
        ceremony = prover.verify_key(
            circuit, powers, key, device=device, insecure_key=insecure_key, progress=on_terminal()
        )
    count = len(ceremony.contributions)
    report(f"{ceremony}\nthe key follows from the circuit, the powers and its contributions ({count})")


def prepare(
    powers: Powers,
    prepared: Annotated[str, output_file("PREPARED", "the same powers, with their Lagrange bases.")],
    device: options.Device = "auto",
) -> None:
    """Prepare a .ptau for phase 2. snarkjs needs that, and it shortens each setup and verify-key."""
    write_and_say(functools.partial(prover.prepare, powers, prepared), device)
