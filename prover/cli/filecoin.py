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
from prover import filecoin
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say
from prover.cli.files import write_and_say
from prover.cli.prove import proving
from prover.cli.streams import input_path, output_path
from prover.cli.verify import InsecureKey
from prover.errors import ProofError

if TYPE_CHECKING:
    from prover.filecoin import Shape, Statement

commands = Typer(help="Filecoin's PoRep, WindowPoSt, WinningPoSt and SnapDeals.", rich_markup_mode=None)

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
    statement_files: Annotated[
        list[str] | None,
        Option(
            "--statement",
            metavar="FILE",
            help="The statement as JSON, which options override. To verify an aggregate, a list, or repeat this.",
            callback=input_path,
        ),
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
) -> "Statement | list[Statement]":
    fields = {name: value for name, value in locals().items() if value not in (None, [])}

    bases = _load(fields.pop("statement_files")) if statement_files else filecoin.Statement(kind)
    if sector and kind == "porep":
        if len(sector) > 1:
            raise BadParameter(
                "a PoRep is of one sector: give an aggregate's with --statement", param_hint="'--sector'"
            )
        fields["sector"] = sector[0]
    elif sector and kind != "snap":
        if not all("=" in each for each in fields.pop("sector")):
            raise BadParameter("give NUMBER=COMM_R, or leave it to the vanilla proofs", param_hint="'--sector'")
        fields["sectors"] = [each.split("=", 1) for each in sector]
    return [_overridden(base, fields) for base in bases] if isinstance(bases, list) else _overridden(bases, fields)


def _load(paths: list[str]) -> "Statement | list[Statement]":
    found = list(map(filecoin.load_statements, paths))
    if len(found) == 1:
        return found[0]
    return [statement for each in found for statement in (each if isinstance(each, list) else [each])]


def _overridden(base: "Statement", fields: dict[str, Any]) -> "Statement":
    if base.kind != fields["kind"]:
        raise BadParameter(f"the statement is of kind {base.kind}, not {fields['kind']}", param_hint="'--statement'")
    # The size and the version follow from the registered proof, and it from them. But two have version 1.2.
    unsettled: dict[str, Any] = dict.fromkeys(
        ["sector_size", "api_version"] if "registered_proof" in fields else ["registered_proof"]
    )
    changed = filecoin.Statement(**vars(base) | unsettled | fields)
    is_same = (changed.sector_size, changed.api_version) == (base.sector_size, base.api_version)
    return filecoin.Statement(**vars(base) | fields) if is_same else changed


def _only(statements: "Statement | list[Statement]") -> "Statement":
    if not isinstance(statements, list):
        return statements
    if len(statements) > 1:
        raise BadParameter(f"give one statement, not {len(statements):,}", param_hint="'--statement'")
    return statements[0]


def _with_statement(command: Callable[..., None]) -> Callable[..., None]:
    """Registers a command that takes KIND and a statement's options in place of its first parameter.

    That parameter gets the statement, and the second the paths that it was read from.
    """
    kind, *flags = inspect.signature(_read_statement).parameters.values()
    own = list(inspect.signature(command).parameters.values())[2:]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {parameter.name: arguments.pop(parameter.name) for parameter in (kind, *flags)}
        command(_read_statement(**given), given["statement_files"] or [], **arguments)

    parameters = [kind, *own, *flags]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return commands.command()(run)


@_with_statement
def prove(
    statement: "Statement | list[Statement]",
    read: list[str],
    inputs: Inputs,
    out: Annotated[str, Option(metavar="FILE", help="Output: the proof, as the chain takes it.", callback=output_path)],
    keys: Keys = None,
    save_statement: Annotated[
        str | None, Option(metavar="FILE", help="Output: the whole statement, as `verify --statement` takes it.")
    ] = None,
    save_partitions: Annotated[
        str | None,
        Option(metavar="FILE", help="Output: a non-interactive PoRep's plain proofs, which `aggregate` takes."),
    ] = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
) -> None:
    """Check vanilla proofs, and turn them into the SNARKs of all partitions, or a non-interactive PoRep's aggregate."""
    start_gpu_early(device)
    from prover.cli.outputs import check_outputs

    check_outputs([out, save_statement, save_partitions], timeline, [*read, *inputs])
    with compile_progress():
        job = filecoin.read_job(_only(statement), inputs, device)
        _say_origin(job.shape, filecoin.find_key(job.shape, keys))
        aggregator = None
        if job.statement.registered.non_interactive:
            from prover.filecoin.aggregation import Aggregator

            aggregator = Aggregator([job.statement], keys, device)
            _say_srs_origin(keys)
    budgets = {"host_memory": host_memory, "gpu_memory": gpu_memory, "card": card}
    open_prover = functools.partial(filecoin.open_prover, job.shape, keys, device=device, **budgets)
    with proving(open_prover, timeline, f" a {job.shape}") as (prover, files):
        snarks = filecoin.prove(job, prover, range(job.partition_count))
        files.append((out, aggregator.aggregate(snarks) if aggregator else snarks))
        if save_partitions is not None:
            files.append((save_partitions, snarks))
        if save_statement is not None:
            files.append((save_statement, job.statement.to_bytes()))


@_with_statement
def verify(
    statement: "Statement | list[Statement]",
    read: list[str],
    proof: Annotated[
        str, options.input_file("PROOF", "192 bytes for each partition, or an aggregate. Or those in hex or base64.")
    ],
    keys: Keys = None,
    insecure_key: InsecureKey = False,
) -> None:
    """Check a proof against its statement. It needs only the .vk, and for an aggregate the SRS."""
    from prover.files.source import printable

    with compile_progress():
        valid = filecoin.verify(statement, proof, keys, insecure_key=insecure_key)
    first = statement[0] if isinstance(statement, list) else statement
    _say_origin(first.shape, filecoin.find_key(first.shape, keys, verifying=True))
    if isinstance(statement, list) or first.registered.non_interactive:
        _say_srs_origin(keys)
        failure = "as an aggregate; check the statements, their order, the key and the SRS"
    else:
        failure = f"as this {first.shape}; check the statement, its API version and the key"
    if not valid:
        raise ProofError(f"{printable(proof)}: does not verify {failure}")
    report("the proof is valid")


@commands.command()
def aggregate(
    proofs: Annotated[
        list[str], options.input_file("PROOFS...", "Each sector's plain proofs, in the statements' order.")
    ],
    statement_files: Annotated[
        list[str],
        Option("--statement", metavar="FILE", help="A JSON list of statements, or repeat this.", callback=input_path),
    ],
    out: Annotated[str, Option(metavar="FILE", help="Output: the aggregate.", callback=output_path)],
    keys: Keys = None,
    device: options.Device = "auto",
) -> None:
    """Verify PoReps, and join them into one SnarkPack proof."""
    start_gpu_early(device)
    from prover.cli.outputs import check_outputs, write_together

    check_outputs([out], None, [*statement_files, *proofs])
    found = _load(statement_files)
    statements = found if isinstance(found, list) else [found]
    started = time.perf_counter()
    with compile_progress():
        result = filecoin.aggregate(statements, proofs, keys, device=device)
    shape = statements[0].shape
    _say_origin(shape, filecoin.find_key(shape, keys, verifying=True))
    _say_srs_origin(keys)
    write_together([(out, result)])
    sectors = f"{len(statements):,} sector{'s' * (len(statements) > 1)}"
    say(f"aggregated and verified the proofs of {sectors} in {time.perf_counter() - started:.2f} s")


@_with_statement
def export(
    statement: "Statement | list[Statement]",
    read: list[str],
    inputs: Inputs,
    partition: Partition = 0,
    r1cs: Annotated[str | None, Option("--r1cs", metavar="FILE", help="Output: the constraints.")] = None,
    wtns: Annotated[str | None, Option(metavar="FILE", help="Output: the partition's witness.")] = None,
) -> None:
    """Write a partition's circuit and witness in circom's formats."""
    from prover.cli.outputs import check_outputs
    from prover.filecoin.circuits import circuit_for
    from prover.files.output import all_or_none
    from prover.formats.detect import Kind as FileKind

    if r1cs is None and wtns is None:
        raise BadParameter("give it, --wtns or both", param_hint="'--r1cs'")
    check_outputs([r1cs, wtns], None, [*read, *inputs], replaceable=(FileKind.R1CS, FileKind.WITNESS))
    with compile_progress(), all_or_none():
        job = filecoin.read_job(_only(statement), inputs)
        values = job.inputs(partition)
        circuit = circuit_for(job.shape.kind, job.shape.sector_size)
        if wtns is not None:
            circuit.write_wtns(wtns, circuit.witness(values))
        if r1cs is not None:
            circuit.write_r1cs(r1cs)


@_with_statement
def digest(statement: "Statement | list[Statement]", read: list[str], inputs: Inputs, partition: Partition = 0) -> None:
    """Print a partition's counts, and the SHA-256 of its matrices and its witness, as JSON."""
    with compile_progress():
        facts = filecoin.digest(filecoin.read_job(_only(statement), inputs), partition)
    report(json.dumps(facts, indent=2, sort_keys=True))


@commands.command()
def setup(
    kind: Annotated[str, Argument(metavar="KIND", help="porep, window, winning or snap; or srs, for aggregates.")],
    keys: Annotated[str, Option(metavar="DIR", help="A folder for development keys. Lotus's is refused.")],
    sector_size: Annotated[
        str | None, Option(metavar=_SIZES, help="Each size has a key of its own. One SRS serves them all.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Make a one-party key under Filecoin's name for it, for development only. It replaces no file."""
    from prover.files.source import printable

    started = time.perf_counter()
    with compile_progress():
        if kind == "srs":
            written = printable(filecoin.setup_srs(keys, device=device))
        else:
            shape = filecoin.Statement(kind, sector_size).shape
            path = filecoin.setup(shape, keys, device=device, progress=on_terminal())
            written = f"{printable(path)} and its .vk"
    say(f"wrote {written} in {time.perf_counter() - started:.2f} s")
    say("warning: this one-party key is for development only: no Filecoin network accepts its proofs")


@commands.command()
def derive(
    kind: Kind,
    sector_size: KeySize,
    keys: Keys = None,
    device: options.Device = "auto",
) -> None:
    """Write a derived key beside the key, with which its proofs take less work. It needs no secret."""
    write_and_say(functools.partial(filecoin.derive, filecoin.Statement(kind, sector_size).shape, keys), device)


def _say_origin(shape: "Shape", path: Path) -> None:
    from prover.filecoin.keys import key_origin, vet_key

    if warning := vet_key(shape, path):
        say(f"warning: {warning}")
    elif key_origin(shape, path, progress=on_terminal()) == "mainnet":
        say(f"the {shape} key has mainnet's digest")
    else:
        say(f"warning: the {shape} key starts as mainnet's does, but its digest is not mainnet's; fetch it again")


def _say_srs_origin(keys: str | None) -> None:
    from prover.filecoin.keys import find_srs, vet_srs

    warning = vet_srs(find_srs(keys))
    say(f"warning: {warning}" if warning else "the SRS has mainnet's digest")
