"""Named threads that run tasks in order of submission, and ways to wait for them that survive Ctrl-C.

`ThreadPoolExecutor` refuses new tasks once the main thread has ended, but other threads and exit handlers may still be
proving then. These threads are daemons, and stop when they are told to.
"""

import _thread
import contextlib
import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from field.device.order import NO_CAUSES, Causes, this_thread

T = TypeVar("T")
Item = TypeVar("Item")

FORKED = (
    "this process is a fork, and has none of its parent's threads or GPU: make a new Prover here, and for a GPU start "
    'processes with multiprocessing.get_context("spawn")'
)


class Monitor(_thread.RLock):  # type: ignore[misc]
    """A lock with a way to wait for a change.

    `threading.Condition` is entered and left in Python code, where a KeyboardInterrupt leaves its lock held for good.
    This one is entered and left in C, and is never held while waiting.
    """

    causes = NO_CAUSES
    """Those of the last change."""

    def __init__(self) -> None:
        self._sleepers: set[queue.SimpleQueue[None]] = set()

    def notify_all(self) -> None:
        self.causes = this_thread.causes
        for sleeper in self._sleepers.copy():
            sleeper.put(None)

    def wait_for(self, attempt: Callable[[], T], timeout: float | None = None) -> T:
        """Calls `attempt` under the lock, now and after each change, until it gives something true or time is up."""
        deadline, sleeper = time.monotonic() + (timeout or 0), queue.SimpleQueue[None]()
        try:
            self._sleepers.add(sleeper)
            while True:
                with self:
                    result = attempt()
                left = None if timeout is None else deadline - time.monotonic()
                if result or (left is not None and left <= 0):
                    return result
                with contextlib.suppress(queue.Empty):
                    sleeper.get(timeout=left)
                    this_thread.follow(self.causes)
        finally:
            self._sleepers.discard(sleeper)


class SafeFuture(Future[T]):
    """A `Future` that Ctrl-C cannot leave locked, which would block the thread that comes to complete it."""

    def __init__(self) -> None:
        super().__init__()
        self._condition = self._monitor = Monitor()  # type: ignore[assignment]
        self._process = os.getpid()

    def _wait(self, timeout: float | None) -> None:
        if self._process != os.getpid() and self._state != "FINISHED":  # read without the lock, which may be held
            raise RuntimeError(FORKED)
        if not (self.done() or self._monitor.wait_for(self.done, timeout)):
            raise TimeoutError
        this_thread.follow(self._monitor.causes)

    def result(self, timeout: float | None = None) -> T:
        try:
            self._wait(timeout)
            return super().result()
        finally:
            del self  # the error's traceback holds this frame, and the future holds the error

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait(timeout)
        return super().exception()


def thread_name() -> str:
    return threading.current_thread().name


class Workers:
    """One thread starts at once, so a task that is submitted always runs. Up to `most` start as they are needed."""

    def __init__(self, name: str, most: int = 1) -> None:
        self._name, self._most = name, most
        self._tasks: queue.SimpleQueue[tuple[Callable[[], object], Causes] | None] = queue.SimpleQueue()
        self._threads: set[threading.Thread] = set()
        self._unfinished, self._ended, self._stopped, self._monitor = 0, 0, False, Monitor()
        try:
            self._start_thread()
        except RuntimeError:
            raise MemoryError("a thread cannot start: raise this process's limits (ulimit -v and ulimit -u)") from None
        except BaseException:
            self.stop()
            raise

    def _start_thread(self) -> None:
        name = f"{self._name} {len(self._threads) + 1}" if self._most > 1 else self._name
        (thread := threading.Thread(target=self._serve, name=name, daemon=True)).start()
        self._threads.add(thread)

    def post(self, task: Callable[[], object]) -> None:
        """For a task that handles its own errors."""
        with self._monitor:
            if self._stopped:
                raise RuntimeError(f"the {self._name} threads have stopped")
            self._unfinished += 1
            self._tasks.put((task, this_thread.causes))
            if len(self._threads) < min(self._most, self._unfinished):
                with contextlib.suppress(RuntimeError):  # the threads that there are will do
                    self._start_thread()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = SafeFuture()
        self.post(functools.partial(_complete, [future], task))
        return future

    def _serve(self) -> None:
        self._threads.add(threading.current_thread())  # Ctrl-C may have kept its starter from doing so
        try:
            while posted := self._tasks.get():
                task, causes = posted
                this_thread.follow(causes)
                task()
                del posted, task  # or its buffers would stay alive until the next task
                with self._monitor:
                    self._unfinished -= 1
            self.stop()
        finally:
            with self._monitor:
                self._ended += 1
                self._monitor.notify_all()

    def has_this_thread(self) -> bool:
        return threading.current_thread() in self._threads

    def stop(self) -> None:
        """The threads end once every task submitted so far has run."""
        with self._monitor:
            self._stopped = True
            self._tasks.put(None)

    def close(self) -> None:
        """Stops the threads and waits for them. If it is interrupted, call it again."""
        self.stop()
        # A join that Ctrl-C interrupts takes its thread for ended, so the long wait is not a join.
        self._monitor.wait_for(lambda: self._ended >= len(self._threads))
        for thread in self._threads.copy():
            thread.join()


def _complete(holder: list[Future[Any]], task: Callable[[], Any]) -> None:
    """The future comes in a list that is emptied, so that an error's traceback does not lead back to it."""
    try:
        if holder[0].set_running_or_notify_cancel():
            holder[0].set_result(task())
    except BaseException as error:
        holder[0].set_exception(error)
    holder.clear()


def map_in_threads(task: Callable[[Item], T], items: Iterable[Item], most: int) -> list[T]:
    """The results in order. No task outlives the call, and an error or Ctrl-C skips those that have not begun."""
    workers, futures = Workers("groth16 task", most), list[Future[T]]()
    try:
        futures.extend(workers.submit(functools.partial(task, item)) for item in items)
        return list(map(SafeFuture.result, futures))  # type: ignore[arg-type]
    finally:
        while futures:  # emptied, since an error's traceback holds this frame
            futures.pop().cancel()
        workers.close()
