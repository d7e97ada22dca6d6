"""Ctrl-C, an error at any step, a thread that cannot start, or a fork: no prover is left stuck or holding memory."""

import contextlib
import gc
import itertools
import os
import subprocess
import sys
import threading

import pytest

from prover import BatchError, ClosedError
from tests.cases import CASE, ROOT
from tests.pipeline.support import PATIENCE, Workload, accounts, assert_whole, eventually, in_background, prove

CALLS = {
    "prove": lambda prover, witnesses: prover.prove(witnesses[0]),
    "prove_many": lambda prover, witnesses: prover.prove_many(witnesses),
}


class InjectedError(Exception):
    pass


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload.write("bellman", tmp_path_factory.mktemp("bellman"))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c_at_every_step(device, workload, call):
    """Python delivers a signal as a function starts, or as a call into C returns."""
    sample = workload.samples[0]

    def interrupted(prover, step, witnesses):
        events = itertools.count()

        def ctrl_c(frame, event, argument):
            if event in ("call", "c_return") and next(events) == step:
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            try:
                sys.setprofile(ctrl_c)
                CALLS[call](prover, witnesses)
            finally:
                sys.setprofile(None)
        return next(events) > step

    def sweep(prover):
        for step in itertools.count():
            with prover.lend() as lent:
                reached = interrupted(prover, step, [sample.write_into(lent), sample.files.witness])
            assert eventually(lambda: not prover._coordinator.jobs), step
            if not reached:
                return step

    with workload.prover(device) as prover:
        assert in_background(sweep, prover).result(2 * PATIENCE) > 30
        assert_whole(prover)
        assert prove(prover, sample.witness()) == sample.expected
    assert eventually(lambda: accounts(prover) == (0, 0))


@pytest.mark.parametrize("overlap", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_error_in_each_function_of_the_pipelines_threads(device, workload, overlap):
    """The first call of each fails, one function at a time. The prover then works on, or says that it has closed."""
    sample, tried, armed = workload.samples[0], [], threading.Lock()
    folders = tuple(str(ROOT / "prover" / folder) for folder in ("pipeline", "memory", "timeline"))
    ours = "open", "accept", "read", "upload", "enqueue", "collect", "host", "helper"

    def inject(frame, event, argument):
        code = frame.f_code
        is_new = event == "call" and code.co_filename.startswith(folders) and code not in tried
        # These two are where errors end up: one runs every step, and the other is a finaliser.
        if is_new and code.co_name not in ("_run", "take_back") and armed.acquire(blocking=False):
            tried.append(code)
            raise InjectedError

    def start_profiling(frame, event, argument):
        sys.setprofile(inject if threading.current_thread().name.startswith(ours) else None)

    while True:
        armed.acquire(blocking=False)
        threading.setprofile(start_profiling)
        try:
            prover = workload.prover(device, overlap=overlap)
        finally:
            threading.setprofile(None)
        armed.release()
        failure = in_background(prover.prove_many, [sample.files.witness, sample.evaluated()]).exception(PATIENCE)
        if armed.acquire(blocking=False):
            break
        errors = getattr(failure, "results", [failure])
        assert isinstance(failure, BatchError | ClosedError | None), errors
        with contextlib.suppress(ClosedError, InjectedError):
            assert in_background(prove, prover, sample.witness()).result(PATIENCE) == sample.expected
        in_background(prover.close).result(PATIENCE)
        del failure, errors
        if accounts(prover) != (0, 0):
            gc.collect()  # the error's traceback may be in a cycle
        assert eventually(lambda prover=prover: accounts(prover) == (0, 0)), tried[-1]
    prover.close()
    assert failure is None and len(tried) > 60


@pytest.mark.parametrize("allowed", [0, 3, 8, 14, 100])
def test_threads_that_cannot_start(device, workload, monkeypatch, allowed):
    """The prover either refuses to open, or makes do with the threads that it has."""
    sample, start, started = workload.samples[0], threading.Thread.start, itertools.count()
    workload.prover(device).close()

    def limited(thread):
        if next(started) >= allowed:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    try:
        prover = workload.prover(device)
    except MemoryError as error:
        assert "ulimit" in str(error) and allowed < 100
        return
    allowed = 0
    with prover:
        assert len(prover.prove_many([sample.files.witness] * 5)) == 5


FORKING = """
import multiprocessing, sys
from prover import Prover
key, witness, device = sys.argv[1:]
prover = Prover(key, device=device)
pending = [prover.submit(witness) for _ in range(40)]

def child():
    for use in (lambda: prover.prove(witness), prover.lend):
        try:
            use()
        except RuntimeError as error:
            print("fork" in str(error), flush=True)
    try:
        pending[-1].result()
    except RuntimeError as error:
        assert "fork" in str(error)
    prover.close()

(process := multiprocessing.get_context("fork").Process(target=child)).start()
process.join()
print(process.exitcode, len({future.result().to_bytes() for future in pending}))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_is_told_so_and_harms_nothing(device):
    case = CASE["multiplier"]
    command = [sys.executable, "-W", "ignore", "-c", FORKING, case.key, case.witness, device.name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.stdout, done.stderr) == ("True\nTrue\n0 40\n", "")
