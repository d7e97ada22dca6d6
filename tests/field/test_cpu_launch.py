"""How the CPU shares a kernel's blocks among its threads."""

import threading
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from field.device import cpu
from field.device.kernel import kernel
from field.device.kinds import I64Array
from tests.pipeline.support import PATIENCE


@kernel(threads=1)
def count_visits(block: int, visits: I64Array) -> None:
    visits[block] += 1


@pytest.fixture
def offered(monkeypatch):
    """The tasks that launches offer to their one helper, which the test runs when it likes."""
    tasks = []
    monkeypatch.setattr(cpu, "_helpers", lambda: (SimpleNamespace(post=tasks.append), 1))
    return tasks


def test_every_block_runs_once_among_more_threads_than_cores(monkeypatch):
    """A helper is then often suspended between claiming a block and running it."""
    count = 4 * cpu.core_count()
    helpers = cpu.Workers("crowd", count)
    monkeypatch.setattr(cpu, "_helpers", lambda: (helpers, count))
    for _ in range(40):
        visits = np.zeros(2**20, np.int64)
        cpu.run_on_host(count_visits, len(visits), visits)
        assert (visits == 1).all()


def test_a_late_helper_neither_holds_nor_touches_the_arrays(offered):
    visits = np.zeros(8, np.int64)
    cpu.run_on_host(count_visits, len(visits), visits)
    (task,) = offered
    task()
    assert visits.tolist() == [1] * 8
    alive = weakref.ref(visits)
    del visits
    assert alive() is None


def test_an_interrupted_launch_leaves_nothing_to_a_late_helper(monkeypatch, offered):
    callers = []

    def interrupted(*_):
        callers.append(threading.current_thread())
        raise KeyboardInterrupt

    monkeypatch.setattr(cpu, "load_kernel", lambda _: interrupted)
    with pytest.raises(KeyboardInterrupt):
        cpu.run_on_host(count_visits, 8, np.zeros(8, np.int64))
    helper = threading.Thread(target=offered[0])
    helper.start()
    helper.join(PATIENCE)
    assert callers == [threading.current_thread()]
