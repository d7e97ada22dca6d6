"""Where the key streams or is large, proofs from inputs share one pass over its witness queries."""

import random
import threading

import pytest

from field import Fr
from field.parameters import BLS12_381
from prover import Proof, Prover, UnsatisfiedError
from prover.circuit import ConstraintSystem
from prover.formats.iden3.wtns import write_witness
from prover.memory import plan as memory_plan
from prover.memory.budget import BudgetError
from prover.pipeline import job_queue
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs import source
from tests.pipeline.support import FIXED, PATIENCE, assert_whole, chaotic, prove_each

COPIES = 500


@pytest.fixture(scope="module")
def circuit():
    system = ConstraintSystem()
    x, y, z = (system.private_input(name) for name in "xyz")
    system.enforce(x, y, z, "z is the product")
    system.enforce(1 - y, y, 0, "y is a bit")
    return system.compile().repeat(COPIES)


def inputs_for(seed, wide):
    """Bits, but for `wide` copies, which are others in each witness."""
    generator = random.Random(seed)
    x, y = ([generator.randrange(2) for _ in range(COPIES)] for _ in range(2))
    for copy in generator.sample(range(COPIES), wide):
        x[copy] = generator.choice([Fr.modulus - 1, 2, 3**150])
    return {"x": x, "y": y, "z": [p * q for p, q in zip(x, y, strict=True)]}


@pytest.fixture
def provers(device, circuit, monkeypatch):
    """One with the key resident, and one with the least memory."""
    monkeypatch.setattr(source, "_LEAST_STRUCTURED_ROWS", 1)
    key = SeededSetup(device.stream(), source.system_of(circuit), derived=True)
    with pytest.raises(BudgetError) as refusal:
        Prover(key, r1cs=circuit, device=device, gpu_memory=1)
    with (
        Prover(key, r1cs=circuit, device=device) as roomy,
        Prover(key, r1cs=circuit, device=chaotic(device), gpu_memory=refusal.value.needed) as tight,
    ):
        yield roomy, tight
        assert_whole(tight)


def prove_together(prover, witnesses, blinding=None):
    """No batch is formed until all of them wait for one."""
    all_wait = threading.Event()
    prover._coordinator._uploader.post(lambda: all_wait.wait(PATIENCE))
    futures = [prover.submit(witness, insecure_blinding=blinding) for witness in witnesses]
    prover._coordinator._queue.wait_for_earlier(PATIENCE)
    all_wait.set()
    return [future.exception() or future.result() for future in futures]


def passes_over_l(prover):
    uploaded = sum(span.nbytes for span in prover.timeline.spans if (span.name, span.kind) == ("key l", "upload"))
    return uploaded / prover.memory_plan.sizes["l"]


@pytest.mark.parametrize(("wide", "passes"), [(1, 1), (200, 3)], ids=["mostly bits", "too many wide wires"])
def test_the_proofs_are_the_same(provers, wide, passes):
    (roomy, tight), batch = provers, [inputs_for(seed, wide) for seed in range(3)]
    assert [proof.points for proof in prove_together(tight, batch, FIXED)] == prove_each(roomy, batch)
    assert passes_over_l(tight) == passes


@pytest.mark.parametrize(("count", "passes"), [(3, 0), (4, 1)])
def test_enough_proofs_share_a_pass_over_a_large_resident_key(device, circuit, monkeypatch, count, passes):
    monkeypatch.setattr(source, "_LEAST_STRUCTURED_ROWS", 1)
    monkeypatch.setattr(job_queue, "_FEWEST_FOR_A_RESIDENT_KEY", 4)  # so small a key has no room for more patterns
    for name in ("_ON_A_GPU", "_ON_THE_CPU"):
        monkeypatch.setattr(memory_plan, name, getattr(memory_plan, name)._replace(batch_points=1, two_msms=1))
    key = SeededSetup(device.stream(), source.system_of(circuit), derived=True)
    with Prover(key, r1cs=circuit, device=chaotic(device)) as prover:
        proofs = prove_together(prover, [inputs_for(seed, 1) for seed in range(count)])
        assert [type(proof) for proof in proofs] == [Proof] * count
        assert not prover.memory_plan.streamed_bytes
        assert [span.name for span in prover.timeline.spans].count("shared pass l") == passes
        assert_whole(prover)


def test_a_false_witness_fails_alone_and_other_jobs_end_a_group(provers, circuit, tmp_path):
    _, tight = provers
    good, false = inputs_for(0, 1), inputs_for(1, 0)
    false["z"][7] ^= 1
    write_witness(
        file := tmp_path / "good.wtns", circuit.witness(good), BLS12_381
    )  # an array could overtake the inputs
    results = prove_together(tight, [good, false, inputs_for(2, 1), file, good, inputs_for(3, 1)])
    assert [type(result).__name__ for result in results] == ["Proof", UnsatisfiedError.__name__, *["Proof"] * 4]
    assert passes_over_l(tight) == 3
