"""What Curio relies on."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import grpc
import psutil
import pytest

from prover import filecoin
from prover.bench import BenchOptions
from prover.bench.curio import bench_curio, request_of
from prover.filecoin.parameters import registered_proof
from prover.service.cluster.provers import THREADS
from tests.filecoin.cases import SMALL_CASES, job_of, vanilla_of
from tests.pipeline.support import PATIENCE, eventually
from tests.service.cluster.support import Lab
from tests.service.server.cuzk.support import (
    CANCELLED,
    FAILED,
    POREP,
    SHAPES,
    SNAP,
    TIMEOUT,
    WINDOW,
    WINNING,
    fabricated,
    is_proved,
    request_for,
)
from tests.service.support import FULL, GRPC_ON_LOOPBACK, Daemon, Faults


def prove(daemon, request):
    return daemon.grpc.Prove({"submit": request}, timeout=PATIENCE).result


def submit(daemon, request):
    return daemon.grpc.SubmitProof(request, timeout=PATIENCE).job_id


def result_of(daemon, job, **fields):
    return daemon.grpc.AwaitProof({"job_id": job, **fields}, timeout=PATIENCE)


def queues(daemon):
    status = daemon.grpc.GetStatus({}, timeout=PATIENCE)
    counts = {queue.proof_kind: (queue.pending, queue.in_progress) for queue in status.queues}
    return {kind: count for kind, count in counts.items() if any(count)}


def tiers(daemon):
    return {key.circuit_id: key.tier for key in daemon.grpc.GetStatus({}).loaded_srs}


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_each_kind_is_proved_with_its_timings(curio, all_keys, shape):
    result = prove(
        curio,
        request_for(shape, request_id="first") | ({"miner_id": 1000, "sector_number": 7} if shape == SNAP else {}),
    )
    assert is_proved(result, all_keys, shape)
    assert not filecoin.verify(fabricated(shape, 1)[0], result.proof, all_keys)
    parts = result.srs_load_ms, result.synthesis_ms, result.gpu_compute_ms
    assert min(*parts, result.queue_wait_ms) > 0 and sum(parts) <= result.total_ms + len(parts)
    job = curio.client.job(result.job_id)
    assert (job["key"], job["request_id"], job["proof_bytes"]) == (shape.key_name, "first", result.proof.hex())
    statement = fabricated(shape, 0)[0]
    sectors = [number for number, _ in statement.sectors or ()] or [statement.sector or 7]
    assert (job["kind"], job["miner"], job["sectors"]) == (shape.kind, 1000, sectors)
    assert job["priority"] == {"window": "high", "winning": "critical"}.get(shape.kind, "normal")


def test_a_retry_gets_the_same_job_and_other_work_under_its_id_its_own(curio, all_keys):
    with ThreadPoolExecutor(4) as pool:
        (job,) = set(pool.map(lambda _: submit(curio, request_for(WINDOW, 0, "reused")), range(4)))
    first, other = result_of(curio, job), prove(curio, request_for(WINDOW, 1, "reused"))
    assert is_proved(first, all_keys, WINDOW) and is_proved(other, all_keys, WINDOW, 1)
    assert prove(curio, request_for(WINDOW, 0, "reused")) == first
    assert prove(curio, request_for(WINDOW, 0, "reused") | {"miner_id": 7}).job_id != job
    assert len({job, *(prove(curio, request_for(WINDOW)).job_id for _ in range(2))}) == 3, "these have no id"


def test_a_caller_that_leaves_while_its_job_is_stored_finds_it_again(curio, all_keys):
    request = request_for(WINDOW, 0, "left")
    with curio.faults.on("hold sync"):
        call = curio.grpc.Prove.future({"submit": request})
        assert eventually((curio.faults.folder / "held sync").exists)
        call.cancel()
        for _ in range(3):  # by then the daemon has heard of it
            queues(curio)
    assert eventually(lambda: "left" in [job["request_id"] for job in curio.client.jobs()])
    assert is_proved(prove(curio, request), all_keys, WINDOW)


def test_a_cancelled_job_can_be_tried_again(curio, all_keys):
    with curio.faults.on("hold"):
        jobs = [submit(curio, request_for(shape, 0, "cancelled")) for shape in (SNAP, POREP)]
        waiting = curio.grpc.AwaitProof.future({"job_id": jobs[0]})
        assert [curio.grpc.CancelProof({"job_id": job}).was_running for job in jobs[::-1]] == [False, True]
        assert (waiting.result(PATIENCE).status, waiting.result().proof) == (CANCELLED, b"")
    again = prove(curio, request_for(SNAP, 0, "cancelled"))
    assert again.job_id != jobs[0] and is_proved(again, all_keys, SNAP)


def test_a_faulty_sector_fails_its_own_job_with_the_reason_and_can_be_tried_again(curio, all_keys):
    statement, (sound, other) = fabricated(WINDOW, 0)
    faulty = request_of(statement, [sound, other[:200] + bytes([other[200] ^ 1]) + other[201:]], "faulty")
    jobs = [submit(curio, request) for request in (request_for(WINDOW), faulty, request_for(WINDOW, 1))]
    before, failed, after = (result_of(curio, job) for job in jobs)
    assert is_proved(before, all_keys, WINDOW) and is_proved(after, all_keys, WINDOW, 1)
    assert (failed.status, failed.proof) == (FAILED, b"")
    assert f"sector {int.from_bytes(other[:8], 'little')}" in failed.error_message
    assert prove(curio, faulty).job_id != failed.job_id
    assert curio.grpc.GetStatus({}).total_proofs_failed >= 2


def test_fields_that_are_left_at_0(curio, all_keys):
    assert is_proved(prove(curio, request_for(SNAP) | {"sector_size": 0}), all_keys, SNAP)
    with pytest.raises(grpc.RpcError, match="no key named 'snap-32g'"):
        prove(curio, request_for(SNAP) | {"sector_size": 0, "registered_proof": 3, "vanilla_proofs": [b"x"] * 16})
    assert is_proved(prove(curio, request_for(POREP) | {"registered_proof": 0, "sector_number": 0}), all_keys, POREP)


def test_a_non_interactive_porep_fails_by_name_if_only_its_vanilla_proof_says_so(curio):
    result = prove(curio, request_of(*filecoin.fabricate(registered_proof("porep", 15))) | {"registered_proof": 0})
    assert result.status == FAILED and "takes no non-interactive PoRep" in result.error_message


def test_waits_without_end_take_no_threads(curio, all_keys):
    process = psutil.Process(curio.popen.pid)
    with curio.faults.on("hold"):
        job, threads = submit(curio, request_for(SNAP)), process.num_threads()
        waits = [curio.grpc.AwaitProof.future({"job_id": job, "timeout_ms": ms}) for ms in [0] * 300 + [2**64 - 1]]
        assert result_of(curio, job, timeout_ms=1).status == TIMEOUT
        assert queues(curio) == {"snap-update": (0, 1)}
        assert process.num_threads() < threads + 30 and not any(wait.done() for wait in waits)
        waits.pop().cancel()
    assert len({wait.result(PATIENCE).proof for wait in waits}) == 1 and is_proved(waits[0].result(), all_keys, SNAP)


def test_the_queues_add_up_while_a_key_loads_and_a_winning_post_overtakes_all(curio, all_keys):
    curio.grpc.EvictSRS({"circuit_id": "porep-2k"})
    with curio.faults.on("hold key"):
        answers = [curio.grpc.SubmitProof(request_for(POREP))]
        assert eventually((curio.faults.folder / "held key").exists)  # or the WindowPoSt could start first
        answers += [curio.grpc.SubmitProof(request_for(shape)) for shape in (*[SNAP] * 4, WINDOW)]
        assert [answer.queue_position for answer in answers] == [0, 1, 2, 3, 4, 0]
        assert queues(curio) == {"porep-c2": (0, 1), "snap-update": (4, 0), "window-post": (1, 0)}
        with pytest.raises(grpc.RpcError) as refusal:
            submit(curio, request_for(SNAP))
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert is_proved(prove(curio, request_for(WINNING) | {"priority": 1}), all_keys, WINNING)
    assert all(result_of(curio, answer.job_id).proof for answer in answers)
    assert queues(curio) == {}


def test_keys_go_by_cuzks_names(curio):
    names = {f"{kind}-{size}" for kind in ("porep", "wpost", "winning", "snap") for size in ("32g", "64g")}
    for name in names:
        with pytest.raises(grpc.RpcError, match=rf"no key named '{name}'; put v28-\S+\.params in --keys"):
            curio.grpc.PreloadSRS({"circuit_id": name})
    key = {"circuit_id": "wpost-2k"}
    curio.grpc.PreloadSRS(key)
    assert tiers(curio)["wpost-2k"] == 0 and curio.grpc.PreloadSRS(key).already_loaded
    first, second = curio.grpc.EvictSRS(key), curio.grpc.EvictSRS(key)
    assert (first.was_loaded, first.freed_bytes > 0, second.was_loaded, second.freed_bytes) == (True, True, False, 0)
    assert "wpost-2k" not in tiers(curio) and not curio.grpc.PreloadSRS(key).already_loaded
    assert 'groth16_key_place{key="wpost-2k",place="device"} 1' in curio.grpc.GetMetrics({}).prometheus_text
    (gpu,) = curio.grpc.GetStatus({}).gpus
    assert gpu.name.startswith("cpu") and 0 < gpu.vram_free_bytes <= gpu.vram_total_bytes


def test_winning_post_is_ready_unasked_after_an_idle_release_and_during_a_drain(all_keys, tmp_path):
    with closing(Daemon(all_keys, tmp_path, *GRPC_ON_LOOPBACK, "--idle-release", 0)) as daemon:
        assert eventually(lambda: tiers(daemon) == {"winning-2k": 0})
        assert is_proved(prove(daemon, request_for(WINNING)), all_keys, WINNING)
        assert eventually(lambda: daemon.client.status()["devices"][0]["state"] == "released")
        assert tiers(daemon) == {"winning-2k": 0}
        with daemon.faults.on("hold"):
            waiting = daemon.grpc.Prove.future({"submit": request_for(SNAP)})
            assert eventually(lambda: queues(daemon))
            daemon.popen.terminate()
            assert eventually(lambda: daemon.client.status()["draining"])
            assert is_proved(prove(daemon, request_for(WINNING, 1)), all_keys, WINNING, 1)
            with pytest.raises(grpc.RpcError, match="is stopping"):
                submit(daemon, request_for(WINDOW))
        assert is_proved(waiting.result(PATIENCE).result, all_keys, SNAP), "a drain answers those who wait"
        assert daemon.popen.wait(PATIENCE) == 0 and "Traceback" not in daemon.output


def test_on_a_cluster_too_a_winning_post_overtakes_a_worker_that_is_full(all_keys, tmp_path):
    with ExitStack() as stack:
        lab, limits = Lab(stack, tmp_path, all_keys), {"server.operations._RESIDENT_SECONDS": 0.5}
        flags = *GRPC_ON_LOOPBACK, *lab.flags
        daemon = stack.enter_context(closing(Daemon(all_keys, tmp_path, *flags, limits=limits)))
        assert eventually(lambda: tiers(daemon) == {"winning-2k": 0} and not daemon.client.status()["problems"])
        with lab.faults["lasting"].on("hold"):
            jobs = [submit(daemon, request_for(SNAP)) for _ in range(THREADS + 1)]
            assert eventually((lab.faults["lasting"].folder / "held").exists)
            assert is_proved(prove(daemon, request_for(WINNING)), all_keys, WINNING)
            assert queues(daemon) == {"snap-update": (1, THREADS)}
        assert all(is_proved(result_of(daemon, job), all_keys, SNAP) for job in jobs)


def test_kills_lose_no_accepted_job_and_a_retry_finds_it(keys, start_daemon, tmp_path):
    moments, numbers, accepted = random.Random(16), itertools.count(), {}
    flags = "--grpc", f"unix:{tmp_path.parent}/killed"

    def request(number):
        return request_for(WINDOW, number % 3, f"wdpost-{number}")

    def keep_submitting(daemon, has_accepted):
        with suppress(grpc.RpcError):
            for number in numbers:
                accepted[number] = submit(daemon, request(number))
                has_accepted.set()
                time.sleep(0.05)

    for kills_left in reversed(range(20 if FULL else 1)):
        daemon, has_accepted = start_daemon(*flags), threading.Event()
        with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
            pool.submit(keep_submitting, daemon, has_accepted)
            assert has_accepted.wait(PATIENCE)
            time.sleep(moments.uniform(0, 2))
            if not kills_left:  # the seeded kills may all fall between two jobs
                stack.enter_context(daemon.faults.on("hold"))
                last = next(numbers)
                accepted[last] = submit(daemon, request(last))
            daemon.popen.kill()
            daemon.popen.wait()
        daemon.close()
    daemon = start_daemon(*flags)
    assert int(daemon.expect(r"with (\d+) jobs to resume", PATIENCE)) > 0
    for number, job in accepted.items():
        result = prove(daemon, request(number))
        assert result.job_id == job and is_proved(result, keys, WINDOW, number % 3)


@pytest.mark.slow
@pytest.mark.parametrize("case", SMALL_CASES)
def test_really_sealed_sectors_are_proved_by_the_real_circuits(case, device, tmp_path):
    statement = job_of(case).statement
    filecoin.setup(statement.shape, tmp_path, device=device)
    with (
        Faults(tmp_path / "faults").on("real circuits"),
        closing(Daemon(tmp_path, tmp_path, *GRPC_ON_LOOPBACK, device=device.name)) as daemon,
    ):
        request = request_of(statement, [path.read_bytes() for path in vanilla_of(case)])
        result = daemon.grpc.Prove({"submit": request}).result
    assert result.error_message == "" and filecoin.verify(statement, result.proof, tmp_path)


@pytest.mark.slow
def test_the_benchmark_of_curios_load(device):
    measurement = bench_curio("filecoin-curio", device, BenchOptions(sector_size="2KiB"), "window")
    assert measurement.verified and measurement.log_size == 15
    assert measurement.details["winning_posts"] > 0 < measurement.details["slowest_winning_seconds"]
