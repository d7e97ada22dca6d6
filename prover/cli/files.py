"""The commands that make, convert, test or describe a file: `setup`, `derive`, `export-vk`, `check` and `info`."""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

import prover
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say
from prover.cli.options import input_file, output_file
from prover.cli.streams import input_path, output_path
from prover.cli.verify import InsecureKey


def setup(
    circuit: Annotated[str, input_file("CIRCUIT", "The circuit's constraints (.r1cs).")],
    files: Annotated[
        list[str],
        Argument(
            metavar="[POWERS] KEY",
            help="The powers of tau (.ptau), prepared or not. Output: snarkjs's *.zkey or, with no powers, bellman's "
            "*.params.",
        ),
    ],
    device: options.Device = "auto",
    insecure_key: InsecureKey = False,
) -> None:
    """Make a ceremony's first key from a .ptau or, without one, a one-party key for development only."""
    if len(files) > 2:
        raise BadParameter("give a circuit, a .ptau if there is one, and the key to write")
    powers = input_path(files[0]) if len(files) == 2 else None
    key = output_path(files[-1])

    def write_key(**settings: Any) -> str:
        prover.setup(circuit, key, powers=powers, insecure_key=insecure_key, **settings)
        return key  # as the user typed it

    write_and_say(write_key, device)
    if powers is None:
        say(
            "warning: this one-party key is for development only: its secrets were not stored, but whoever makes such "
            "a key could keep them and prove anything; for production, name a .ptau and hold a ceremony"
        )


def derive(
    key: options.Key,
    circuit: Annotated[str, input_file("CIRCUIT", "The key's constraints (.r1cs).")],
    device: options.Device = "auto",
) -> None:
    """Write KEY.derived, with which this key's proofs take less work. It needs no secret."""
    write_and_say(functools.partial(prover.derive, key, circuit), device)


def write_and_say(write_key: Callable[..., str | Path], device: str) -> None:
    from field.device import get_device
    from prover.files.source import printable

    started = time.perf_counter()
    chosen = get_device(device)
    with compile_progress():
        path = write_key(device=chosen, progress=on_terminal())
    say(f"wrote {printable(path)} on {chosen!r} in {time.perf_counter() - started:.2f} s")


def export_vk(
    key: Annotated[str, input_file("KEY", "A .zkey, a .params, or a verifying key to convert.")],
    file: Annotated[str, output_file("FILE", "snarkjs's *.json or bellman's *.vk. Otherwise, the key's own form.")],
    insecure_key: InsecureKey = False,
) -> None:
    """Write a key's verifying key."""
    from prover.cli.outputs import check_outputs, write_together
    from prover.files.source import printable
    from prover.formats.bellman.params import verifying_key_to_bytes
    from prover.formats.detect import VERIFYING_KEYS, Kind, kind_of
    from prover.formats.verifying_keys import read_key_header, verifying_key_to_json
    from prover.protocol.verification.given import load_verifying_key
    from prover.protocol.verification.verifier import Verifier

    check_outputs([file], None, [key], replaceable=VERIFYING_KEYS)
    verifying_key = load_verifying_key(key, insecure_key=insecure_key)
    verifier = Verifier(verifying_key, printable(key))  # It tests the subgroups.
    ending = Path(file).suffix.lower()
    if ending == ".vk" or (ending != ".json" and kind_of(key) in (Kind.PARAMS, Kind.VERIFYING_KEY)):
        content = verifying_key_to_bytes(read_key_header(key))
    else:
        content = verifying_key_to_json(verifying_key, verifier.alpha_beta).encode()
    write_together([(file, content)])


def check(
    file: Annotated[str, input_file("KEY|POWERS|CIRCUIT", "A proving or verifying key, a .ptau, or else an .r1cs.")],
    witness: Annotated[str | None, input_file("[WITNESS]", "With an .r1cs: a witness or an assignment.")] = None,
    r1cs: Annotated[str | None, Option(metavar="FILE", help="With a key: test this circuit, and KEY.derived.")] = None,
    device: options.Device = "auto",
) -> None:
    """Test every point of a key and its derived key or of a .ptau, or a witness against its circuit."""
    from prover.formats.detect import PROVING_KEYS, Kind, kind_of
    from prover.protocol.derived.check import check_derived
    from prover.protocol.key_check import check_key
    from prover.r1cs.witness_check import check_witness

    with compile_progress():
        if r1cs is not None and (witness is not None or kind_of(file) is Kind.PTAU):
            raise BadParameter("--r1cs goes with a key alone")
        if witness is not None:
            report(f"the witness satisfies every constraint ({check_witness(file, witness):,})")
        elif kind_of(file) in (Kind.R1CS, Kind.WITNESS, Kind.ASSIGNMENT):
            raise BadParameter("give a key alone, or an .r1cs and then its witness")
        elif kind_of(file) is Kind.PTAU:
            count = prover.check_powers(file, device=device, progress=on_terminal())
            report(f"all {count:,} points are in their subgroups, and are the powers that its last contribution gave")
            report("contributions to phase 1 stay with snarkjs: `snarkjs powersoftau verify` tests their chain")
        else:
            count = check_key(file, device, on_terminal())
            shown = check_derived(file, r1cs, device) if r1cs is not None or kind_of(file) in PROVING_KEYS else None
            report(f"all {count:,} points are on their curves and in their subgroups" + f"\n{shown}" * bool(shown))


def info(
    file: Annotated[
        str | None, input_file("[FILE]", "A key, a .ptau, a circuit, a witness, a proof or public signals.")
    ] = None,
    device: options.Device = "auto",
    card: options.Card = None,
) -> None:
    """Describe a file, or this machine's devices and what is missing."""
    from prover.cli.machine import describe_machine

    with compile_progress():
        if file is None:
            report(str(describe_machine(card)))
        else:
            report(str(prover.describe(file, device=device, card=card, progress=on_terminal())))
