"""`groth16 filecoin` and its commands."""

import functools
import inspect
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from field.device.host import start_gpu_early
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say
from prover.cli.files import write_and_say
from prover.cli.streams import input_path, output_path
from prover.cli.verify import InsecureKey

if TYPE_CHECKING:
    from prover.filecoin import Shape, Statement

filecoin = Typer(help="Filecoin's PoRep, WindowPoSt, WinningPoSt and SnapDeals.", rich_markup_mode=None)

Kind = Annotated[str, Argument(metavar="KIND", help="porep, window, winning or snap.")]
Inputs = Annotated[
    list[str], options.input_file("INPUT...", "PoRep's c1.json, or the vanilla proofs: a file each, or a JSON list.")
]
Keys = Annotated[
    str | None,
    Option(metavar="DIR", help="The folder of keys. By default, Lotus's: $FIL_PROOFS_PARAMETER_CACHE or its default."),
]
Partition = Annotated[int, Option(metavar="K", min=0, help="Which partition, from 0.")]
_SIZES = "2KiB|8MiB|512MiB|32GiB|64GiB"
KeySize = Annotated[str, Option(metavar=_SIZES, help="Each size has a key of its own.")]


def _read_statement(
    kind: Kind,
    statement_file: Annotated[
        str | None,
        Option("--statement", metavar="FILE", help="The statement as JSON. Options override it.", callback=input_path),
    ] = None,
    sector_size: Annotated[str | None, Option(metavar=_SIZES, help="A c1.json names its own.")] = None,
    miner: Annotated[str | None, Option(metavar="N", help="Such as 1000 or f01000.")] = None,
    sector: Annotated[
        list[str] | None, Option(metavar="N[=COMM_R]", help="PoRep's sector. To verify a PoSt, each with its comm_r.")
    ] = None,
    randomness: Annotated[str | None, Option(metavar="HEX", help="Of a PoSt.")] = None,
    comm_r: Annotated[str | None, Option(metavar="HEX|CID", help="To verify a PoRep.")] = None,
    comm_d: Annotated[str | None, Option(metavar="HEX|CID", help="To verify a PoRep.")] = None,
    ticket: Annotated[str | None, Option(metavar="HEX", help="To verify a PoRep.")] = None,
    seed: Annotated[str | None, Option(metavar="HEX", help="To verify a PoRep.")] = None,
    comm_r_old: Annotated[str | None, Option(metavar="HEX|CID", help="Of SnapDeals.")] = None,
    comm_r_new: Annotated[str | None, Option(metavar="HEX|CID", help="Of SnapDeals.")] = None,
    comm_d_new: Annotated[str | None, Option(metavar="HEX|CID", help="Of SnapDeals.")] = None,
    api_version: Annotated[
        str | None, Option(metavar="1.0|1.1|1.2", help="By default, today's. PoRep's 1.2 is synthetic PoRep.")
    ] = None,
    registered_proof: Annotated[
        str | None, Option(metavar="N|NAME", help="As filecoin-proofs-api has it. It gives the size and the version.")
    ] = None,
) -> "Statement":
    fields = {name: value for name, value in locals().items() if value not in (None, [])}

    from prover.filecoin.statement import Statement

    base = Statement.load(fields.pop("statement_file")) if statement_file is not None else Statement(kind)
    if base.kind != kind:
        raise BadParameter(f"the statement is of kind {base.kind}, not {kind}", param_hint="'--statement'")
    if sector and kind == "porep":
        if len(sector) > 1:
            raise BadParameter("a PoRep is of one sector, and aggregation is not supported", param_hint="'--sector'")
        fields["sector"] = sector[0]
    elif sector and kind != "snap":
        if not all("=" in each for each in fields.pop("sector")):
            raise BadParameter("give NUMBER=COMM_R, or leave it to the vanilla proofs", param_hint="'--sector'")
        fields["sectors"] = [each.split("=", 1) for each in sector]
    versions = {"sector_size", "api_version", "registered_proof"}
    known = dict(vars(base))
    if fields.keys() & versions:  # each of these follows from the others
        known["registered_proof"] = None
    if registered_proof is not None:
        known["sector_size"] = known["api_version"] = None
    return Statement(**known | fields)


def _with_statement(command: Callable[..., None]) -> Callable[..., None]:
    """Registers a command that takes KIND and a statement's options in place of its first parameter.

    That parameter gets the statement, and the second the paths that it was read from.
    """
    kind, *flags = inspect.signature(_read_statement).parameters.values()
    own = list(inspect.signature(command).parameters.values())[2:]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {parameter.name: arguments.pop(parameter.name) for parameter in (kind, *flags)}
        command(_read_statement(**given), options.given(given["statement_file"]), **arguments)

    parameters = [kind, *own, *flags]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return filecoin.command()(run)


@_with_statement
def prove(
    statement: "Statement",
    read: list[str],
    inputs: Inputs,
    out: Annotated[str, Option(metavar="FILE", help="Output: 192 bytes for each partition.", callback=output_path)],
    keys: Keys = None,
    save_statement: Annotated[
        str | None, Option(metavar="FILE", help="Output: the whole statement, as `verify --statement` takes it.")
    ] = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
) -> None:
    """Check vanilla proofs, and turn them into the SNARKs of all partitions."""
    start_gpu_early(device)
    from prover.cli.outputs import Files, check_outputs, timeline_file, write_together
    from prover.filecoin import find_key, open_prover, prove, read_job

    check_outputs(options.given(out, save_statement), timeline, [*read, *inputs])
    with compile_progress():
        job = read_job(statement, inputs, device)
        _say_origin(job.shape, find_key(job.shape, keys))
        started = time.perf_counter()
        budgets = {"host_memory": host_memory, "gpu_memory": gpu_memory, "card": card}
        with open_prover(job.shape, keys, device=device, progress=on_terminal(), **budgets) as prover:
            loaded = time.perf_counter()
            files: Files = [(out, prove(job, prover))]
            seconds = time.perf_counter() - loaded
            if save_statement is not None:
                files.append((save_statement, job.statement.to_bytes()))
            if timeline is not None:
                files += timeline_file(prover.timeline, timeline)
            write_together(files)
    times = f"in {seconds:.2f} s, after {loaded - started:.2f} s of loading"
    say(f"proved and verified a {job.shape} on {prover.device!r} {times}")


@_with_statement
def verify(
    statement: "Statement",
    read: list[str],
    proof: Annotated[str, options.input_file("PROOF", "192 bytes for each partition, or those in hex or base64.")],
    keys: Keys = None,
    insecure_key: InsecureKey = False,
) -> None:
    """Check a proof against its statement. It needs only the .vk."""
    from prover.errors import ProofError
    from prover.filecoin import find_key, verify
    from prover.files.source import printable

    valid = verify(statement, proof, keys, insecure_key=insecure_key)
    _say_origin(statement.shape, find_key(statement.shape, keys, verifying=True))
    if not valid:
        remedy = "check the statement, its API version and the key"
        raise ProofError(f"{printable(proof)}: does not verify as this {statement.shape}; {remedy}")
    report("the proof is valid")


@_with_statement
def export(
    statement: "Statement",
    read: list[str],
    inputs: Inputs,
    partition: Partition = 0,
    r1cs: Annotated[str | None, Option("--r1cs", metavar="FILE", help="Output: the constraints.")] = None,
    wtns: Annotated[str | None, Option(metavar="FILE", help="Output: the partition's witness.")] = None,
) -> None:
    """Write a partition's circuit and witness in circom's formats."""
    from prover.cli.outputs import check_outputs
    from prover.filecoin import read_job
    from prover.filecoin.circuits import circuit_for
    from prover.files.output import all_or_none
    from prover.formats.detect import Kind as FileKind

    if r1cs is None and wtns is None:
        raise BadParameter("give it, --wtns or both", param_hint="'--r1cs'")
    check_outputs(options.given(r1cs, wtns), None, [*read, *inputs], replaceable=(FileKind.R1CS, FileKind.WITNESS))
    with compile_progress(), all_or_none():
        job = read_job(statement, inputs)
        values = job.inputs(partition)
        circuit = circuit_for(job.shape.kind, job.shape.sector_size)
        if wtns is not None:
            circuit.write_wtns(wtns, circuit.witness(values))
        if r1cs is not None:
            circuit.write_r1cs(r1cs)


@_with_statement
def digest(statement: "Statement", read: list[str], inputs: Inputs, partition: Partition = 0) -> None:
    """Print a partition's counts, and the SHA-256 of its matrices and its witness, as JSON."""
    from prover.filecoin import digest, read_job

    with compile_progress():
        report(json.dumps(digest(read_job(statement, inputs), partition), indent=2, sort_keys=True))


@filecoin.command()
def setup(
    kind: Kind,
    sector_size: KeySize,
    keys: Annotated[str, Option(metavar="DIR", help="A folder for development keys. Lotus's is refused.")],
    device: options.Device = "auto",
) -> None:
    """Make a one-party key under Filecoin's name for it, for development only. It replaces no file."""
    from prover.filecoin import Statement, setup
    from prover.files.source import printable

    started = time.perf_counter()
    with compile_progress():
        path = setup(Statement(kind, sector_size).shape, keys, device=device, progress=on_terminal())
    say(f"wrote {printable(path)} and its .vk in {time.perf_counter() - started:.2f} s")
    say("warning: this one-party key is for development only: no Filecoin network accepts its proofs")


@filecoin.command()
def derive(
    kind: Kind,
    sector_size: KeySize,
    keys: Keys = None,
    device: options.Device = "auto",
) -> None:
    """Write a derived key beside the key, with which its proofs take less work. It needs no secret."""
    from prover.filecoin import Statement, derive

    write_and_say(functools.partial(derive, Statement(kind, sector_size).shape, keys), device)


def _say_origin(shape: "Shape", path: Path) -> None:
    from prover.filecoin.keys import key_origin, vet_key

    if warning := vet_key(shape, path):
        say(f"warning: {warning}")
    elif key_origin(shape, path, progress=on_terminal()) == "mainnet":
        say(f"the {shape} key has mainnet's digest")
    else:
        say(f"warning: the {shape} key starts as mainnet's does, but its digest is not mainnet's; fetch it again")
