"""`groth16 bench`."""

import json
import warnings
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from field.parameters import DEFAULT_CURVE
from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, report, say

Name = Literal[
    "msm-g1",
    "msm-g2",
    "ntt",
    "ntt-coset",
    "ntt-natural",
    "ntt-g1",
    "multiples",
    "ceremony",
    "partition",
    "pipeline",
    "serving",
    "sha256",
    "files",
    "circom",
    "filecoin-porep",
    "filecoin-ni-porep",
    "filecoin-window",
    "filecoin-winning",
    "filecoin-snap",
    "filecoin-curio",
    "filecoin-derive",
]

_LARGEST_LOG_SIZE = 30


def bench(
    name: Annotated[
        Name,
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
    paths = [Path(each) for each in files or ()]
    inputs = options.given(key, *files or (), r1cs)
    has_inputs = key is not None if name == "ceremony" else bool(inputs)
    sizes = _sizes(name, log_sizes or [], has_inputs, file_count=len(paths))
    if blocks is not None and name != "sha256":
        raise BadParameter("it is only for sha256", param_hint="'--blocks'")

    from prover.bench import BenchOptions, run_benchmark
    from prover.cli.outputs import check_outputs
    from prover.errors import ProofError
    from prover.files.output import append_line

    check_outputs(options.given(json_file), timeline, inputs)
    chosen = BenchOptions(
        device=device,
        host_memory=host_memory,
        gpu_memory=gpu_memory,
        card=card,
        transfer=transfer,
        overlap=not no_overlap,
        producers=producers,
        busy_python=busy_python,
        start=start,
        shape=shape,
        scalars=scalars,
        blocks=blocks,
        sector_size=sector_size,
        repeats=repeats,
        save=_path(save),
        key=_path(key),
        witness=paths[0] if name == "files" else None,
        calculator=paths[0] if name == "circom" else None,
        inputs=tuple(paths[1:]),
        r1cs=_path(r1cs),
        progress=on_terminal(),
        curve=curve,
    )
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


def _sizes(name: Name, log_sizes: list[int], has_inputs: bool, file_count: int) -> list[int | None]:
    if name == "files":
        if file_count != 1 or log_sizes:
            raise BadParameter("files takes a KEY and a WITNESS, and no --log-size", param_hint="'NAME'")
        return [None]
    if name == "circom":
        if file_count < 2 or log_sizes:
            raise BadParameter("circom takes a KEY, a CALCULATOR and an INPUT, and no --log-size", param_hint="'NAME'")
        return [None]
    if name == "sha256" or name.startswith("filecoin-"):
        if has_inputs or log_sizes:
            size = "--blocks" if name == "sha256" else "--sector-size"
            raise BadParameter(f"{name} takes {size}, and no --log-size, KEY, WITNESS or --r1cs", param_hint="'NAME'")
        return [None]
    if has_inputs or not log_sizes:
        raise BadParameter(f"{name} takes at least one --log-size, and no KEY, WITNESS or --r1cs", param_hint="'NAME'")
    return [*log_sizes]


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text)
