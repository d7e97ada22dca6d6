"""`groth16 prove`."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from field.device.host import start_gpu_early
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, say
from prover.errors import InputError, ProofError

if TYPE_CHECKING:
    from prover import Prover
    from prover.cli.outputs import Files


def prove(
    key: options.Key,
    witness: Annotated[str, options.input_file("WITNESS", "A witness (.wtns or JSON) or an assignment (.npz).")],
    proof: options.ProofOutput,
    public: options.PublicOutput,
    r1cs: options.R1cs = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
    transfer: options.Transfer = "pinned",
    no_overlap: options.NoOverlap = False,
    insecure_blinding: options.InsecureBlinding = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Let this daemon prove. KEY is then the name of one of its keys.")
    ] = None,
    priority: Annotated[
        Literal["low", "normal", "high", "critical"], Option(help="The job's priority, with --server.")
    ] = "normal",
    reduce_inputs: Annotated[
        bool, Option("--reduce-inputs", help="With --server and an input.json: take an input of r or more modulo r.")
    ] = False,
    expose_token_and_witnesses: options.ExposeHttp = False,
) -> None:
    """Make a proof, verify it and write it."""
    if server is not None:
        local = {r1cs, host_memory, gpu_memory, card, insecure_blinding}
        if local != {None} or (device, transfer, no_overlap) != ("auto", "pinned", False):
            raise BadParameter(
                "the daemon decides how to prove: give only --priority or --timeline", param_hint="'--server'"
            )
        request = {"key": key, "priority": priority, "reduce_inputs": reduce_inputs}
        return _prove_remotely(server, expose_token_and_witnesses, request, witness, (proof, public), timeline)
    if priority != "normal" or reduce_inputs:
        raise BadParameter("it needs --server", param_hint="'--reduce-inputs'" if reduce_inputs else "'--priority'")

    start_gpu_early(device)
    from prover.cli.outputs import check_outputs, proof_files
    from prover.formats.curves import require_same_curve
    from prover.formats.iden3.r1cs import open_r1cs
    from prover.pipeline.prover import DeviceOptions
    from prover.pipeline.witnesses import open_for_key
    from prover.protocol.key import KeyFileSource

    blinding = options.parse_blinding(insecure_blinding)
    source = KeyFileSource(key)  # Compiling and loading take a while, so a wrong file is reported first.
    header = source.shape.header
    open_for_key(witness, source.shape, has_matrices=r1cs is not None or header.convention.holds_matrices)
    if r1cs is not None:
        require_same_curve(r1cs, open_r1cs(r1cs).curve, key, header.curve)
    check_outputs([proof, public], timeline, [key, witness, r1cs])

    settings = DeviceOptions(device, host_memory, gpu_memory, transfer, not no_overlap)
    open_prover = functools.partial(settings.open, source, r1cs=r1cs, card=card)
    with proving(open_prover, timeline) as (prover, files):
        files += proof_files(prover.prove(witness, insecure_blinding=blinding), proof, public)


@contextlib.contextmanager
def proving(
    open_prover: Callable[..., "Prover"], timeline: str | None, subject: str = ""
) -> Iterator[tuple["Prover", "Files"]]:
    """The block proves, and adds to the files. They are then written with the timeline, and the times are told."""
    from prover.cli.outputs import timeline_file, write_together

    files: Files = []
    started = time.perf_counter()
    with compile_progress(), open_prover(progress=on_terminal()) as prover:
        loaded = time.perf_counter()
        yield prover, files
        times = f"in {time.perf_counter() - loaded:.2f} s, after {loaded - started:.2f} s of loading"
        if timeline is not None:
            files += timeline_file(prover.timeline, timeline)
        write_together(files)
        say(f"proved and verified{subject} on {prover.device!r} {times}")


def _prove_remotely(
    url: str, may_expose: bool, request: dict[str, Any], witness: str, outputs: tuple[str, str], timeline: str | None
) -> None:
    from prover.cli.outputs import check_outputs, proof_files, timeline_file, write_together
    from prover.files.source import printable
    from prover.formats.detect import JSON_KINDS, kind_of, open_as_witness
    from prover.service import Client

    if kind_of(witness) not in JSON_KINDS:  # the daemon takes inputs for a key with its .wasm
        open_as_witness(witness)
    check_outputs(outputs, timeline, [witness])
    started = time.perf_counter()
    with Client(url, expose_token_and_witnesses=may_expose) as client:
        job = client.submit(witnesses=witness, **request)
        try:
            (proof,) = client.wait(job)
        except (KeyboardInterrupt, SystemExit):
            with (
                Client(url, patience=0, expose_token_and_witnesses=may_expose) as impatient,
                contextlib.suppress(OSError),
            ):
                impatient.cancel(job)
            raise
        except (InputError, ProofError) as error:  # the daemon does not know the file's name
            raise type(error)(str(error).replace("the witness", printable(witness), 1)) from None
        files, seconds = proof_files(proof, *outputs), time.perf_counter() - started
        if timeline is not None:
            files += timeline_file(client.timeline(job), timeline)
    write_together(files)
    say(f"proved and verified by {url} in {seconds:.2f} s")
