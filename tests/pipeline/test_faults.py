"""A fault at any stage fails one job, and leaves the prover as it was."""

import itertools

import numpy as np
import pytest

from ntt.transform import Transform
from prover.formats import scalars
from prover.memory.transfer import Uploader
from prover.pipeline import backend, finisher
from prover.pipeline import witnesses as reading
from prover.protocol import groth16
from prover.protocol.verification.verifier import Verifier
from prover.r1cs.products import RowBlock
from prover.timeline.recorder import Trace
from tests.pipeline.support import (
    PATIENCE,
    Workload,
    accounts,
    assert_whole,
    chaotic,
    grow_pool,
    in_background,
    prove,
    prove_each,
)

STREAM = object()

# The form of witness that reaches the stage, the function that fails, and at which of its calls.
FAULTS = {
    "open": ("assignment", reading, "open_witness_file", 0),
    "open a large .wtns": ("witness", reading, "open_witness_file", 0),
    "read": ("assignment", reading.WitnessReader, "_densities", 0),
    "range check": ("witness", scalars, "in_parts", 0),
    "staging": ("assignment", np, "copyto", 1),
    **{f"upload {name}": ("assignment", Uploader, "upload", i) for i, name in enumerate(["witness", *"abc"])},
    "key upload": ("witness", STREAM, "upload", 3),
    "classify": ("assignment", backend, "classify", 1),
    **{f"MSM {i}": ("assignment", backend, "enqueue_msm", i) for i in range(5)},
    "sparse product": ("witness", RowBlock, "enqueue", 1),
    **{f"NTT {i}": ("witness", Transform, "to_reversed", i) for i in (0, 2)},
    "download counts": ("assignment", STREAM, "download", 0),
    "download sums": ("assignment", STREAM, "download", 1),
    "collect": ("witness", finisher.Sums, "wait_for", 0),
    "publish": ("witness", Trace, "publish", 0),
    "blinding": ("witness", groth16, "draw_blinding", 0),
    "assemble": ("witness", finisher, "_assemble", 0),
    "public inputs": ("witness", Verifier, "factor_of_signals", 0),
    "pair A, B": ("witness", Verifier, "factor_of_a_and_b", 0),
    "subgroups": ("witness", Verifier, "in_groups", 0),
    "verify": ("assignment", Verifier, "accepts", 0),
}


class InjectedError(Exception):
    pass


def fail_after_call(monkeypatch, owner, name, number):
    """The call does its work first, so that the device may still be using the job's buffers."""
    original, calls = getattr(owner, name), itertools.count()

    def failing(*arguments, **keywords):
        chosen, result = next(calls) == number, original(*arguments, **keywords)
        if chosen:
            raise InjectedError
        return result

    monkeypatch.setattr(owner, name, failing)


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload.write("bellman", tmp_path_factory.mktemp("bellman"))


@pytest.mark.parametrize("overlap", [True, False], ids=["overlapped", "serial"])
@pytest.mark.parametrize("stage", FAULTS)
def test_a_fault_fails_one_job(device, workload, stage, overlap, monkeypatch):
    form, owner, name, number = FAULTS[stage]
    device, samples = chaotic(device, list(FAULTS).index(stage)), workload.in_turns(3)
    if stage == "open a large .wtns":
        monkeypatch.setattr(reading, "is_small", lambda _: False)
    transfer = "staged" if stage == "staging" else "pinned"
    with workload.streaming_prover(device, overlap=overlap, transfer=transfer) as prover:
        grow_pool(prover, 4 * len(samples))
        before = accounts(prover)
        fail_after_call(monkeypatch, type(device.stream()) if owner is STREAM else owner, name, number)
        witnesses = [getattr(sample.files, form) for sample in samples]
        results = in_background(prove_each, prover, witnesses).result(PATIENCE)
        wrong = [result for result, sample in zip(results, samples, strict=True) if result != sample.expected]
        assert [type(result) for result in wrong] == [InjectedError]
        assert_whole(prover)
        assert accounts(prover) == before
        assert prove(prover, witnesses[1]) == samples[1].expected
    assert accounts(prover) == (0, 0), "the error is still alive, and must not keep memory alive too"


def test_a_fault_on_the_device_ends_every_job_of_its_batch(device, workload, monkeypatch):
    samples = workload.in_turns(12)
    with workload.prover(chaotic(device)) as prover:
        fail_after_call(monkeypatch, backend, "enqueue_msm", 2)
        results = in_background(prove_each, prover, [sample.files.witness for sample in samples]).result(PATIENCE)
        wrong = [result for result, sample in zip(results, samples, strict=True) if result != sample.expected]
        assert {type(result) for result in wrong} == {InjectedError}
        assert_whole(prover)
        assert prove(prover, samples[0].witness()) == samples[0].expected
