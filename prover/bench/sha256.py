"""A real circuit at scale: knowledge of the preimages of many SHA-256 digests, one block each."""

import hashlib
import statistics
from typing import Any, NamedTuple

import numpy as np

from field.device import Device
from field.parameters import DEFAULT_CURVE, Curve
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.proofs import details_of, median_run, open_prover, prediction_of, traced
from prover.bench.saving import save_assignment, save_key
from prover.bench.usage import MemoryWatch
from prover.circuit.builder import ConstraintSystem
from prover.circuit.compiled import Circuit
from prover.circuit.gadgets import bits_of_bytes, from_bits, sha256
from prover.pipeline.prover import Prover
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs.source import system_of
from prover.timeline.timeline import Timeline

_BLOCKS = 500
_REPEATS = 3
_MESSAGE_BYTES = 55
"""The most that one block holds beside the padding."""


class _Run(NamedTuple):
    witness_seconds: float
    proof: tuple[float, Timeline]
    digests_agree: bool


def preimage_circuit(curve: Curve = DEFAULT_CURVE) -> Circuit:
    """A digest is public as two halves of 128 bits, since each public value costs the verifier time."""
    system = ConstraintSystem(curve)
    digest = sha256(bits_of_bytes(system.private_input("message", _MESSAGE_BYTES)))
    halves = ([bit for word in reversed(words) for bit in word.bits] for words in (digest[:4], digest[4:]))
    system.public_output("digest", [from_bits(half) for half in halves])
    return system.compile()


def _prove_fresh(prover: Prover, circuit: Circuit, seed: int, options: BenchOptions) -> _Run:
    messages = np.random.default_rng(seed).integers(256, size=circuit.signals["message"].wires.shape, dtype=np.uint8)
    proofs = []
    with prover.lend() as assignment:
        witness_seconds, _ = timed(lambda: circuit.witness({"message": messages}, out=assignment.witness))
        proof = traced(prover, lambda: proofs.append(prover.prove(assignment)))
        if options.save and seed == 0:
            save_assignment(options.save, seed, assignment, prover.public_count + 1, prover.curve)
    digests = (int.from_bytes(hashlib.sha256(message.tobytes()).digest(), "big") for message in messages)
    expected = [half for digest in digests for half in divmod(digest, 2**128)]
    return _Run(witness_seconds, proof, list(proofs[0].public) == expected)


def bench_sha256(name: str, device: Device, options: BenchOptions) -> Measurement:
    """Each run hashes new messages. Its time is the proof's, from the witness in a lent buffer to the verdict."""
    blocks = _BLOCKS if options.blocks is None else options.blocks
    with MemoryWatch(device) as watch:
        writing, block = timed(lambda: preimage_circuit(options.chosen_curve))
        tiling, circuit = timed(lambda: block.repeat(blocks))
        seeding, setup = timed(lambda: SeededSetup(device.stream(), system_of(circuit)))
        if options.save:
            save_key(options.save, device.stream(), setup, circuit.constraints)
        loading, prover = timed(lambda: open_prover(setup, circuit, device, options))
        with prover:
            seeds = range(1 + (options.repeats or _REPEATS))
            warm_up, *runs = [_prove_fresh(prover, circuit, seed, options) for seed in seeds]
    seconds = [run.proof[0] for run in runs]
    timeline = median_run([run.proof for run in runs])
    details: dict[str, Any] = {
        "blocks": blocks,
        "constraints": circuit.structure.constraint_count,
        "build_seconds": writing + tiling,
        "witness_seconds": statistics.median(run.witness_seconds for run in runs),
        "setup_seconds": seeding + loading,  # the key's points are computed as they load
        "proof_seconds": statistics.median(seconds),
        **details_of(timeline, watch),
        **prediction_of(timeline),
    }
    # `prove` raises unless the proof has verified.
    verified = all(run.digests_agree for run in (warm_up, *runs))
    return Measurement(name, prover.domain_size.bit_length() - 1, seconds, verified, device, details, timeline)
