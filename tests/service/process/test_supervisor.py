"""The prover's process: released when idle, and replaced after a fault."""

import pytest

from prover.service import ServerError
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import (
    FULL,
    MIMC,
    MIXED,
    MULTIPLIER,
    has_ended,
    numbers_proved,
    product_witness,
    secrets_in,
    verifies,
)


def test_a_daemon_proves_and_frees_its_device_when_idle(start_daemon, device):
    daemon = start_daemon("--idle-release", 1, device=device.name)
    with daemon.faults.on("hold"):
        job = daemon.client.submit("mixed", [MIXED.witness] * 3)
        assert daemon.has_begun(job)
        before = daemon.device()
    assert before["device"] == repr(device)
    assert all(verifies(MIXED, proof) for proof in daemon.client.wait(job, 5 * PATIENCE))
    assert eventually(lambda: daemon.device()["state"] == "released")
    assert has_ended(before["pid"]) and daemon.places() == {}
    assert daemon.client.timeline(job).spans, "the timeline outlives the process"
    assert verifies(MIMC, daemon.client.prove("bare", MIMC.assignment))
    assert daemon.device()["restarts"] == 0


def test_a_job_that_keeps_poisoning_the_device_fails_alone(daemon, tmp_path):
    witnesses = [product_witness(tmp_path, number) for number in (1, 2, 3)]
    daemon.client.load("multiplier")
    before = daemon.device()
    with daemon.faults.on("poison", witnesses[1]):
        with daemon.faults.on("hold"):
            jobs = [daemon.client.submit("multiplier", witness) for witness in witnesses]
        with pytest.raises(ServerError, match=r"brought the prover down 3 times: .* illegal memory access"):
            daemon.client.wait(jobs[1], PATIENCE)
        assert [numbers_proved(daemon.client.wait(job, PATIENCE)) for job in jobs[::2]] == [[1], [3]]
    assert has_ended(before["pid"])
    assert daemon.device()["restarts"] == before["restarts"] + 3


@pytest.mark.parametrize("fault", ["poison once", "crash", "bug"] if FULL else ["bug"])
def test_a_passing_fault_costs_no_job_and_tells_no_secret(daemon, tmp_path, fault):
    witness, restarts = product_witness(tmp_path, 4), daemon.device()["restarts"]
    with daemon.faults.on(fault, witness):
        job = daemon.client.submit("multiplier", witness)
        assert eventually(lambda: daemon.device()["restarts"] > restarts)
    assert numbers_proved(daemon.client.wait(job, PATIENCE)) == [4]
    assert secrets_in(daemon.output) == []


def test_jobs_wait_while_another_process_fills_the_device(daemon):
    def obstacle():
        return next(key["obstacle"] for key in daemon.client.status()["keys"] if key["name"] == "multiplier")

    daemon.client.evict("multiplier")
    with daemon.faults.on("full"):
        job = daemon.client.submit("multiplier", MULTIPLIER.witness)
        assert eventually(obstacle)
        assert "other processes hold too much" in obstacle()
    assert verifies(MULTIPLIER, *daemon.client.wait(job, PATIENCE))
    assert obstacle() is None


def test_auto_does_not_move_to_the_cpu_when_the_gpu_is_full(start_daemon, tmp_path):
    (tmp_path / "faults").mkdir()
    (tmp_path / "faults" / "full gpu").touch()
    daemon = start_daemon(device="auto")
    assert daemon.popen.wait(PATIENCE) == 2
    assert daemon.output == "error: cuDevicePrimaryCtxRetain: out of memory (2); or choose --device cpu\n"
