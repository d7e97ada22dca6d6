"""One small circuit with two witnesses, and provers for it under budgets that are found rather than assumed."""

import re
import time
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Thread

import numpy as np
import pytest

from field import Fr
from prover import Assignment, Densities, InputError, Prover
from prover.memory import budget
from prover.memory.plan import STAGING_CHUNKS
from tests.cases import FIXED_R, FIXED_S
from tests.chaos import ChaoticDevice
from tests.reference import write_files
from tests.reference.circuits import with_products

FIXED = FIXED_R, FIXED_S
PATIENCE = 120
"""Seconds after which a wait counts as a deadlock. It leaves time to compile."""

# Wire 3 is only in A and wire 4 only in B, so the two densities differ.
_FACTORS = [([(3, 1)], [(4, 1)])] + [([(5 + at, 1), (0, at + 2)], [(5 + at, -1), (1, 3), (2, 1)]) for at in range(35)]
FIRST_PRODUCT_WIRE = 5


class Sample:
    """A witness in every form, with its proof from the reference."""

    def __init__(self, values, convention, folder):
        self.circuit = with_products(2, values, _FACTORS)
        self.files = write_files(self.circuit, convention, folder)
        self.expected = self.files.setup.proof(*FIXED)

    def arrays(self):
        columns = self.circuit.witness, *map(self.circuit.evaluations, range(3))
        return [Fr.pack(values, montgomery=False) for values in columns]

    def witness(self):
        return self.arrays()[0]

    def densities(self):
        return Densities(*(np.array(self.circuit.density(side)) for side in range(2)))

    def evaluated(self):
        return Assignment(*self.arrays(), self.densities())

    def write_into(self, lent):
        for buffer, values in zip((lent.witness, *lent.sides.values()), self.arrays(), strict=False):
            buffer[: len(values)], buffer[len(values) :] = values, 0
        lent.densities = self.densities()
        return lent


@dataclass
class Workload:
    samples: list[Sample]

    @classmethod
    def write(cls, convention, folder):
        inputs = [7, 2**200, 0, 5], [1, 3**150, 2**254, 11]
        return cls([Sample(values, convention, folder / str(i)) for i, values in enumerate(inputs)])

    def in_turns(self, count):
        return [self.samples[i % len(self.samples)] for i in range(count)]

    def prover(self, device, **options):
        files = self.samples[0].files
        return Prover(files.key, device=device, **{"r1cs": files.r1cs, **options})

    def least(self, account, device, **options):
        """The bytes that a refusal asks for. Its usual rounding would hide a small key beside a GPU's reserve."""
        with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError) as refusal:
            patch.setattr(budget, "format_size", str)
            self.prover(device, **options, **{account: 1})
        return int(size_needed(refusal.value))

    def streaming_prover(self, device, **options):
        """It proves one witness at a time, with the fewest buffers."""
        prover = self.prover(device, gpu_memory=self.least("gpu_memory", device, **options), **options)
        assert prover.memory_plan.streamed_bytes > 0
        assert prover.memory_plan.batch == 1
        return prover

    def prover_with_buffers(self, device, count, **options):
        """Its host budget has room for exactly `count` vectors."""
        with self.prover(device, **options) as roomy:
            size = roomy._engine.budget.host.used + count * roomy.memory_plan.vector_length * 8 * Fr.limbs
        return self.prover(device, host_memory=size, **options)


def chaotic(device, seed=0):
    return device if device.is_gpu else ChaoticDevice(seed)


def size_needed(refusal):
    return re.search(r"needs at least (\S+) of", str(refusal))[1]


def prove(prover, witness):
    return prover.prove(witness, insecure_blinding=FIXED).points


def prove_each(prover, witnesses):
    results = prover.prove_each(witnesses, insecure_blinding=FIXED)
    return [result if isinstance(result, Exception) else result.points for result in results]


def expected_of(samples):
    return [sample.expected for sample in samples]


def in_background(function, *arguments):
    """A daemon, so that a deadlock fails one test and lets the run end."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def grow_pool(prover, buffers):
    """The pool allocates on demand, so its size would otherwise depend on timing."""
    prover._engine.pool.lend(buffers).release()


def accounts(prover):
    return prover._engine.budget.host.used, prover._engine.budget.gpu.used


def assert_whole(prover):
    engine = prover._engine
    assert engine.pool._lent == 0
    assert [ring.free - ring.size for ring in engine.loaded._rings] == [0] * 4
    assert prover._coordinator._slots.free == prover._coordinator._slots.size
    assert len(engine.loaded.staging._chunks) == STAGING_CHUNKS
