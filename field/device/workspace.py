"""Device memory that `msm` and `ntt` keep between calls, since making it again can cost as much as using it."""

import contextlib
import functools
import operator
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

from field.device.base import Device, DeviceArray, OutOfMemoryError
from field.device.kinds import U8, Kind, size_of

Allocate = Callable[[Kind, int], DeviceArray]
Made = TypeVar("Made")

_MOST_ON_A_CPU = 2**30


class Kept(NamedTuple):
    device: str
    what: str
    nbytes: int


class Workspace:
    """Holds at most `limit` bytes on each device. What was used longest ago goes first."""

    def __init__(self) -> None:
        self._entries: OrderedDict[tuple[Device, Hashable], tuple[Any, Kept]] = OrderedDict()
        self._lock = threading.Lock()
        self._limit: int | None = None

    @property
    def limit(self) -> int | None:
        """None stands for a third of a GPU's memory, or 1 GiB on the CPU."""
        return self._limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        if nbytes is not None and (nbytes := operator.index(nbytes)) < 0:
            raise ValueError(f"the limit is a number of bytes or None, not {nbytes}")
        with self._lock:
            self._limit = nbytes
            for device in {device for device, _ in self._entries}:
                self._trim(device)

    def limit_on(self, device: Device) -> int:
        if self._limit is not None:
            return self._limit
        return _third_of(device) if device.is_gpu else _MOST_ON_A_CPU

    def contents(self) -> list[Kept]:
        with self._lock:
            return [kept for _, kept in self._entries.values()]

    @property
    def nbytes(self) -> int:
        return sum(kept.nbytes for kept in self.contents())

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()

    def __repr__(self) -> str:
        totals: Counter[str] = Counter()
        for kept in self.contents():
            totals[f"{kept.device}: {kept.what}"] += kept.nbytes
        lines = [f"  {nbytes:>15,} on {what}" for what, nbytes in totals.items()]
        return "\n".join([f"Workspace of {totals.total():,} bytes", *lines])

    def find(self, device: Device, key: Hashable) -> Any:
        """What `keep` was given, or None."""
        with self._lock:
            if entry := self._entries.get((device, key)):
                self._entries.move_to_end((device, key))
            return entry and entry[0]

    def keep(self, device: Device, key: Hashable, value: object, what: str, nbytes: int) -> None:
        with self._lock:
            if nbytes <= self.limit_on(device):
                self._entries[device, key] = value, Kept(device.name, what, nbytes)
                self._trim(device)

    def _trim(self, device: Device) -> None:
        here = [(key, kept.nbytes) for key, (_, kept) in self._entries.items() if key[0] is device]
        excess = sum(nbytes for _, nbytes in here) - self.limit_on(device)
        for key, nbytes in here:
            if excess <= 0:
                break
            del self._entries[key]
            excess -= nbytes

    def with_room(self, make: Callable[[], Made]) -> Made:
        """What is kept never makes an allocation fail: it is dropped for a second try."""
        try:
            return make()
        except OutOfMemoryError:
            if not self._entries:
                raise
        self.clear()
        return make()

    @contextlib.contextmanager
    def lending(self, device: Device, what: str) -> Iterator[Allocate]:
        """Gives a stand-in for `device.empty`, whose nth array reuses the nth of the last such block if it fits.

        The caller's work on the arrays must have finished when the block ends.
        """
        lent: list[DeviceArray] = []

        def empty(kind: Kind, length: int) -> DeviceArray:
            nbytes = length * size_of(kind)
            with self._lock:  # while it is out, another thread makes its own
                memory = self._entries.pop((device, (what, len(lent))), (None,))[0]
            if memory is None or len(memory) < nbytes:
                del memory
                memory = self.with_room(lambda: device.empty(U8, nbytes))
            lent.append(memory)
            return memory[:nbytes].view(kind)

        yield empty
        for turn, memory in enumerate(lent):
            self.keep(device, (what, turn), memory, what, len(memory))


@functools.cache
def _third_of(device: Device) -> int:
    return device.memory()[1] // 3


workspace = Workspace()
