"""Tasks shared among threads end with the call that started them."""

import threading

import pytest

from field.workers import SafeFuture, Workers, map_in_threads
from tests.pipeline.support import PATIENCE


def test_tasks_run_together_and_their_results_keep_their_order():
    threads, together = set(threading.enumerate()), threading.Barrier(3, timeout=PATIENCE)

    def square(number):
        together.wait()
        return number**2

    assert map_in_threads(square, range(9), 3) == [number**2 for number in range(9)]
    assert set(threading.enumerate()) <= threads
    assert map_in_threads(square, [], 3) == []


def test_an_error_skips_waiting_tasks_and_waits_for_running_ones(monkeypatch):
    running, closing, ended, close = threading.Event(), threading.Event(), [], Workers.close
    result = SafeFuture.result
    monkeypatch.setattr(SafeFuture, "result", lambda future: running.wait(PATIENCE) and result(future))
    monkeypatch.setattr(Workers, "close", lambda workers: (closing.set(), close(workers)))

    def task(number):
        if number == 0:
            raise KeyError(number)
        running.set()
        closing.wait(PATIENCE)
        ended.append(number)

    with pytest.raises(KeyError):
        map_in_threads(task, range(5), 1)
    assert ended == [1]
