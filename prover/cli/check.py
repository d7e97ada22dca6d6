"""`groth16 check`."""

from typing import Annotated

from typer import Argument, BadParameter

from prover.cli import options
from prover.cli.console import compile_progress, on_terminal


def check(
    file: Annotated[str, Argument(metavar="KEY|CIRCUIT", help="A proving or verifying key, or else an .r1cs.")],
    witness: Annotated[
        str | None, Argument(metavar="[WITNESS]", help="With an .r1cs: a witness (.wtns) or an assignment (.npz).")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Test every point of a key, or a witness against its circuit."""
    from prover.formats.detect import Kind, kind_of
    from prover.protocol.key_check import check_key
    from prover.r1cs.witness_check import check_witness

    with compile_progress():
        if witness is not None:
            print(f"the witness satisfies every constraint ({check_witness(file, witness):,})")
        elif kind_of(file) in (Kind.R1CS, Kind.WITNESS, Kind.ASSIGNMENT):
            raise BadParameter("give a key alone, or an .r1cs and then its witness")
        else:
            print(f"all {check_key(file, device, on_terminal()):,} points are on their curves and in their subgroups")
