"""The commands for circom's users: `witness`, `fullprove`, `export-verifier` and `export-calldata`."""

import functools
from typing import Annotated

from typer import Option

from field.device.host import start_gpu_early
from prover import circom
from prover.cli import options
from prover.cli.console import on_terminal, report, say
from prover.cli.prove import proving
from prover.cli.verify import InsecureKey

Wasm = Annotated[str, options.input_file("WASM", "What `circom --wasm` wrote, or a graph of circom-witnesscalc.")]
Inputs = Annotated[str, options.input_file("INPUT", "The circuit's inputs, as a JSON object.")]
TimeLimit = Annotated[
    float | None,
    Option(metavar="SECONDS", help="The most CPU time for a witness. By default it follows the circuit."),
]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", help="The most memory for the .wasm. By default it follows the circuit.")
]
ReduceInputs = Annotated[bool, Option("--reduce-inputs", help="Take an input of r or more modulo r.")]


def open_calculator(
    wasm: str, time_limit: float | None, memory_limit: str | None, reduce_inputs: bool
) -> "circom.WitnessCalculator":
    size = None
    if memory_limit is not None:
        from prover.memory.budget import parse_size

        size = parse_size(memory_limit)
    return circom.WitnessCalculator(
        wasm, log=say, time_limit=time_limit, memory_limit=size, reduce_inputs=reduce_inputs, progress=on_terminal()
    )


def witness(
    wasm: Wasm,
    inputs: Inputs,
    output: Annotated[str, options.output_file("WITNESS", "the witness (.wtns).")],
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    reduce_inputs: ReduceInputs = False,
) -> None:
    """Compute a witness from a circom circuit's inputs."""
    from prover.cli.outputs import check_outputs
    from prover.formats.detect import Kind
    from prover.formats.iden3.wtns import write_witness

    given = circom.read_inputs(inputs)
    check_outputs([output], None, [wasm, inputs], replaceable=[Kind.WITNESS])
    calculator = open_calculator(wasm, time_limit, memory_limit, reduce_inputs)
    values = calculator(given)
    write_witness(output, values, calculator.curve)


def fullprove(
    inputs: Inputs,
    wasm: Wasm,
    key: options.Key,
    proof: options.ProofOutput,
    public: options.PublicOutput,
    r1cs: options.R1cs = None,
    device: options.Device = "auto",
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    card: options.Card = None,
    timeline: options.TimelineFile = None,
    insecure_blinding: options.InsecureBlinding = None,
    time_limit: TimeLimit = None,
    memory_limit: MemoryLimit = None,
    reduce_inputs: ReduceInputs = False,
) -> None:
    """Compute a witness, then prove, verify and write the proof."""
    from prover.cli.outputs import check_outputs, proof_files
    from prover.formats.curves import require_same_curve

    blinding, given = options.parse_blinding(insecure_blinding), circom.read_inputs(inputs)
    calculator = open_calculator(wasm, time_limit, memory_limit, reduce_inputs)
    wait_for_witness = calculator.start(given)  # It is computed while Numba and the key load.
    start_gpu_early(device)

    from prover import Prover
    from prover.protocol.key import KeyFileSource

    source = KeyFileSource(key)
    require_same_curve(wasm, calculator.curve, key, source.shape.header.curve)
    source.shape.check_wire_count(wasm, calculator.wire_count)
    check_outputs([proof, public], timeline, [inputs, wasm, key, r1cs])
    open_prover = functools.partial(
        Prover, source, r1cs=r1cs, device=device, host_memory=host_memory, gpu_memory=gpu_memory, card=card
    )
    with proving(open_prover, timeline) as (prover, files):
        files += proof_files(prover.prove(wait_for_witness(), insecure_blinding=blinding), proof, public)


def export_verifier(
    key: Annotated[str, options.input_file("KEY", "A proving key or a verifying key.")],
    contract: Annotated[str, options.output_file("CONTRACT", "the Solidity source, such as Verifier.sol.")],
    insecure_key: InsecureKey = False,
) -> None:
    """Write a contract that verifies a key's proofs in the EVM."""
    from prover.cli.outputs import check_outputs, write_together

    check_outputs([contract], None, [key])
    write_together([(contract, circom.verifier_contract(key, insecure_key=insecure_key).encode())])


def export_calldata(
    public: Annotated[str, options.input_file("PUBLIC", "The public signals, as a JSON list.")],
    proof: Annotated[str, options.input_file("PROOF", "snarkjs's JSON, or compressed points.")],
) -> None:
    """Print the arguments of the contract's verifyProof."""
    report(circom.calldata(public, proof))
