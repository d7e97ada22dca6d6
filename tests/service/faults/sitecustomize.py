"""Python imports this at its start. It injects the faults, and sets the limits, that files in a folder ask for."""

import gc
import importlib
import json
import os
import resource
import shutil
import signal
import sys
import threading
import time
import tracemalloc
from pathlib import Path

LARGE_BLOCK = 2**14


def wait_while(folder, what):
    while (folder / f"hold{what}").exists():
        (folder / f"held{what}").touch()
        time.sleep(0.005)


def stand_in_for_filecoin(folder):
    from prover.filecoin.job import Job
    from prover.pipeline.keyring import OpenedKey
    from prover.service import filecoin
    from tests.service import stand_ins

    def with_circuit(source, shape):
        if shape.kind != "winning":
            wait_while(folder, " key")
        return OpenedKey(source, stand_ins.circuit_with(source.shape.public_count))

    def inputs(job, partition):
        if job.shape.kind != "winning":
            wait_while(folder, "")
        return stand_ins.inputs_of(job, partition)

    filecoin.with_circuit = with_circuit
    Job.inputs = inputs


def count_players(folder):
    """Each thread that plays a witness program leaves a file, and waits for as long as that is asked."""
    from prover.circom.program.player import Player

    def held_play(*arguments):
        if (folder / "hold player").exists():
            (folder / f"player {threading.get_ident()}").touch()
            wait_while(folder, " player")
        return play(*arguments)

    play, Player.play = Player.play, held_play


def inject(folder):
    from field.device import DeviceError, cpu, selection
    from prover.pipeline.witnesses import WitnessReader

    open_witness, memory, gpu = WitnessReader.open, cpu.CpuDevice.memory, selection._gpu

    def refuse(*_):
        raise DeviceError("cuEventRecord: an illegal memory access was encountered (700)")

    def is_named(fault, path):
        return (folder / fault).exists() and (folder / fault).read_bytes() == Path(path).read_bytes()

    def faulty_open(reader, job, path):
        if (folder / "count players").exists():
            (folder / "count players").unlink()
            count_players(folder)
        if not isinstance(path, str | os.PathLike):
            return open_witness(reader, job, path)
        with (folder / "opened").open("a") as log:
            print(path, file=log)
        wait_while(folder, "")
        if is_named("poison once", path):
            (folder / "poison once").unlink()
            cpu.CpuStream.record = refuse
        if is_named("poison", path):
            cpu.CpuStream.record = refuse
        if is_named("crash", path):
            os.kill(os.getpid(), signal.SIGKILL)
        if is_named("bug", path):
            raise ValueError(int.from_bytes(Path(path).read_bytes()[-32:], "little"))
        return open_witness(reader, job, path)

    def shared_memory(device):
        free, total = memory(device)
        return 1000 if (folder / "full").exists() else free, total

    def full_gpu(index):
        if (folder / "full gpu").exists():
            raise DeviceError("cuDevicePrimaryCtxRetain: out of memory (2)")
        return gpu(index)

    WitnessReader.open, cpu.CpuDevice.memory, selection._gpu = faulty_open, shared_memory, full_gpu
    if not (folder / "real circuits").exists():
        stand_in_for_filecoin(folder)


def set_limits(*_):
    """Swaps the values in the file with the present ones, and renames it."""
    path = Path(os.environ["GROTH16_TEST_FAULTS"], "limits")
    limits = json.loads(path.read_text())
    for name, value in limits.items():
        if name == "descriptors":
            resource.setrlimit(resource.RLIMIT_NOFILE, (value, value))
        else:
            module, constant = name.rsplit(".", 1)
            constants = vars(importlib.import_module(f"prover.service.{module}"))
            limits[name], constants[constant] = constants[constant], value
    path.write_text(json.dumps(limits))
    path.rename(path.with_name("earlier limits"))


def take_census(*_):
    """The first call starts to trace allocations. The next counts the large ones that are left."""
    if not tracemalloc.is_tracing():
        tracemalloc.start()
        traces = []
    else:
        gc.collect()
        traces = tracemalloc.take_snapshot().traces
        tracemalloc.stop()
    count = sum(trace.size >= LARGE_BLOCK for trace in traces)
    Path(os.environ["GROTH16_TEST_FAULTS"], f"census {os.getpid()}").write_text(str(count))


signal.signal(signal.SIGUSR1, take_census)
if "prover.service.process.child" in sys.orig_argv:
    inject(Path(os.environ["GROTH16_TEST_FAULTS"]))
elif "serve" in sys.orig_argv:
    geteuid, disk_usage = os.geteuid, shutil.disk_usage
    no_room = Path(os.environ["GROTH16_TEST_FAULTS"], "no room")
    shutil.disk_usage = lambda path: disk_usage(path)._replace(free=0) if no_room.exists() else disk_usage(path)
    os.geteuid = lambda: geteuid() + Path(os.environ["GROTH16_TEST_FAULTS"], "another user").exists()
    fsync = os.fsync
    os.fsync = lambda descriptor: wait_while(no_room.parent, " sync") or fsync(descriptor)
    set_limits()
    signal.signal(signal.SIGUSR2, set_limits)
