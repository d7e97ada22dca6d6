"""MSMs one at a time, with the memory that they need kept between them."""

from collections.abc import Callable

from field.device.base import DeviceArray, Stream
from field.device.card import Card
from field.device.kinds import U8, U32, Kind
from field.groups import Group
from field.integers import ceil_div
from field.values.point import GroupPoint
from msm.pippenger import SUMS_PER_VECTOR, Bases, Classes, Scalars, classify, enqueue_msm, finish_msm
from msm.plan import Plan, choose_plan


class Msm:
    """Sums `length` points of order r, each times a plain scalar below r.

    The cost model chooses the window for the `card`, unless `window_bits` does. Scratch memory is what that plan would
    like, at most half of what is free, or `scratch_bytes`. With `chunk_length`, points are taken that many at a time.
    Memory comes from `empty`, or else from the device.
    """

    def __init__(
        self,
        stream: Stream,
        group: Group,
        length: int,
        *,
        scratch_bytes: int | None = None,
        chunk_length: int | None = None,
        window_bits: int | None = None,
        pair_rounds: int | None = None,
        card: Card | None = None,
        empty: Callable[[Kind, int], DeviceArray] | None = None,
    ) -> None:
        device = stream.device
        empty = empty or device.empty
        self.plan: Plan = choose_plan(
            *(group, device, length),
            longest=min(length, chunk_length or length),
            scratch_bytes=scratch_bytes or device.memory()[0] // 2,
            window_bits=window_bits,
            pair_rounds=pair_rounds,
            card=card,
        )
        """The plan for dense scalars at first, and then that of the last run."""
        self._stream = stream
        self._chunk_length = chunk_length
        self._choices = window_bits, pair_rounds, card
        self._scratch = empty(U8, scratch_bytes or self.plan.scratch_bytes)
        self._members = empty(U32, length)
        self._counts = empty(U32, 2 * ceil_div(length, chunk_length or length or 1))
        self._sums = empty(group.point, SUMS_PER_VECTOR)

    def __call__(self, points: DeviceArray, scalars: DeviceArray) -> GroupPoint:
        stream, group = self._stream, self.plan.group
        if points.kind is not group.affine or scalars.kind is not group.scalars:
            raise TypeError(
                f"expected affine points of {group} and scalars of {group.scalars}, not {points!r} and {scalars!r}"
            )
        if not len(points) == len(scalars) == len(self._members):
            raise ValueError(f"expected {len(self._members)} points and scalars, not {len(points)} and {len(scalars)}")
        if not points.device.name == scalars.device.name == stream.device.name:
            raise ValueError(f"expected points and scalars on {stream.device.name}, not {points!r} and {scalars!r}")
        bases = Bases.of(points, self._chunk_length)
        classify(stream, self._members, self._counts, bases.lengths, Scalars(scalars))
        classes = Classes(self._members, stream.to_host(self._counts).reshape(-1, 2).tolist())
        self.plan = enqueue_msm(stream, self._sums, self._scratch, bases, Scalars(scalars), classes, *self._choices)
        return group.unpack(finish_msm(self.plan, stream.to_host(self._sums)))[0]
