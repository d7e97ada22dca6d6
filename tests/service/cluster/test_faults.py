"""A cluster whose members freeze, die, run out of disk, or are shared."""

import contextlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from prover.files.source import Source
from prover.service.cluster import link, provers, worker
from prover.service.cluster.identity import digest_of
from prover.service.errors import UnavailableError
from prover.service.provers import Settings
from tests.pipeline.support import PATIENCE, eventually
from tests.service.cluster.support import Lab
from tests.service.support import MULTIPLIER, frozen, numbers_proved, product_witness, short_of_disk


def test_a_frozen_worker_is_named_and_stops_no_request(lab, cluster_daemon, tmp_path):
    daemon = cluster_daemon
    daemon.client.load("multiplier")
    with frozen(lab.lasting), daemon.limited({"cluster.link._WORKER_SECONDS": 1}):
        for _ in range(40):  # more than asyncio has threads on any machine
            with contextlib.suppress(httpx.TimeoutException):
                daemon.http.get("/metrics", timeout=0.01)
        job = daemon.client.submit("multiplier", product_witness(tmp_path, 6))
        assert daemon.expect(r"worker (lasting) does not answer", PATIENCE)
        status = daemon.client.status()
        assert status["devices"] == [] and "lasting does not answer" in status["problems"][0]
        assert [key["name"] for key in status["keys"] if key["obstacle"]] == ["multiplier"]
    assert numbers_proved(daemon.client.wait(job, PATIENCE)) == [6]
    assert eventually(lambda: daemon.problems() == [])


def test_a_worker_with_a_full_disk_is_named_and_left_out(lab, keys, tmp_path):
    with lab.prover(keys / "multiplier.zkey") as prover, product_witness(tmp_path, 7).open("rb") as file:
        private = f"/dev/fd/{file.fileno()}"  # which no worker can see
        with short_of_disk(lab.lasting, 1), pytest.raises(UnavailableError, match="lasting cannot store a witness"):
            list(prover.prove_each([private]))
        assert prover._cluster._willing(prover._files.name) == []
        assert numbers_proved(list(prover.prove_each([private]))) == [7]


def test_a_client_with_other_settings_gets_its_turn(tmp_path, monkeypatch):
    def stand_in(settings, *_):
        return SimpleNamespace(serves=settings.__eq__, close=lambda: None)

    def use(settings, leave):
        key = MULTIPLIER.key, digest_of(Source.at(MULTIPLIER.key))
        with plugin.using(worker.KeyRequest("multiplier", (key, None, None), settings, {})):
            entered.append(settings.host_memory)
            leave.wait(PATIENCE)

    monkeypatch.setattr(worker, "DeviceProvers", stand_in)
    plugin, entered, leave = worker.ProverPlugin(), [], threading.Event()
    plugin.setup(SimpleNamespace(name="only", address="", local_directory=tmp_path))
    with ThreadPoolExecutor(3) as pool:
        for count, budget in enumerate(("1GiB", "2GiB", "1GiB"), 1):
            pool.submit(use, Settings(host_memory=budget), leave)
            assert eventually(lambda: len(entered) + len(plugin._queue) == count)  # noqa: B023
        leave.set()
    assert entered == ["1GiB", "2GiB", "1GiB"]


def test_a_batch_outlives_a_restarted_scheduler_and_ends_once_with_a_lost_one(keys, tmp_path, monkeypatch, caplog):
    witnesses = [product_witness(tmp_path, number) for number in range(1, 41)]
    (tmp_path / "again").mkdir()
    monkeypatch.setattr(provers, "_SCHEDULER_SECONDS", PATIENCE)
    monkeypatch.setattr(link, "_CONNECT_SECONDS", 2)
    with contextlib.ExitStack() as stack:
        lab = Lab(stack, tmp_path, keys)
        prover = stack.enter_context(lab.prover(keys / "multiplier.zkey"))
        results = prover.prove_each(witnesses)
        proofs = [next(results) for _ in range(10)]
        lab.scheduler.close()
        lab.lasting.close()
        with ThreadPoolExecutor(1) as pool:
            rest = pool.submit(list, results)
            lab = Lab(stack, tmp_path / "again", keys, port=lab.address.rpartition(":")[2])
            assert numbers_proved(proofs + rest.result(PATIENCE)) == list(range(1, 41))

        lab.scheduler.close()
        monkeypatch.setattr(provers, "_SCHEDULER_SECONDS", 0.1)
        with pytest.raises(UnavailableError, match=r"scheduler at \S+ does not answer; start it again"):
            next(prover.prove_each(witnesses))
    assert [record for record in caplog.records if record.exc_info and record.levelno >= logging.WARNING] == []


@pytest.mark.slow
def test_a_daemon_without_workers_says_so_and_loses_no_job_to_dying_ones(keys, start_daemon, tmp_path):
    with contextlib.ExitStack() as stack:
        lab = Lab(stack, tmp_path, keys)
        lab.lasting.close()
        daemon = start_daemon(*lab.flags)
        jobs = [daemon.client.submit("multiplier", product_witness(tmp_path, number)) for number in range(1, 7)]
        assert daemon.expect(r"the cluster has (no worker)", PATIENCE)
        for name in "abcde":
            with contextlib.closing(lab.start_worker(name)):
                (lab.faults[name].folder / "hold").touch()
                assert eventually((lab.faults[name].folder / "held").exists)
        lab.start_worker("healthy")
        assert [numbers_proved(daemon.client.wait(job, PATIENCE)) for job in jobs] == [[n] for n in range(1, 7)]
