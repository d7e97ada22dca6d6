"""`groth16 batch`."""

import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Exit, Option

from prover.cli import circom, options
from prover.cli.console import BUG, compile_progress, complain, exit_code_of, on_terminal, say

if TYPE_CHECKING:
    from prover import Proof, Prover
    from prover.cli.outputs import Files


def batch(
    key: options.Key,
    witnesses: Annotated[
        list[str],
        options.input_file("WITNESS...", "Witnesses (.wtns or JSON), assignments (.npz), or inputs for --calculator."),
    ],
    out: Annotated[str, Option("--out", metavar="DIR", help="Where each witness's proof and public signals go.")],
    concat: Annotated[
        str | None,
        Option(metavar="FILE", help="Also write the compressed proofs end to end, and their public signals into DIR."),
    ] = None,
    calculator: Annotated[
        str | None,
        Option(metavar="FILE", help="circom's .wasm, or a graph, to compute witnesses from input.json files."),
    ] = None,
    time_limit: circom.TimeLimit = None,
    memory_limit: circom.MemoryLimit = None,
    reduce_inputs: circom.ReduceInputs = False,
    r1cs: options.R1cs = None,
    device: options.Devices = "auto",
    cluster: options.Cluster = None,
    cluster_expose_unauthenticated: options.ExposeCluster = False,
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
    transfer: options.Transfer = "pinned",
    no_overlap: options.NoOverlap = False,
    insecure_blinding: options.InsecureBlinding = None,
) -> None:
    """Prove many witnesses with one key. A bad one fails alone."""
    from prover.cli.outputs import check_outputs, output_directory, timeline_file, write_together
    from prover.formats.detect import Kind, kind_of
    from prover.pipeline.witnesses import check_calculator
    from prover.protocol.key import KeyFileSource
    from prover.service.cluster.prover import ClusterProver
    from prover.service.exposure import require_private_cluster
    from prover.service.provers import Settings

    if card is not None and (cluster is not None or device == "all"):
        raise BadParameter("it is for one device, and each worker plans for its own", param_hint="'--card'")
    require_private_cluster(cluster, cluster_expose_unauthenticated)
    is_shared_out = cluster is not None or device == "all"
    if (time_limit, memory_limit) != (None, None) and (is_shared_out or calculator is None):
        raise BadParameter("--time-limit and --memory-limit are for a --calculator on one device")
    settings = Settings(device, host_memory, gpu_memory, transfer, not no_overlap)
    blinding = options.parse_blinding(insecure_blinding)
    suffix = "bin" if kind_of(key) is Kind.PARAMS else "json"  # the form that the key's own verifier reads
    with output_directory(out) as folder, compile_progress():
        targets = [(folder / f"{name}.proof.{suffix}", folder / f"{name}.public.json") for name in _names(witnesses)]
        concatenated = [] if concat is None else [concat, str(folder / f"{Path(concat).stem}.publics.json")]
        paths = [*(str(path) for pair in targets for path in pair), *concatenated]
        check_outputs(paths, timeline, [key, r1cs, calculator, *witnesses])
        opened: AbstractContextManager[Prover | ClusterProver]
        own = (
            None if calculator is None else circom.open_calculator(calculator, time_limit, memory_limit, reduce_inputs)
        )
        if is_shared_out:
            check_calculator(own, KeyFileSource(key).shape)
            opened = ClusterProver(key, r1cs, cluster, settings, calculator, reduce_inputs)
        else:
            opened = settings.open(key, r1cs=r1cs, card=card, progress=on_terminal(), calculator=own)
        with opened as prover:
            started = time.perf_counter()
            proofs, code = _write_each(prover.prove_each(witnesses, insecure_blinding=blinding), witnesses, targets)
            seconds = time.perf_counter() - started
            files = _concatenated_files(proofs, *concatenated) if concatenated and not code else []
            if timeline is not None and proofs:
                files += timeline_file(prover.timeline, timeline)
            write_together(files)
            report = f"proved and verified {len(proofs):,} of {len(witnesses):,} on {prover.device} in {seconds:.2f} s"
    if concatenated:
        report += f"; {'did not write' if code else 'wrote'} {' and '.join(concatenated)}"
    say(report)
    raise Exit(code)


def _names(witnesses: Sequence[str]) -> list[str]:
    """The witnesses' own names or, if two are alike on any file system, each behind its index."""
    stems = [Path(witness).stem for witness in witnesses]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    digits = len(str(len(stems) - 1))
    return [f"{index:0{digits}}-{stem}" for index, stem in enumerate(stems)]


def _write_each(
    results: Iterable["Proof | Exception"], witnesses: Sequence[str], targets: Sequence[tuple[Path, Path]]
) -> tuple[list["Proof"], int]:
    """Writes each proof as it comes and reports each failure. Returns the proofs and the gravest exit code."""
    from tqdm import tqdm

    from prover.cli.outputs import proof_files, write_together
    from prover.files.source import printable

    proofs = []
    code = 0
    with tqdm(desc="proving", total=len(witnesses), unit="proof", leave=False, disable=not on_terminal()) as bar:
        for result, witness, paths in zip(results, witnesses, targets, strict=True):
            if isinstance(result, Exception):
                if exit_code_of(result) == BUG:
                    raise result
                code = max(code, exit_code_of(result))
                name = printable(Path(witness))
                complain(str(result) if name in str(result) else f"{name}: {result}")
            else:
                write_together(proof_files(result, *paths))
                proofs.append(result)
            bar.update()
    return proofs, code


def _concatenated_files(proofs: Sequence["Proof"], proofs_path: str, publics_path: str) -> "Files":
    from prover.formats.json_values import dump_json

    publics = dump_json([[str(value) for value in proof.public] for proof in proofs])
    return [(proofs_path, b"".join(proof.to_bytes() for proof in proofs)), (publics_path, publics.encode())]
