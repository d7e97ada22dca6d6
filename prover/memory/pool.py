"""Host buffers that are allocated once and lent out, and the assignments that live in them."""

import dataclasses
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from field.device.base import PinningError
from field.fields import FieldType
from field.parameters import SCALAR_BYTES
from field.workers import Monitor
from prover.errors import ClosedError, InputError
from prover.formats.data import Densities, Limbs
from prover.memory.budget import Budget


class Loan:
    """Buffers that go back to the pool when their last holder lets go, or when nobody refers to them any more."""

    def __init__(self, pool: "Pool", buffers: list[Limbs]) -> None:
        self.pool, self.buffers = pool, buffers
        self._holders, self._lock = {id(None)}, threading.Lock()
        self._give_back = weakref.finalize(self, pool.take_back, buffers)
        self._give_back.atexit = False

    def hold(self, holder: object) -> None:
        with self._lock:
            if not self._holders:
                raise InputError("this assignment was released, and its buffers may hold another by now")
            self._holders.add(id(holder))

    def release(self, holder: object = None) -> None:
        """None is the borrower. Letting go twice, or without holding, does nothing."""
        with self._lock:
            self._holders.discard(id(holder))
            if not self._holders:
                self._give_back()


class Pool:
    def __init__(self, budget: Budget, field: FieldType, length: int, pinned: bool) -> None:
        self.pinned = pinned
        self._budget, self._field, self._length = budget, field, length
        self._free: list[Limbs] = []
        self._lent, self._closed = 0, False
        self._changed = Monitor()

    def lend(self, count: int, timeout: float | None = None) -> Loan:
        """Waits until `count` buffers are free or fit the budget, so that no borrower holds some while it waits."""
        host, size = self._budget.host, self._length * SCALAR_BYTES

        def attempt() -> Loan | None:
            if self._closed:
                raise ClosedError("the prover is closed")
            if len(self._free) + self._lent + host.room // size < count:
                raise host.refusal(host.used + (count - len(self._free) - self._lent) * size)
            if len(self._free) + host.room // size < count:
                return None
            try:
                while len(self._free) < count:
                    self._free.append(self._budget.on_host(self._field, self._length, self.pinned))
            except PinningError:
                if len(self._free) + self._lent < count:
                    raise
                return None  # enough of those that are lent will come back
            self._lent += count
            return Loan(self, [self._free.pop() for _ in range(count)])

        if loan := self._changed.wait_for(attempt, timeout):
            return loan
        raise TimeoutError("the host memory budget has no room for another assignment until one is released")

    def take_back(self, buffers: list[Limbs]) -> None:
        with self._changed:
            self._lent -= len(buffers)
            if not self._closed:
                self._free += buffers
            buffers.clear()
            self._changed.notify_all()

    @property
    def held_bytes(self) -> int:
        return (len(self._free) + self._lent) * self._length * SCALAR_BYTES

    def trim(self) -> None:
        """Gives the buffers that are not lent back to the budget."""
        with self._changed:
            self._free.clear()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._free.clear()
            self._changed.notify_all()


@dataclass(eq=False, repr=False)
class Assignment:
    """A witness, and optionally the rows a = A.w, b = B.w and c = C.w, with one more row for each input.

    Each is a uint64 array of shape [count, 4] holding plain values, least significant limb first. They may be any
    arrays, or those of `Prover.lend`, which upload with no copy. Leave them unchanged until their proof is done.
    """

    witness: Limbs
    a: Limbs | None = None
    b: Limbs | None = None
    c: Limbs | None = None
    densities: Densities | None = None
    """A bellman key needs them, unless the prover has the circuit."""
    name: str = "the witness"
    """What errors call it."""
    loan: Loan | None = dataclasses.field(default=None, kw_only=True)

    @property
    def sides(self) -> dict[str, Limbs]:
        return {side: rows for side, rows in zip("abc", (self.a, self.b, self.c), strict=True) if rows is not None}

    def release(self) -> None:
        """Returns lent buffers to the pool, as soon as the proofs already submitted are done with them."""
        if self.loan:
            self.loan.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<assignment of {len(self.witness)} wires{', evaluated' * bool(self.sides)}>"  # values are secret


@dataclass(eq=False, repr=False, kw_only=True)
class PackedInputs(Assignment):
    """Its `witness` has only the values from which the device computes the rest."""

    inputs: Mapping[str, Any]
