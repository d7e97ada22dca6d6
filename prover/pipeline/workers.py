"""Named threads that run tasks in order of submission.

`ThreadPoolExecutor` joins its threads before `atexit` runs and then refuses new tasks, which would leave the stages of
an unclosed prover waiting for each other. These are daemons, and stop when they are told to.
"""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def lane() -> str:
    """The current worker's name, for the timeline."""
    return threading.current_thread().name


class Workers:
    def __init__(self, name: str, most: int = 1) -> None:
        self._name, self._most = name, most
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._unfinished, self._lock = 0, threading.Condition()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            self._unfinished += 1
            self._tasks.put((task, future))  # at once: Ctrl-C may come while a thread starts
            if len(self._threads) < min(self._most, self._unfinished):
                name = f"{self._name} {len(self._threads) + 1}" if self._most > 1 else self._name
                self._threads.append(threading.Thread(target=self._serve, name=name, daemon=True))
                self._threads[-1].start()
        return future

    def _serve(self) -> None:
        while item := self._tasks.get():
            try:
                item[1].set_result(item[0]())
            except BaseException as error:
                item[1].set_exception(error)
            del item  # or its buffers would stay alive until the next task
            with self._lock:
                self._unfinished -= 1
                self._lock.notify_all()

    def has_this_thread(self) -> bool:
        return threading.current_thread() in self._threads

    def close(self) -> None:
        """Returns once every task submitted so far has run. If it is interrupted, call it again."""
        with self._lock:  # a join that Ctrl-C interrupts takes its thread for ended, and never waits again
            self._lock.wait_for(lambda: not self._unfinished)
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()
        self._threads = []
