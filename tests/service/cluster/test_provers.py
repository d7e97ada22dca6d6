"""Real Dask clusters of CPU workers."""

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import distributed
import psutil
import pytest

from prover import InputError, Timeline, UnsatisfiedError
from prover.bench import BenchOptions, run_benchmark
from prover.cli import main
from prover.files.source import Source
from prover.formats.proofs import read_proofs
from prover.pipeline.keyring import KeyFiles
from prover.service.cluster import provers as cluster_module
from prover.service.cluster.provers import THREADS, Cluster
from prover.service.provers import Settings
from tests.cases import FIXED_R, FIXED_S
from tests.pipeline.support import PATIENCE, eventually
from tests.service.cluster.support import CPU
from tests.service.support import MIMC, MIXED, MULTIPLIER, SECRET, has_ended, numbers_proved, product_witness


def test_a_worker_without_the_key_is_left_out(lab, keys, tmp_path, caplog, monkeypatch):
    """It joins after one prover has loaded the key, and is the first to answer the other."""

    def load_as_the_other_answers(cluster, files):
        cluster.wait_for_workers(2, PATIENCE)
        for peer in cluster._link._peers.values():
            peer.has_answered = peer.name == "keyless"
        load(cluster, files)

    load = Cluster._load
    witnesses = [product_witness(tmp_path, number) for number in range(1, 25)]
    with lab.prover(keys / "multiplier.zkey") as earlier:
        with contextlib.closing(lab.start_worker("keyless", keys=tmp_path)):
            earlier._cluster.wait_for_workers(2, PATIENCE)
            monkeypatch.setattr(Cluster, "_load", load_as_the_other_answers)
            with lab.prover(keys / "multiplier.zkey") as later:
                for prover in (earlier, later):
                    assert not [result for result in prover.prove_each(witnesses) if isinstance(result, Exception)]
        assert eventually(lambda: earlier._cluster.threads == THREADS)
    assert caplog.text.count("leaving out a worker, because worker keyless has no") == 2


def test_tls_without_certificates_is_refused_at_once():
    with pytest.raises(OSError, match="no certificates"):
        Cluster("tls://127.0.0.1:0", CPU)


def test_a_result_that_dask_fails_to_fetch_is_proved_again(lab, keys, tmp_path, monkeypatch):
    result, faults = distributed.Future.result, [UnboundLocalError()]

    def fail_once(future, *arguments, **options):
        value = result(future, *arguments, **options)
        if future.key.startswith("prove-") and faults:
            raise faults.pop()
        return value

    monkeypatch.setattr(distributed.Future, "result", fail_once)
    with lab.prover(keys / "multiplier.zkey") as prover:
        assert numbers_proved(list(prover.prove_each([product_witness(tmp_path, 7)]))) == [7]
    assert not faults


def test_killing_a_worker_in_mid_batch_still_gives_every_proof_once_in_order(lab, keys, tmp_path):
    """The lab's scheduler gives a task up at its first lost worker, as another would at the fourth."""
    doomed = lab.start_worker("doomed")
    lab.watcher.wait_for_workers(2, PATIENCE)
    witnesses = [product_witness(tmp_path, number) for number in range(1, 49)]
    with contextlib.closing(doomed), lab.prover(keys / "multiplier.zkey") as prover, ThreadPoolExecutor(1) as pool:
        prover._cluster.wait_for_workers(2, PATIENCE)  # one was enough for it to start
        prover._cluster.load(prover._files).result()
        pids = {status.worker: status.pid for status in lab.watcher.statuses()}
        results = prover.prove_each(witnesses)
        proofs = [next(results) for _ in range(10)]
        with lab.faults["doomed"].on("hold"):
            rest = pool.submit(list, results)
            assert eventually((lab.faults["doomed"].folder / "held").exists)
            doomed.close()
            proofs += rest.result(PATIENCE)
            assert eventually(lambda: has_ended(pids["doomed"]))
    assert numbers_proved(proofs) == list(range(1, 49))
    assert lab.faults["doomed"].opened()[-1] in lab.faults["lasting"].opened(), "both read it from shared storage"
    assert [status.pid for status in lab.watcher.statuses()] == [pids["lasting"]]


def test_a_worker_is_sent_what_it_cannot_see(lab, keys, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "_BLOCK_BYTES", 100)
    files = product_witness(tmp_path, 7), product_witness(tmp_path, 8, error=1)
    with contextlib.ExitStack() as stack, lab.prover(keys / "multiplier.zkey", keys / "multiplier.r1cs") as prover:
        # Such a path leads to the witness in this process alone.
        private = [f"/dev/fd/{stack.enter_context(path.open('rb')).fileno()}" for path in files]
        proof, error, absent = prover.prove_each([*private, tmp_path / "absent"])
        assert numbers_proved([proof]) == [7]
        assert isinstance(error, UnsatisfiedError) and str(error).startswith(f"{private[1]} does not satisfy")
        assert isinstance(absent, InputError)
        copy = lab.faults["lasting"].opened()[-1]
        assert copy.is_relative_to(lab.folder / "lasting")
        assert (os.listdir(copy.parent), copy.parent.stat().st_mode & 0o77) == ([], 0)


def test_workers_must_hold_the_same_key(lab, tmp_path):
    content = bytearray(MULTIPLIER.key.read_bytes())
    (key := tmp_path / "multiplier.zkey").write_bytes(content)
    with lab.prover(key):
        pass
    content[-1] ^= 1
    key.write_bytes(content)
    with pytest.raises(OSError, match=r"worker lasting has another .*multiplier.zkey"):
        lab.prover(key)
    with pytest.raises(OSError, match=r"worker lasting has no .*circuit.zkey"):
        lab.prover(MIXED.key)


def test_batch_on_a_cluster(lab, keys, tmp_path, capfd):
    flags = *lab.flags, "--device", "cpu", "--insecure-blinding", f"{FIXED_R},{FIXED_S}"
    assert main(["batch", "absent.zkey", "absent.wtns", "--out", str(tmp_path), "--cluster", lab.address]) == 2
    assert "run code as you" in capfd.readouterr().err
    outputs = "--out", tmp_path, "--concat", tmp_path / "all.bin", "--timeline", tmp_path / "trace.json"
    assert main(["batch", *map(str, (keys / "bare.params", MIMC.assignment, MIMC.assignment, *flags, *outputs))]) == 0
    assert read_proofs(tmp_path / "all.bin") == read_proofs(MIMC.proof_fixed) * 2
    assert "kernel" in {span.kind for span in Timeline.load(tmp_path / "trace.json").spans}
    assert "2 of 2 on 1 worker with cpu" in capfd.readouterr().err


def test_a_daemon_on_a_cluster(cluster_daemon, tmp_path):
    daemon = cluster_daemon
    job = daemon.client.submit("multiplier", [product_witness(tmp_path, number) for number in range(1, 10)])
    assert numbers_proved(daemon.client.wait(job, PATIENCE)) == list(range(1, 10))
    assert daemon.client.job(job)["workers"] == ["lasting"] * 9
    assert daemon.client.timeline(job).spans
    assert daemon.places()["multiplier"] == "device"
    daemon.client.evict("multiplier")
    assert "multiplier" not in daemon.places()
    assert "Traceback" not in daemon.output


def test_a_local_cluster_gives_each_worker_its_own_gpu_and_a_share_of_the_host(keys, tmp_path, monkeypatch, capfd):
    local, seen, earlier = Cluster.local, {}, set(psutil.Process().net_connections())

    def on_cpus(gpus, settings, computes_witnesses):
        assert settings.device == "cuda"
        made = local(gpus, Settings("cpu", settings.host_memory), computes_witnesses)
        close = made.close

        def look_and_close():
            for status in made.statuses():
                seen[status.pid] = (
                    psutil.Process(status.pid).environ()["CUDA_VISIBLE_DEVICES"],
                    status.memory.host_limit,
                )
            listeners = [line for line in psutil.Process().net_connections() if line.status == psutil.CONN_LISTEN]
            close()
            assert set(listeners) <= earlier

        made.close = look_and_close
        return made

    monkeypatch.setattr(cluster_module, "visible_gpus", lambda: ["3", "5"])
    monkeypatch.setattr(Cluster, "local", on_cpus)
    witnesses = [product_witness(tmp_path, number) for number in range(1, 13)]
    arguments = keys / "multiplier.zkey", *witnesses, "--out", tmp_path, "--device", "all", "--host-memory", "2GiB"
    assert main(["batch", *map(str, arguments)]) == 0
    assert str(12 * SECRET) in (tmp_path / "12.public.json").read_text()
    assert "12 of 12 on 2 workers" in capfd.readouterr().err
    assert sorted(seen.values()) == [("3", 2**30), ("5", 2**30)]
    assert all(map(has_ended, seen))


def test_a_local_cluster_gives_a_calculator_every_core(monkeypatch):
    monkeypatch.setattr(cluster_module, "core_count", lambda: 16)
    monkeypatch.setattr(Cluster, "_prove", lambda *_: None)
    with contextlib.closing(Cluster.local([None, None], CPU, True)) as cluster:
        cluster.wait_for_workers(2, PATIENCE)
        source = Source.at(MULTIPLIER.key)
        for files, room in ((KeyFiles("plain", source), 0), (KeyFiles("circom", source, calculator=source), 16)):
            cluster.prove(files, None).result()
            counts = 2 * THREADS + room - 1, 2 * THREADS + room
            assert [cluster.has_room(files.name, {files.name: count}) for count in counts] == [True, False]


def test_device_all_uses_the_gpus_or_says_that_there_is_none(device, keys, tmp_path, capfd, monkeypatch):
    if not device.is_gpu:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = main(["batch", str(keys / "mixed.zkey"), str(MIXED.witness), "--out", str(tmp_path), "--device", "all"])
    expected = (0, "1 of 1 on 1 worker with cuda:0") if device.is_gpu else (2, "--device all needs a GPU")
    assert code == expected[0] and expected[1] in capfd.readouterr().err


def test_the_benchmark_compares_three_ways(keys, monkeypatch):
    monkeypatch.setattr("prover.bench.serving._ROUNDS", 2)
    measurement = run_benchmark("serving", 6, BenchOptions(device="cpu", repeats=1, start="witness"))
    details = measurement.details
    assert measurement.verified and details["http_upload_gb_per_second"] > 0 < details["http_cpu_seconds_a_job"]
    assert details["daemon_ratio"] == details["prove_many_seconds"] / measurement.seconds
    assert details["cluster_ratio"] == details["prove_many_seconds"] / details["cluster_seconds"]


@pytest.mark.parametrize(("chosen", "used"), [("MIG-a,MIG-b,MIG-c", 3), ("0,7,8", 1)])
def test_device_all_keeps_every_mig_slice_though_the_driver_counts_one(chosen, used, monkeypatch):
    monkeypatch.setattr(cluster_module, "_COUNT_GPUS", "print(1)")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert cluster_module.visible_gpus() == chosen.split(",")[:used]
