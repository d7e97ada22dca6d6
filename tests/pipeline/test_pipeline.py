"""Every way through the pipeline gives the reference's proof, and the timeline tells how it went."""

import itertools
import threading
import time

import numpy as np
import pytest

from field.groups import G1
from prover import Assignment, BatchError, Densities, InputError, ProofError, Prover, Timeline, UnsatisfiedError
from prover.formats.keys import open_key
from prover.memory import plan as memory_plan
from prover.memory.transfer import Uploader
from prover.pipeline import finisher
from prover.timeline import recorder
from tests.cases import CASE
from tests.pipeline.support import (
    FIRST_PRODUCT_WIRE,
    FIXED,
    PATIENCE,
    Workload,
    assert_whole,
    chaotic,
    eventually,
    expected_of,
    in_background,
    prove,
    prove_each,
)


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    return {name: Workload.write(name, tmp_path_factory.mktemp(name)) for name in ("snarkjs", "bellman")}


@pytest.fixture(params=["snarkjs", "bellman"])
def workload(request, workloads):
    return workloads[request.param]


def strided(values):
    return np.repeat(values, 2, axis=1)[:, ::2]


def in_every_form(prover, samples):
    first, second = samples
    yield first.files.witness
    yield second.files.assignment
    yield first.witness()
    yield Assignment(*map(strided, second.arrays()))
    for sample, evaluated in ((first, True), (second, False)):
        with prover.lend(evaluated=evaluated) as lent:
            for buffer in lent.loan.buffers:
                buffer.fill(2**64 - 1)
            yield sample.write_into(lent)


@pytest.mark.parametrize("residence", ["resident", "partly streamed", "streamed"])
@pytest.mark.parametrize("overlap", [True, False], ids=["overlapped", "serial"])
@pytest.mark.parametrize("transfer", ["pageable", "register", "staged", "pinned"])
def test_every_design_gives_the_same_proofs(device, workload, transfer, overlap, residence):
    device, gpu_memory = chaotic(device, seed=len(transfer + residence) + overlap), None
    if residence != "resident":
        gpu_memory = workload.least("gpu_memory", device) + (16_000 if residence == "partly streamed" else 0)
    with workload.prover(device, transfer=transfer, overlap=overlap, gpu_memory=gpu_memory) as prover:
        plan = prover.memory_plan
        assert (plan.streamed_bytes > 0) == (residence != "resident")
        assert any(plan.resident.values()) == (residence != "streamed")
        assert prove_each(prover, in_every_form(prover, workload.samples)) == expected_of(workload.in_turns(6))
        assert_whole(prover)


def test_assignments_prove_in_two_vectors_without_the_circuit(device, workloads):
    workload = workloads["bellman"]
    samples = workload.in_turns(4)
    with workload.streaming_prover(chaotic(device), r1cs=None) as prover:
        assert prover.memory_plan.vectors == 2
        assert prove_each(prover, [sample.files.assignment for sample in samples]) == expected_of(samples)
        with prover.lend(evaluated=True) as lent:
            assert prove(prover, samples[1].write_into(lent)) == samples[1].expected
        with pytest.raises(InputError, match="a witness alone is not enough"):
            prover.prove(samples[0].witness())


def test_a_vector_longer_than_the_staging_ring(device, monkeypatch):
    monkeypatch.setattr(memory_plan, "_MOST_STAGING_CHUNK", 1)
    case = CASE["mixed"]
    with Prover(case.key, device=chaotic(device), transfer="staged") as prover:
        assert 32 * prover._engine.key.wire_count > memory_plan.STAGING_CHUNKS * prover.memory_plan.staging_bytes
        assert prover.prove(case.witness, insecure_blinding=FIXED).to_json().encode() == case.proof_fixed.read_bytes()


def test_a_lent_array_may_be_replaced_by_an_ordinary_one(device, workload):
    first, second = workload.samples
    with workload.prover(chaotic(device)) as prover, prover.lend() as lent:
        first.write_into(lent).witness = second.witness()
        assert prove(prover, lent) == second.expected


def test_fresh_blinding_gives_different_proofs(device, workload):
    with workload.prover(device) as prover:
        witness = workload.samples[0].witness()
        proofs = [prover.prove(witness), prover.prove(witness), *prover.prove_many([witness] * 16)]
    assert {proof.public for proof in proofs} == {tuple(workload.samples[0].circuit.public)}
    assert len({proof.points.a for proof in proofs}) == len({proof.points.b for proof in proofs}) == len(proofs)


def test_bad_witnesses_fail_alone(device, workload, tmp_path):
    first, second = workload.samples
    unsatisfied, unreduced = first.witness(), first.witness()
    unsatisfied[FIRST_PRODUCT_WIRE + 9, 0] ^= 1
    unreduced[-1] = 2**64 - 1
    bad = [unsatisfied, unreduced, first.witness()[:-1], tmp_path / "absent.wtns", [1, 2, 3]]
    witnesses = [each for pair in zip(bad, itertools.repeat(second.witness())) for each in pair]
    with workload.prover(chaotic(device)) as prover:
        with pytest.raises(BatchError, match="5 of 10 witnesses failed") as failure:
            prover.prove_many(witnesses, insecure_blinding=FIXED)
        assert_whole(prover)
    errors, proofs = failure.value.results[::2], failure.value.results[1::2]
    assert [proof.points for proof in proofs] == [second.expected] * 5
    assert [type(error) for error in errors] == [UnsatisfiedError, *[InputError] * 4]
    assert errors[0].constraint == 9


def test_wrong_densities_do_not_spoil_the_right_ones(device, workloads):
    sample = workloads["bellman"].samples[1]
    right = sample.densities()
    miscounted = Assignment(*sample.arrays(), Densities(np.ones_like(right.a), right.b))
    shifted = Assignment(*sample.arrays(), Densities(np.roll(right.a, 1), right.b))
    with workloads["bellman"].prover(chaotic(device), r1cs=None) as prover:
        results = prove_each(prover, [miscounted, sample.evaluated(), shifted, sample.evaluated()])
    assert [type(error) for error in results[::2]] == [InputError, ProofError]
    assert results[1::2] == [sample.expected] * 2


def test_a_released_assignment_is_refused(device, workload):
    with workload.prover(device) as prover:
        with prover.lend() as lent:
            workload.samples[0].write_into(lent)
        failure, proof = prove_each(prover, [lent, workload.samples[0].witness()])
        assert isinstance(failure, InputError) and proof == workload.samples[0].expected
        with pytest.raises(ValueError, match="was released"):
            prover.prove(lent)


@pytest.mark.parametrize("overlap", [True, False])
def test_witnesses_are_drawn_lazily(device, workloads, overlap):
    workload, drawn = workloads["snarkjs"], itertools.count()
    witnesses = (workload.samples[0].witness() for _ in zip(drawn, range(1000), strict=False))
    with workload.streaming_prover(chaotic(device), overlap=overlap) as prover:
        proofs = prover.prove_each(witnesses, insecure_blinding=FIXED)
        assert next(proofs).points == workload.samples[0].expected
        assert next(drawn) <= (memory_plan.DEVICE_BATCHES + 2 if overlap else 1)


@pytest.mark.parametrize("overlap", [True, False])
def test_threads_share_a_prover(device, workload, overlap):
    with workload.prover(chaotic(device), overlap=overlap) as prover:
        orders = [workload.samples, workload.samples[::-1], workload.samples]
        threads = [in_background(prove_each, prover, in_every_form(prover, order)) for order in orders]
        assert [thread.result(PATIENCE) for thread in threads] == [expected_of(order * 3) for order in orders]
        assert_whole(prover)


@pytest.mark.parametrize("query", ["h", "l", "a", "b_g1", "b_g2"])
def test_a_point_off_the_curve_is_named(device, workload, query, tmp_path):
    files = workload.samples[0].files
    section, data = open_key(files.key).sections[query], bytearray(files.key.read_bytes())
    index = section.count - 2  # past the first piece
    data[section.offset + index * section.point_bytes + 20] ^= 1
    (damaged := tmp_path / files.key.name).write_bytes(data)
    with pytest.raises(InputError, match=f"point {index} of section {query} is not on the curve"):
        Prover(damaged, device=chaotic(device))


def test_the_timeline_has_every_step_of_every_proof(device, workloads):
    workload = workloads["bellman"]
    first, second = workload.samples
    with workload.streaming_prover(chaotic(device), transfer="staged") as prover:
        with prover.synthesis(0):
            witnesses = [first.files.witness, second.files.assignment]
        prover.prove_many(witnesses)
    spans = prover.timeline.spans
    common = {("read", "witness"), ("stage", "witness"), ("upload", "witness"), ("download", "sums")}
    common |= {("kernel", f"MSM {query}") for query in ("h", "l", "a", "b_g2")}
    common |= {("upload", "key h"), ("kernel", "NTTs a"), ("host", "assemble"), ("host", "verify")}
    from_witness = {("synthesis", "synthesis"), ("kernel", "A.w"), ("kernel", "B.w"), ("kernel", "C.w")}
    from_assignment = {("upload", side) for side in "abc"}
    for proof, own in enumerate((from_witness, from_assignment)):
        assert {(span.kind, span.name) for span in spans if span.proof == proof} >= common | own
    uploads = [span for span in spans if span.kind == "upload" and span.proof == 1]
    assert sum(span.nbytes for span in uploads if span.name == "witness") == first.witness().nbytes
    assert sum(span.nbytes for span in uploads if span.name == "key h") == prover.memory_plan.sizes["h"]

    resolution = 1e-4 if device.is_gpu else 1e-9  # CUDA gives times between events as float32
    kernels, waits = ([span for span in spans if span.kind == kind] for kind in ("kernel", "wait"))
    pairs = [(kernel, wait) for kernel in kernels for wait in waits if kernel.lane == wait.lane]
    assert pairs or device.is_gpu
    for kernel, wait in pairs:
        assert min(kernel.end, wait.end) - max(kernel.start, wait.start) <= resolution


def test_the_timeline_keeps_only_the_latest_spans(device, workloads, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_SPANS", 30)
    monkeypatch.setattr(recorder, "SHORTEST_WAIT", 0)  # short waits take a place until they are read, and then go
    with workloads["snarkjs"].prover(device) as prover:
        for sample in workloads["snarkjs"].in_turns(4):
            prover.prove(sample.witness())
    timeline = prover.timeline
    assert len(timeline.spans) == 30
    assert timeline.dropped > 0
    assert (timeline.spans[-1].name, timeline.spans[-1].proof) == ("verify", 3)


def test_lone_proofs_replay_what_the_first_one_recorded(device, workload):
    with workload.prover(device) as prover:
        sample, replays = workload.samples[0], prover._engine.loaded.queries["h"].replays
        prove(prover, sample.witness())
        recorded = set(replays)
        assert [prove(prover, sample.witness()) for _ in range(6)] == [sample.expected] * 6
        assert recorded and set(replays) == recorded


def test_a_small_key_with_multiples_of_its_points_gives_the_same_proofs(device, workload, monkeypatch):
    monkeypatch.setattr(memory_plan, "_ON_THE_CPU", memory_plan._ON_THE_CPU._replace(multiples=8))
    samples = workload.in_turns(5)
    with workload.prover(device) as prover:
        assert prover.memory_plan.parts > 1 and "multiples" in repr(prover.memory_plan)
        assert prove(prover, samples[0].witness()) == samples[0].expected
        assert prove_each(prover, [sample.witness() for sample in samples]) == [sample.expected for sample in samples]
        assert prover._engine.budget.gpu.peak <= prover.memory_plan.device_bytes
        without_room = prover.memory_plan.device_bytes // 2 + prover._engine.budget.reserve // 2
    with workload.prover(device, gpu_memory=without_room) as prover:
        assert prover.memory_plan.parts == 1


def test_the_quotient_waits_for_the_msms_of_a_dense_witness(device, workload, monkeypatch):
    monkeypatch.setattr(memory_plan, "_MOST_SMALL", 0)
    sample = workload.samples[1]
    with workload.prover(chaotic(device, 3)) as prover:
        assert prover.memory_plan.side_scratch_bytes
        assert prove_each(prover, [sample.witness()] * 4) == [sample.expected] * 4
        spans = prover.timeline.spans
    for proof in range(4):
        own = {span.name: span for span in spans if span.proof == proof and span.kind == "kernel"}
        assert max(own[f"MSM {query}"].end for query in ("a", "b_g2", "l")) <= own["A.w"].start + 1e-5


def test_a_small_witness_in_an_unusual_form_is_still_proved(device, workloads, tmp_path):
    workload = workloads["bellman"]
    sample = workload.samples[0]
    (padded := tmp_path / "padded.wtns").write_bytes(sample.files.witness.read_bytes() + bytes(3))
    (misnamed := tmp_path / "assignment.wtns").write_bytes(sample.files.assignment.read_bytes())
    with workload.prover_with_buffers(device, 4) as prover:
        witnesses = [sample.files.witness, padded, misnamed] * 3
        assert in_background(prove_each, prover, witnesses).result(PATIENCE) == [sample.expected] * 9
        assert_whole(prover)


def test_the_collector_assembles_only_while_no_other_job_waits_for_it(device, workloads, monkeypatch):
    workload, submitted, wait_for = workloads["bellman"], threading.Event(), finisher.Sums.wait_for
    monkeypatch.setattr(finisher.Sums, "wait_for", lambda *given: submitted.wait(PATIENCE) and wait_for(*given))
    with workload.streaming_prover(device) as prover:
        futures = [prover.submit(sample.witness(), insecure_blinding=FIXED) for sample in workload.samples]
        submitted.set()
        assert [future.result(PATIENCE).points for future in futures] == expected_of(workload.samples)
        assert eventually(lambda: not prover._coordinator.jobs)
        assert prove(prover, workload.samples[0].witness()) == workload.samples[0].expected
    assembled = {span.proof for span in prover.timeline.spans if span.lane == "collect"}
    assert 0 not in assembled and 2 in assembled


def test_a_lone_proof_outside_its_subgroup_is_not_returned(device, workloads, monkeypatch):
    workload, assemble = workloads["bellman"], finisher._assemble
    unseen_by_the_pairing = type(G1.generator)((0, 2))  # of order 3

    def shifted(point, *rest):
        return [each + unseen_by_the_pairing if point.group is G1 else each for each in assemble(point, *rest)]

    monkeypatch.setattr(finisher, "_assemble", shifted)
    with workload.prover(device) as prover, pytest.raises(ProofError, match="does not verify"):
        prover.prove(workload.samples[0].witness())


def test_a_callers_span_takes_only_the_number_of_a_proof(device, workloads, tmp_path):
    with workloads["snarkjs"].prover(device) as prover:
        for wrong in ("my sort", -1, 0.5):
            with pytest.raises(InputError, match="the number of a proof"):
                prover.synthesis(wrong)
        with prover.synthesis(np.int64(3)):
            pass
    prover.timeline.save(tmp_path / "trace.json")
    assert Timeline.load(tmp_path / "trace.json").spans[-1].proof == 3


def test_c_is_uploaded_before_all_but_the_first_chunk_of_h(device, workloads, monkeypatch):
    workload, upload = workloads["bellman"], Uploader.upload

    def slow_for_c(uploader, trace, name, *arguments):
        if name == "c" and not device.is_gpu:  # time enough for h to go first, if it may
            uploader.stream._enqueue(lambda: time.sleep(0.2))
        upload(uploader, trace, name, *arguments)

    monkeypatch.setattr(Uploader, "upload", slow_for_c)
    with workload.streaming_prover(device) as prover:
        assert prove(prover, workload.samples[0].evaluated()) == workload.samples[0].expected
    uploads = [span for span in prover.timeline.spans if span.kind == "upload" and span.proof == 0]
    (c,), (_, second, *_) = ([span for span in uploads if span.name == name] for name in ("c", "key h"))
    assert c.end <= second.start + 1e-4
