"""Which of a timeline's spans a thread or a stream comes after.

Whatever orders work hands its causes on: an event, a task, a future, a slot. So a span knows what it waited for, even
through threads that record nothing, and even if that had ended long before.
"""

import itertools
import threading
from collections.abc import Mapping

Causes = Mapping[str, int]
"""The id of the last span that came before, in each lane. It is never changed in place."""
NO_CAUSES: Causes = {}

_MOST_LANES = 256
"""Lanes are named after threads, of which a program may start any number."""
_ids = itertools.count()


class Order:
    def __init__(self) -> None:
        self.causes = NO_CAUSES
        """Its own last span, and those that it has waited for since."""
        self._known: dict[str, int] = {}
        self._last_followed = NO_CAUSES

    def follow(self, causes: Causes) -> Causes:
        """What happens here from now on comes after these too. Returns all the causes."""
        if causes is not self._last_followed:
            self._last_followed = causes
            known = self._known
            if len(known) > _MOST_LANES:
                known.clear()
                self.causes = NO_CAUSES
            for lane, span in causes.items():
                if span > known.get(lane, -1):
                    known[lane] = span
                    self.causes = {**self.causes, lane: span}
        return self.causes

    def begin(self, lane: str) -> tuple[int, Causes]:
        """A new span's id, and its causes."""
        span = next(_ids)
        return span, self.resume(lane, span)

    def resume(self, lane: str, span: int) -> Causes:
        """From now on this span stands for all the causes so far, which are returned."""
        causes, self.causes = self.causes, {lane: span}
        self._known[lane] = span
        return causes


class _ThreadOrder(Order, threading.local):
    pass


this_thread = _ThreadOrder()
