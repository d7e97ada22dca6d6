"""Budgets hold, memory stays flat, and a prover lets go of everything however it ends."""

import contextlib
import gc
import os
import re
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import CancelledError

import pytest

from prover import ClosedError, ForgeableKeyWarning, InputError, ProofError, UnsatisfiedError
from prover.pipeline.witnesses import WitnessReader
from prover.protocol.key import KeyFileSource
from prover.timeline import recorder
from tests.cases import CASE, ROOT
from tests.pipeline.support import (
    PATIENCE,
    Workload,
    accounts,
    assert_whole,
    chaotic,
    eventually,
    expected_of,
    grow_pool,
    in_background,
    prove,
    prove_each,
    size_needed,
)


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload.write("bellman", tmp_path_factory.mktemp("bellman"))


@pytest.fixture
def no_cycle_collection():
    """Threads that all wait allocate nothing, so the collector never comes to their rescue."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def traced_bytes(monkeypatch):
    def measure():
        gc.collect()
        # pathlib interns the parts of paths, so Python now and then rebuilds its table of 2 MB of interned strings.
        snapshot = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/pathlib*")])
        return sum(trace.size for trace in snapshot.traces)

    monkeypatch.setattr(recorder, "MOST_SPANS", 50)
    yield measure
    tracemalloc.stop()


def has_the_gpu_to_itself(device):
    """The driver counts the memory of other test processes too."""
    return device.is_gpu and "PYTEST_XDIST_WORKER" not in os.environ


@pytest.mark.leak_check
def test_memory_is_flat_over_200_proofs(device, workload, traced_bytes, monkeypatch):
    samples = workload.in_turns(20)
    witnesses = [sample.files.witness for sample in samples]
    with workload.prover_with_buffers(device, 8) as prover:
        grow_pool(prover, 8)
        prove_each(prover, witnesses)
        tracemalloc.start()
        prove_each(prover, witnesses)
        before, traced, free = accounts(prover), traced_bytes(), device.memory()[0]
        for allocator in ("empty", "pinned"):
            monkeypatch.setattr(type(device), allocator, lambda *_: pytest.fail("a warm prover allocated"))
        for _ in range(10):
            assert prove_each(prover, witnesses) == expected_of(samples)
        assert accounts(prover) == before
        assert traced_bytes() - traced < 200 * samples[0].witness().nbytes // 2
        assert not has_the_gpu_to_itself(device) or device.memory()[0] >= free


@pytest.mark.leak_check
def test_memory_is_flat_and_threads_end_over_50_keys(device, workload, traced_bytes):
    def load_prove_and_close():
        with workload.prover(device) as prover:
            assert prove(prover, workload.samples[0].files.witness) == workload.samples[0].expected
        assert eventually(lambda: accounts(prover) == (0, 0))
        return sum(prover.memory_plan.sizes.values())

    key_bytes = load_prove_and_close()
    threads = set(threading.enumerate())
    tracemalloc.start()
    load_prove_and_close()
    traced, free = traced_bytes(), device.memory()[0]
    for _ in range(50):
        load_prove_and_close()
    assert eventually(lambda: set(threading.enumerate()) <= threads)
    assert traced_bytes() - traced < 10 * key_bytes
    if has_the_gpu_to_itself(device):
        assert device.memory()[0] >= free - 2**23  # it keeps a few blocks


@pytest.mark.parametrize("overlap", [True, False])
def test_closing_frees_memory_without_the_collector(device, workload, overlap, no_cycle_collection):
    with workload.streaming_prover(chaotic(device), overlap=overlap) as prover:
        prover.prove(workload.samples[0].files.assignment)
    assert eventually(lambda: accounts(prover) == (0, 0))


def test_a_dropped_prover_closes(device, workload):
    workload.prover(device).close()  # starts the threads that the device keeps
    threads, prover = set(threading.enumerate()), workload.prover(chaotic(device))
    budget, proofs = prover._engine.budget, prover.prove_each([workload.samples[0].files.witness] * 50)
    next(proofs)
    del prover, proofs
    assert eventually(lambda: budget.host.used == budget.gpu.used == 0)
    assert eventually(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.filterwarnings("error::prover.errors.ForgeableKeyWarning")
def test_a_key_refused_by_a_warning_filter_leaves_no_thread(device, workload, monkeypatch):
    threads = set(threading.enumerate())
    monkeypatch.setattr(KeyFileSource, "forgery_risk", lambda key: "anyone can forge proofs")
    with pytest.raises(ForgeableKeyWarning):
        workload.prover(device)
    assert not [thread for thread in set(threading.enumerate()) - threads if thread.name.startswith("stage")]


def test_an_abandoned_batch_leaves_the_prover_usable(device, workload):
    first, second = workload.samples
    with workload.streaming_prover(chaotic(device)) as prover:
        proofs = prover.prove_each([first.files.assignment] * 50)
        next(proofs)
        proofs.close()
        assert prove(prover, second.files.witness) == second.expected
        assert eventually(lambda: not prover._coordinator.jobs)
        assert_whole(prover)


def test_closing_wakes_those_who_wait_for_room(device, workload):
    with workload.prover_with_buffers(device, 1) as prover, prover.lend():
        waiting = [in_background(prover.lend), in_background(prover.prove, workload.samples[0].files.witness)]
        assert eventually(lambda: prover._coordinator.jobs)
        in_background(prover.close).result(PATIENCE)
        assert isinstance(waiting[0].exception(PATIENCE), ClosedError)
        assert isinstance(waiting[1].exception(PATIENCE), CancelledError | ClosedError)
    with pytest.raises(ClosedError):
        prover.prove(workload.samples[0].witness())


@pytest.mark.parametrize(("form", "buffers"), [("witness", 1), ("assignment", 4), ("assignment", 7)])
def test_files_wait_for_room(device, workload, form, buffers):
    samples = workload.in_turns(6)
    with workload.prover_with_buffers(chaotic(device), buffers) as prover:
        proving = in_background(prove_each, prover, [getattr(sample.files, form) for sample in samples])
        assert proving.result(PATIENCE) == expected_of(samples)


def test_a_refusal_names_enough_host_memory_for_assignments_too(device, workload):
    with pytest.raises(InputError) as refusal:
        workload.prover(device, host_memory=1)
    (size,) = re.findall(r"\((\S+) for assignments\)", str(refusal.value))
    with workload.prover(device, host_memory=size) as prover:
        assert prove(prover, workload.samples[0].files.assignment) == workload.samples[0].expected


def test_lending_waits_for_room(device, workload):
    with workload.prover_with_buffers(device, 1) as prover:
        with prover.lend():
            with pytest.raises(TimeoutError):
                prover.lend(timeout=0.01)
            waiting = in_background(prover.lend)
        assert waiting.result(PATIENCE).loan.buffers
        with pytest.raises(InputError, match="needs at least"):
            prover.lend(evaluated=True)


def lend_and_release(prover, samples):
    for sample in samples:
        with prover.lend() as lent:
            yield sample.write_into(lent)


def lend_and_drop(prover, samples):
    return (sample.write_into(prover.lend()) for sample in samples)


def lend_between_files(prover, samples):
    for i, sample in enumerate(samples):
        yield from lend_and_release(prover, [sample]) if i % 3 == 2 else [sample.files.witness]


@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize("buffers", [1, 2])
@pytest.mark.parametrize("produce", [lend_and_release, lend_and_drop, lend_between_files])
def test_a_lending_generator_never_deadlocks(device, workload, produce, buffers, overlap, no_cycle_collection):
    samples = workload.in_turns(6)
    with workload.prover_with_buffers(chaotic(device, buffers), buffers, overlap=overlap) as prover:
        assert in_background(prove_each, prover, produce(prover, samples)).result(PATIENCE) == expected_of(samples)


def test_an_error_does_not_keep_a_dropped_assignment(device, workload, no_cycle_collection):
    def spoiled(prover, wire):
        lent = workload.samples[0].write_into(prover.lend())
        lent.witness[wire, 0] ^= 1
        return lent

    with workload.prover_with_buffers(chaotic(device), 1) as prover:
        proving = in_background(prove_each, prover, (spoiled(prover, wire) for wire in (0, -1, 0)))
        assert [type(error) for error in proving.result(PATIENCE)] == [InputError, UnsatisfiedError, InputError]


@pytest.mark.parametrize("overlap", [True, False])
def test_a_lent_assignment_overtakes_a_file_that_waits_for_its_buffer(device, workload, overlap, monkeypatch):
    first, second = workload.samples
    opening, open_file = threading.Event(), WitnessReader.open
    monkeypatch.setattr(WitnessReader, "open", lambda *arguments: (opening.set(), open_file(*arguments))[1])
    with workload.prover_with_buffers(chaotic(device), 1, overlap=overlap) as prover:
        with prover.lend() as lent:
            from_file = in_background(prove, prover, first.files.witness)
            assert opening.wait(PATIENCE)
            assert in_background(prove, prover, second.write_into(lent)).result(PATIENCE) == second.expected
        assert from_file.result(PATIENCE) == first.expected


@pytest.mark.parametrize("form", ["witness", "assignment"])
@pytest.mark.parametrize("account", ["gpu_memory", "host_memory"])
def test_the_size_that_a_refusal_names_suffices(device, workload, account, form):
    sample, options = workload.samples[0], {} if form == "witness" else {"r1cs": None}
    with pytest.raises(InputError, match=f"raise --{account.replace('_', '-')}") as refusal:
        workload.prover(device, **options, **{account: "1KiB"})
    for size in (size_needed(refusal.value), workload.least(account, device, **options)):
        with workload.prover(device, **options, **{account: size}) as prover:
            assert prove(prover, getattr(sample.files, form)) == sample.expected


def test_the_least_of_both_budgets_suffices(device, workload):
    gpu_memory = workload.least("gpu_memory", device)
    host_memory = workload.least("host_memory", device, gpu_memory=gpu_memory)
    with workload.prover(device, gpu_memory=gpu_memory, host_memory=host_memory) as prover:
        assert prover.memory_plan.streamed_bytes > 0
        assert prove(prover, workload.samples[0].files.witness) == workload.samples[0].expected


# Exit handlers run last first, so this one sees what the prover's own has left.
SCRIPT = """
import atexit, itertools, os, signal, sys, threading
atexit.register(lambda: print("left", budget.host.used, budget.gpu.used))
from prover import Prover
key, witness, device = sys.argv[1:]
prover = Prover(key, device=device)
budget = prover._engine.budget
"""
ENDINGS = {
    "unclosed": "prover.prove(witness)",
    "abandoned": "proofs = prover.prove_each(itertools.repeat(witness)); next(proofs)",
    "before the first proof": "prover._coordinator.submit(witness, None)",
    "used by an exit handler": """
atexit.register(lambda: later.prove(witness))
later = Prover(key, device=device)
""",
    "opened after the main thread": """
def work():
    threading.main_thread().join()
    with Prover(key, device=device) as later:
        later.prove(witness)
threading.Thread(target=work).start()
""",
    "vectors pending": """
import time
from field import FrVector
to_limbs = FrVector.to_limbs
FrVector.to_limbs = lambda vector: time.sleep(0.1) or to_limbs(vector)
vector = FrVector([1, 6, 2, 3], device=device)
prover.prove(vector)
pending = [prover.submit(vector) for _ in range(3)]
time.sleep(0.01)
""",
    "interrupted": """
signal.signal(signal.SIGINT, signal.default_int_handler)
for number, _ in enumerate(prover.prove_each(itertools.repeat(witness))):
    if number == 0:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_python_exits_with_nothing_left(device, ending):
    case = CASE["multiplier"]
    command = [sys.executable, "-c", SCRIPT + ENDINGS[ending], case.key, case.witness, device.name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "left 0 0\n", done.stderr
    if ending == "interrupted":
        assert done.stderr.endswith("KeyboardInterrupt\n")
    else:
        assert done.returncode == 0
        assert "Traceback" not in done.stderr


def test_ctrl_c_while_a_thread_starts_leaves_no_thread(device, workload, monkeypatch):
    start = threading.Thread.start

    def interrupted(thread):
        start(thread)
        monkeypatch.undo()
        raise KeyboardInterrupt

    workload.prover(device).close()  # starts the threads that the device keeps
    threads = set(threading.enumerate())
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt):
        workload.prover(device)
    assert eventually(lambda: set(threading.enumerate()) <= threads)


def test_a_failed_proof_lets_go_of_its_buffers(device, workload, no_cycle_collection):
    def false_witness(prover):
        lent = workload.samples[0].write_into(prover.lend(timeout=PATIENCE))
        lent.witness[-1, 0] ^= 1
        return lent

    with workload.prover_with_buffers(device, 1) as prover:
        for _ in range(2):
            with contextlib.suppress(UnsatisfiedError):
                prover.prove(false_witness(prover))
                pytest.fail("a false witness was proved")


def test_an_interrupted_close_can_be_finished(device, workload, monkeypatch):
    def interrupt(thread):
        raise KeyboardInterrupt

    prover = workload.prover(device)
    prove(prover, workload.samples[0].witness())
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "join", interrupt)
        prover.close()
    prover.close()
    assert eventually(lambda: accounts(prover) == (0, 0))


def test_a_callback_may_close_the_prover(device, workload, monkeypatch):
    registered, accept = threading.Event(), WitnessReader.accept
    monkeypatch.setattr(WitnessReader, "accept", lambda *arguments: registered.wait() and accept(*arguments))
    prover = workload.prover(device)
    prover.submit(workload.samples[0].witness()).add_done_callback(lambda _: prover.close())
    registered.set()
    assert eventually(lambda: accounts(prover) == (0, 0))


def test_a_replaced_circuit_file_is_not_used_to_blame_a_witness(device, workload, tmp_path, monkeypatch):
    witness = workload.samples[0].witness()
    witness[-1, 0] ^= 1
    shutil.copy(workload.samples[0].files.r1cs, tmp_path / "circuit.r1cs")
    monkeypatch.chdir(tmp_path)
    with workload.prover(device, r1cs="circuit.r1cs") as prover:
        monkeypatch.chdir(ROOT)
        with pytest.raises(UnsatisfiedError):
            prover.prove(witness)
        shutil.copyfile(ROOT / "examples/mixed/circuit.r1cs", tmp_path / "circuit.r1cs")
        with pytest.raises(ProofError, match="may not satisfy"):
            prover.prove(witness)
