"""The pipeline's threads, and what happens if one of their steps fails where no job can take the blame."""

import functools
from collections.abc import Callable

from field.workers import Workers


class ThreadPools:
    """Added in the order in which a job passes them. A task may wait for one in a later pool, so pools stay apart."""

    def __init__(self, on_fault: Callable[[BaseException], None]) -> None:
        self._pools: list[Workers] = []
        self._on_fault = on_fault

    def add(self, name: str, most: int = 1) -> Workers:
        self._pools.append(workers := Workers(name, most))
        return workers

    def post(self, workers: Workers, step: Callable[..., None], *arguments: object) -> None:
        """A step hands the errors of a job's work to that job. Any other error goes to `on_fault`."""
        workers.post(functools.partial(self._run, step, arguments))

    def _run(self, step: Callable[..., None], arguments: tuple[object, ...]) -> None:
        try:
            step(*arguments)
        except BaseException as error:
            self._on_fault(error)

    def has_this_thread(self) -> bool:
        return any(workers.has_this_thread() for workers in self._pools)

    def close(self) -> None:
        """Returns once every task has run."""
        for workers in self._pools:
            workers.close()
