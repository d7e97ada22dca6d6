"""One account each for host and device memory. Everything large that a prover holds is charged to one."""

import re
import threading
import weakref
from collections.abc import Callable
from decimal import Decimal
from typing import TypeVar

import numpy as np

from field.device import Device
from field.device.base import DeviceArray, HostArray, host_layout
from field.device.card import Card, card_named
from field.device.host import host_memory
from field.device.kinds import Kind, size_of
from field.device.workspace import workspace
from field.integers import ceil_div
from prover.errors import InputError

Plan = TypeVar("Plan")

CONTEXT_RESERVE = 2**30
"""Kept back from a GPU's budget for the CUDA context, the kernels' code and their spills."""

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as "16GiB", "16G" (the same) or "1.5 GB"."""
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *([a-z]*)", str(size).strip().lower())
    if not match or match[2] not in _UNITS or not Decimal(match[1]):
        raise InputError(f"{size!r} is not a size of memory: write one such as 16GiB or 512MiB")
    return int(Decimal(match[1]) * _UNITS[match[2]])


def chosen_card(card: Card | str | None) -> Card | None:
    try:
        return None if card is None else card_named(card)
    except ValueError as error:
        raise InputError(str(error)) from None


def format_size(size: int) -> str:
    """Rounded up, so that a size which is said to be needed is enough."""
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{ceil_div(size * 100, 1024**power) / 100:g}{('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class BudgetError(InputError):
    """An account is too small, by itself or beside what else is charged to it."""

    account, needed = "", 0


class Account:
    def __init__(self, name: str, limit: int) -> None:
        self.name, self.limit, self.used, self.peak = name, limit, 0, 0
        self._lock = threading.RLock()  # a finaliser may refund while this thread is charging

    @property
    def room(self) -> int:
        return self.limit - self.used

    def charge(self, size: int) -> None:
        with self._lock:
            if size > self.room:
                raise self.refusal(self.used + size)
            self.used += size
            self.peak = max(self.peak, self.used)

    def refund(self, size: int) -> None:
        with self._lock:
            self.used -= size

    def refusal(self, needed: int, for_assignments: int | None = None) -> BudgetError:
        aside = f" ({format_size(for_assignments)} for assignments)" if for_assignments else ""
        error = BudgetError(
            f"this key needs at least {format_size(needed)} of {self.name} memory{aside}, but the budget is "
            f"{format_size(self.limit)}: raise --{self.name.lower()}-memory, or free some"
        )
        error.account, error.needed = self.name, needed
        return error


def free_on(device: Device) -> int:
    """The most that a plan made now can have. On the CPU both accounts draw on the same memory."""
    free = device.memory()[0]
    return free + CONTEXT_RESERVE // 4 if device.is_gpu and not device.is_integrated else free * 9 // 10


class Budget:
    """Allocates memory, and refunds it when the array is dropped. A limit of None follows what is free.

    Plans are made for `card`, which is the device's own unless another is named.
    """

    def __init__(
        self, device: Device, host_limit: int | str | None, gpu_limit: int | str | None, card: Card | str | None = None
    ) -> None:
        self.device = device
        self.card = chosen_card(card) or device.card
        workspace.clear()  # what `msm` and `ntt` keep would count as taken
        free_host, free_gpu = host_memory()[0], free_on(device)
        self.host = Account("host", free_host * 9 // 10 if host_limit is None else parse_size(host_limit))
        self.gpu = Account("GPU", free_gpu if gpu_limit is None else min(free_gpu, parse_size(gpu_limit)))
        if device.is_integrated:  # One memory serves both. The GPU takes three quarters, unless a limit is given.
            if gpu_limit is None:
                self.gpu.limit = free_gpu * 3 // 4 if host_limit is None else max(0, free_gpu - self.host.limit)
            if host_limit is None:
                self.host.limit = free_gpu - self.gpu.limit
        if self.card and card:
            self.gpu.limit = min(self.gpu.limit, self.card.usable_bytes)
        self.reserve = CONTEXT_RESERVE if self.card else 0

    def fit(self, planner: Callable[[], Plan], size_of_plan: Callable[[Plan], int]) -> Plan:
        """The planner's plan for this budget. Where several keys share the device, the others make room for it."""
        return planner()

    def keep(self, owner: object, size: int) -> bool:
        """Whether to hold on to ordinary memory that a key's pinned copy needs. If so, the host is charged for it."""
        return False

    def on_device(self, kind: Kind, length: int) -> DeviceArray:
        self.gpu.charge(size := length * size_of(kind))
        try:
            array = self.device.empty(kind, length)
        except BaseException:
            self.gpu.refund(size)
            raise
        weakref.finalize(array.owner, self.gpu.refund, size).atexit = False
        return array

    def on_host(self, kind: Kind, length: int, pinned: bool = True) -> HostArray:
        self.host.charge(size := length * size_of(kind))
        try:
            array = self.device.pinned(kind, length) if pinned else np.empty(*host_layout(kind, length))
        except BaseException:
            self.host.refund(size)
            raise
        weakref.finalize(array, self.host.refund, size).atexit = False
        return array
