"""Named threads that run tasks in order of submission.

`ThreadPoolExecutor` refuses new tasks once the main thread has ended, but other threads and exit handlers may still be
proving then. These are daemons, and stop when they are told to.
"""

import functools
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")
Item = TypeVar("Item")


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
                if item[1].set_running_or_notify_cancel():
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


def map_in_threads(task: Callable[[Item], T], items: Iterable[Item], most: int) -> list[T]:
    """The results in order. No task outlives the call, and an error or Ctrl-C skips those that have not begun."""
    workers, futures = Workers("groth16 task", most), list[Future[T]]()
    try:
        futures.extend(workers.submit(functools.partial(task, item)) for item in items)
        return list(map(Future.result, futures))
    finally:
        while futures:  # emptied, since an error's traceback holds this frame
            futures.pop().cancel()
        workers.close()
