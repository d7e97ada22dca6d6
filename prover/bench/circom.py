"""Proofs of a circom circuit, timed from a dict of inputs to a verified proof, with the key loaded."""

import itertools
import statistics

import numpy as np

from field.device import Device
from field.parameters import SCALAR_LIMBS
from prover import circom
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.proofs import SINGLE_PROOFS, bench_key
from prover.errors import InputError


def bench_circom(name: str, device: Device, options: BenchOptions) -> Measurement:
    """The witness on one core, one proof, and the rate of many. The inputs take turns, and each is computed afresh."""
    if not (options.key and options.calculator and options.inputs):
        raise InputError("the circom benchmark needs a key, a calculator and inputs")
    inputs = [circom.read_inputs(path) for path in options.inputs]
    calculator = circom.WitnessCalculator(options.calculator, log=None, progress=options.progress)
    preparing, route = timed(calculator.prepare)
    witness = np.empty((calculator.wire_count, SCALAR_LIMBS), np.uint64)
    turns = itertools.cycle(inputs)

    def compute() -> None:
        calculator.compute(next(turns), out=witness)

    compute()
    witness_seconds = statistics.median(timed(compute)[0] for _ in range(options.repeats or SINGLE_PROOFS))
    measurement = bench_key(name, inputs, device, options, calculator)
    measurement.details.update(witness_seconds=witness_seconds, prepare_seconds=preparing, computed=route)
    return measurement
