"""`groth16 bench`."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Context, Option

from field.parameters import DEFAULT_CURVE
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say
from prover.errors import ProofError

_LARGEST_LOG_SIZE = 30


def bench(
    context: Context,
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="An MSM, a transform, multiples of points, a ceremony's commands, one proof (partition), ten "
            "(pipeline, serving), SHA-256 blocks, your witness (files) or inputs (circom), or Filecoin's circuits "
            "(filecoin-porep, -ni-porep, -window, -winning, -snap; -curio goes through a daemon, "
            "and -derive derives a key).",
        ),
    ],
    key: Annotated[str | None, Argument(metavar="KEY", help="For files and circom: a proving key.")] = None,
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE...",
            help="For files: a witness or assignment. For circom: the .wasm or graph, then inputs, which take turns.",
        ),
    ] = None,
    log_sizes: Annotated[
        list[int] | None,
        Option("--log-size", metavar="N", min=0, max=_LARGEST_LOG_SIZE, help="Measure at size 2^N. May be repeated."),
    ] = None,
    blocks: Annotated[
        int | None, Option(metavar="N", min=1, show_default="500", help="For sha256: how many blocks are hashed.")
    ] = None,
    sector_size: Annotated[str, Option(metavar="SIZE", help="For Filecoin's circuits: 2KiB to 64GiB.")] = "32GiB",
    json_file: Annotated[
        str | None, Option("--json", metavar="FILE", help="Append a line of JSON for each measurement.")
    ] = None,
    repeats: Annotated[int | None, Option(metavar="N", min=1, help="Take the median of this many runs.")] = None,
    scalars: Annotated[
        Literal["uniform", "equal", "minus-one", "bits", "small"], Option(help="The scalars of an MSM.")
    ] = "uniform",
    shape: Annotated[
        Literal["porep", "dense"], Option(help="The circuit: mostly bits, as Filecoin's is, or all full-width values.")
    ] = "porep",
    start: Annotated[
        Literal["assignment", "witness"], Option("--from", help="What a proof starts from, in host memory.")
    ] = "assignment",
    producers: Annotated[
        int, Option(metavar="N", min=0, help="Threads that fill the next assignments while earlier ones prove.")
    ] = 0,
    busy_python: Annotated[
        bool, Option("--busy-python", help="Run pure Python on another thread while partitions are proved.")
    ] = False,
    save: Annotated[
        str | None,
        Option(metavar="DIR", help="Write the .params and assignments, or Filecoin's statement, proof and .vk."),
    ] = None,
    curve: Annotated[str, Option(metavar="NAME", help="BLS12-381 or BN254.")] = DEFAULT_CURVE.name,
    r1cs: options.R1cs = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
    transfer: options.Transfer = "pinned",
    no_overlap: options.NoOverlap = False,
) -> None:
    """Time a workload, and check its result."""
    from prover.bench import BENCHMARKS, BenchOptions, run_benchmark
    from prover.cli.outputs import check_outputs
    from prover.files.output import append_line

    paths = [Path(each) for each in files or ()]
    inputs = [path for path in (key, *(files or ()), r1cs) if path is not None]
    if name not in BENCHMARKS:
        raise BadParameter(f"{name!r} is not one of {', '.join(BENCHMARKS)}", param_hint="'NAME'")
    _check_arguments(name, bool(log_sizes), key is not None if name == "ceremony" else bool(inputs), len(paths))
    if blocks is not None and name != "sha256":
        raise BadParameter("it is only for sha256", param_hint="'--blocks'")
    check_outputs([json_file], timeline, inputs)
    given = {each: value for each, value in context.params.items() if hasattr(BenchOptions, each)}
    given |= {each: Path(given[each]) for each in ("save", "key", "r1cs") if given[each] is not None}
    if name in ("files", "circom"):
        given |= {"witness" if name == "files" else "calculator": paths[0], "inputs": tuple(paths[1:])}
    chosen = BenchOptions(**given, overlap=not no_overlap, progress=on_terminal())
    sizes: list[int | None] = [*log_sizes] if log_sizes else [None]
    wrong = 0
    last_timeline = None
    used = device
    with compile_progress():
        for size in sizes:
            measurement = run_benchmark(name, size, chosen)
            report(str(measurement))
            if json_file is not None:
                append_line(json_file, json.dumps(measurement.record()))
            wrong += not measurement.verified
            last_timeline = measurement.timeline or last_timeline
            used = repr(measurement.device)
    if wrong:
        raise ProofError(f"{name} gave a wrong result on {used}, in {wrong} of its measurements; try another --device")
    if timeline is not None and last_timeline is not None:
        last_timeline.save(timeline)
    elif timeline is not None:
        warnings.warn(f"{name} records no timeline, so {timeline} was not written", stacklevel=1)
    say(f"measured on {used}")


def _check_arguments(name: str, has_sizes: bool, has_inputs: bool, file_count: int) -> None:
    if name == "files":
        fits, wanted = file_count == 1 and not has_sizes, "a KEY and a WITNESS, and no --log-size"
    elif name == "circom":
        fits, wanted = file_count > 1 and not has_sizes, "a KEY, a CALCULATOR and an INPUT, and no --log-size"
    elif name == "sha256" or name.startswith("filecoin-"):
        size = "--blocks" if name == "sha256" else "--sector-size"
        fits, wanted = not (has_inputs or has_sizes), f"{size}, and no --log-size, KEY, WITNESS or --r1cs"
    else:
        fits, wanted = has_sizes and not has_inputs, "at least one --log-size, and no KEY, WITNESS or --r1cs"
    if not fits:
        raise BadParameter(f"{name} takes {wanted}", param_hint="'NAME'")
