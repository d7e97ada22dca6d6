"""`groth16 prove`."""

import time
from typing import Annotated

from typer import Argument

from prover.cli import options
from prover.cli.console import compile_progress, on_terminal, say


def prove(
    key: options.Key,
    witness: Annotated[str, Argument(metavar="WITNESS", help="A witness (.wtns) or an assignment (.npz).")],
    proof: Annotated[
        str, Argument(metavar="PROOF", help="Output: snarkjs's JSON if named *.json, or else bellman's 192 bytes.")
    ],
    public: Annotated[str, Argument(metavar="PUBLIC", help="Output: the public signals, as a JSON list.")],
    r1cs: options.R1cs = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    timeline: options.TimelineFile = None,
    transfer: options.Transfer = "pinned",
    no_overlap: options.NoOverlap = False,
    insecure_blinding: options.InsecureBlinding = None,
) -> None:
    """Make a proof, verify it and write it."""
    from prover import Prover
    from prover.cli.outputs import check_outputs, proof_files, timeline_file, write_together
    from prover.formats.source import Source

    blinding = options.parse_blinding(insecure_blinding)
    inputs = options.given(key, witness, r1cs)
    for path in inputs:
        Source.at(path)  # A large key takes a while to load, so a mistyped path is reported first.
    check_outputs([proof, public], timeline, inputs)

    started = time.perf_counter()
    with (
        compile_progress(),
        Prover(
            key,
            r1cs=r1cs,
            device=device,
            host_memory=host_memory,
            gpu_memory=gpu_memory,
            transfer=transfer,
            overlap=not no_overlap,
            progress=on_terminal(),
        ) as prover,
    ):
        loaded = time.perf_counter()
        files = proof_files(prover.prove(witness, insecure_blinding=blinding), proof, public)
        seconds = time.perf_counter() - loaded
        if timeline is not None:
            files += timeline_file(prover.timeline, timeline)
        write_together(files)
        say(f"proved and verified on {prover.device!r} in {seconds:.2f} s, after {loaded - started:.2f} s of loading")
