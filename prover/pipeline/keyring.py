"""Several keys under one budget. Each is on the device, in pinned memory or on disk, and the idlest leaves first."""

import contextlib
import gc
import os
import sys
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from field.device import Device, OutOfMemoryError
from field.device.base import HostArray, PinningError
from field.device.kinds import Kind, size_of
from field.parameters import SCALAR_BYTES
from prover.files.source import Source
from prover.memory.budget import Budget, BudgetError, Plan, format_size, free_on, parse_size
from prover.memory.transfer import Transfer
from prover.pipeline.engine import Engine, OpenedKey, PinnedKey
from prover.pipeline.prover import Prover
from prover.protocol.key import KeyFileSource

Place = Literal["device", "pinned", "disk"]
_PLANS = 8
"""How many plans are tried, each smaller than the last, while the device refuses memory that it says is free."""


@dataclass(frozen=True)
class KeyFiles:
    """A key's files as they were when it was looked up. One that is replaced on disk is another key."""

    name: str
    key: Source
    r1cs: Source | None = None
    calculator: Source | None = None
    derived: Source | None = None


def open_files(files: KeyFiles) -> OpenedKey:
    return OpenedKey(KeyFileSource(files.key.path), os.fspath(files.r1cs.path) if files.r1cs else None)


@dataclass(frozen=True)
class KeyState:
    name: str
    place: Place
    device_bytes: int
    streamed_bytes: int
    """What does not fit the device, and streams from pinned memory in each proof."""
    parked_bytes: int
    """The copy in pinned memory, which a key keeps after it has returned to the device."""
    set_aside: str | None = None
    """Why its derived key is not used, if that is stale, damaged or unfit."""


class _KeyProver(Prover):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._start(engine)


@dataclass(eq=False)
class _Entry:
    files: KeyFiles
    loaded: _KeyProver | None = None
    pinned: PinnedKey | None = None

    def unload(self) -> None:
        loaded, self.loaded = self.loaded, None
        if loaded:
            loaded.close()


class _KeyBudget(Budget):
    """One key's budget: the keyring's host account, and the device memory that the other keys leave."""

    def __init__(self, keyring: "Keyring", most: int) -> None:
        super().__init__(keyring.device, None, None)
        self._keyring = keyring
        self._most = most
        self.host = keyring.host

    def fit(self, planner: Callable[[], Plan], size_of_plan: Callable[[Plan], int]) -> Plan:
        """Idle keys are unloaded until this one has the plan that it would have on an empty device."""
        keyring, self.gpu.limit = self._keyring, self._most
        alone = planner()
        while keyring._device_room() < size_of_plan(alone) and keyring._unload_idlest():
            pass
        self.gpu.limit = min(self._most, keyring._device_room())
        return alone if size_of_plan(alone) <= self.gpu.limit else planner()

    def keep(self, owner: object, size: int) -> bool:
        if owner not in self._keyring._charged_circuits:
            if self.host.room < 2 * size:  # keeping it only speeds up a reload, so leave as much again free
                return False
            self.host.charge(size)
            weakref.finalize(owner, self.host.refund, size).atexit = False
            self._keyring._charged_circuits.add(owner)
        return True

    def on_host(self, kind: Kind, length: int, pinned: bool = True) -> HostArray:
        # This evicts only while a key loads, since a pool never asks for more than is free.
        self._keyring._free_host(length * size_of(kind))
        return super().on_host(kind, length, pinned)


class Keyring:
    """One thread calls `use`, `pin_buffers` and `evict`, and only while no proof of another key is in flight."""

    def __init__(
        self,
        device: Device,
        host_memory: int | str | None = None,
        gpu_memory: int | str | None = None,
        transfer: Transfer = "pinned",
        overlap: bool = True,
        open_key: Callable[[KeyFiles], OpenedKey] = open_files,
    ) -> None:
        self.device = device
        self._options = transfer, overlap
        self._open_key = open_key
        whole = Budget(device, host_memory, None)
        self.host, self._reserve = whole.host, whole.reserve
        self.device_limit = min(device.memory()[1], sys.maxsize if gpu_memory is None else parse_size(gpu_memory))
        self._entries: list[_Entry] = []
        """The least recently used first."""
        self._charged_circuits: weakref.WeakSet[object] = weakref.WeakSet()

    def use(self, files: KeyFiles) -> Prover:
        """The key's prover, until another key is used. OutOfMemoryError means that there may be room later."""
        entry = next((entry for entry in self._entries if entry.files == files), None)
        if entry is None:
            self.evict(files.name)
            entry = _Entry(files)
        self._entries = [*(other for other in self._entries if other is not entry), entry]
        try:
            prover = entry.loaded = entry.loaded or self._load(entry)
        finally:
            self._forget_absent()
        # Make room on the host for this key's witnesses. To fit a full window of them, free only the other keys'
        # unused buffers. To fit the two that overlap needs, also evict the other keys themselves.
        job_bytes, pool = _job_bytes(prover.engine), prover.engine.pool
        self._trim_pools(prover.window * job_bytes - pool.held_bytes, self._entries[:-1])
        self._free_host(2 * job_bytes - pool.held_bytes)
        if self.host.room + pool.held_bytes < job_bytes and entry.pinned:
            self.evict(files.name)  # this key's pinned copy takes the room that its witnesses need
            return self.use(files)
        return prover

    def pin_buffers(self, prover: Prover) -> None:
        """Pins the witnesses' buffers now, as far as the budget allows, rather than during the first proofs."""
        (engine,) = (each.loaded.engine for each in self._entries if each.loaded and each.loaded is prover)
        if job_bytes := _job_bytes(engine):
            jobs = min(prover.window, (self.host.room + engine.pool.held_bytes) // job_bytes)
            engine.pool.lend(jobs * engine.witnesses.job_buffers).release()

    def evict(self, name: str | None = None) -> None:
        """Frees all memory of the key, or of every key."""
        for entry in self._entries:
            if name in (None, entry.files.name):
                self._drop(entry)
        self._forget_absent()

    @property
    def device_bytes(self) -> int:
        """The context's reserve counts once."""
        used = [state.device_bytes for state in self.states() if state.place == "device"]
        return self._reserve + sum(used) if used else 0

    def states(self) -> list[KeyState]:
        """Any thread may ask."""
        return [self._state_of(entry.files.name, entry.loaded, entry.pinned) for entry in self._entries]

    def _state_of(self, name: str, loaded: _KeyProver | None, pinned: PinnedKey | None) -> KeyState:
        choice = loaded.engine.derived if loaded else pinned.derived if pinned else None
        rest = pinned.shape.nbytes if pinned else 0, choice.set_aside if choice else None
        if not loaded:
            return KeyState(name, "pinned" if pinned else "disk", 0, 0, *rest)
        used = max(0, loaded.engine.budget.gpu.used - self._reserve)
        return KeyState(name, "device", used, loaded.engine.plan.streamed_bytes, *rest)

    def _load(self, entry: _Entry) -> _KeyProver:
        most, files = self.device_limit, entry.files
        for _ in range(_PLANS):
            budget = _KeyBudget(self, most)
            try:
                return _KeyProver(Engine(entry.pinned or self._open_key(files), budget, *self._options))
            except PinningError:  # a smaller plan would stream more of the key, and so pin more
                raise
            except OutOfMemoryError:  # another process took memory after the plan was made
                planned = budget.gpu.peak - self._reserve
                most = most if self._unload_idlest() else self._reserve + max(planned, 1) * 7 // 8
            except BudgetError as refusal:
                if refusal.account == budget.gpu.name and refusal.needed <= self.device_limit:
                    raise OutOfMemoryError(
                        f"{files.name} needs {format_size(refusal.needed)} on {self.device.name}, "
                        "but other processes hold too much of its memory"
                    ) from None
                if refusal.account == budget.gpu.name or not entry.pinned:
                    raise
                entry.pinned = None
            gc.collect()  # a failed attempt's frames hold its memory
            self.device.release_dropped()
        raise OutOfMemoryError(f"{self.device.name} keeps refusing memory for {files.name}")

    def _device_room(self) -> int:
        others = sum(state.device_bytes for state in self.states())
        return min(self.device_limit - others, free_on(self.device))

    def _unload_idlest(self) -> bool:
        """Takes the least recently used key off the device, and keeps a pinned copy of it if there is room.

        Only keys that were used even less recently are evicted to make that room.
        """
        for index, entry in enumerate(self._entries[:-1]):
            if entry.loaded:
                engine = entry.loaded.engine
                if not entry.pinned or entry.pinned.shape.derived != engine.key.derived:
                    entry.pinned = None
                    self._trim_pools(engine.key.nbytes, self._entries[:-1])
                    self._drop_until(engine.key.nbytes, self._entries[:index])
                    with contextlib.suppress(OutOfMemoryError):
                        entry.pinned = engine.pinned_copy()
                entry.unload()
                return True
        return False

    def _free_host(self, size: int) -> None:
        others = self._entries[:-1]
        self._trim_pools(size, others)
        for entry in others:
            if self.host.room < size and entry.loaded and entry.pinned:
                entry.pinned = None
                self.device.release_dropped()
        self._drop_until(size, others)

    def _trim_pools(self, room: int, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            if self.host.room < room and entry.loaded:
                entry.loaded.engine.pool.trim()
                self.device.release_dropped()

    def _drop_until(self, room: int, entries: Iterable[_Entry]) -> None:
        for entry in entries:
            if self.host.room < room:
                self._drop(entry)

    def _drop(self, entry: _Entry) -> None:
        entry.pinned = None
        entry.unload()
        self.device.release_dropped()

    def _forget_absent(self) -> None:
        self._entries = [entry for entry in self._entries if entry.loaded or entry.pinned]


def _job_bytes(engine: Engine) -> int:
    return engine.witnesses.job_buffers * engine.plan.vector_length * SCALAR_BYTES
