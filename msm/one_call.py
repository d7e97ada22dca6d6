"""The MSM of two vectors."""

import functools
import math
import operator
from collections.abc import Iterable

from field import vectors
from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.arrays.storage import upload, working_on
from field.arrays.vector import Vector, check_same_device
from field.device import get_device
from field.device.base import Device, DeviceArray
from field.device.card import Card, card_named
from field.device.kinds import U8, U32, size_of
from field.device.workspace import workspace
from field.fields import FieldType
from field.groups import Group
from field.values.point import GroupPoint
from msm.pippenger import SUMS_PER_VECTOR, Bases, Classes, Scalars, classify, enqueue_msm, finish_msm
from msm.plan import Plan, choose_plan

_SCRATCH = "MSM scratch memory"


def msm(
    points: PointVector,
    scalars: FieldVector | Iterable[int],
    window_bits: int | None = None,
    *,
    card: Card | str | None = None,
) -> GroupPoint:
    """The sum of scalars[i] * points[i].

    Zeros are skipped, and scalars 1 and -1 are summed directly. The cost model chooses the window for the others,
    unless `window_bits` does. With `card`, it plans as for that GPU and its memory.
    """
    if not isinstance(points, PointVector):
        raise TypeError(f"msm takes a G1Vector or a G2Vector first, not {type(points).__name__}")
    group, device, scalar_type = points.group, points.device, vector_over(points.group.scalars)
    if not isinstance(scalars, scalar_type):
        if isinstance(scalars, Vector) or not isinstance(scalars, Iterable):
            raise TypeError(
                f"msm takes its scalars as an {scalar_type.__name__} or as integers, not {type(scalars).__name__}"
            )
        scalars = scalar_type(scalars, device=device)
    check_same_device(points, scalars)
    if len(points) != len(scalars):
        raise ValueError(f"lengths differ: {len(points)} points and {len(scalars)} scalars")
    window_bits = None if window_bits is None else operator.index(window_bits)
    plan = plan_for(group, device, len(points), window_bits, card)
    one = _one(device, group.scalars)
    with workspace.lending(device, _SCRATCH) as empty, working_on(device, points._array, scalars._array) as stream:
        vectors.multiply(stream, plain := empty(group.scalars, len(scalars)), scalars._array, one)
        scratch = empty(U8, plan.scratch_bytes)
        bases = Bases.of(points._array)
        members = empty(U32, len(points))
        counts = empty(U32, 2 * len(bases.lengths))
        sums = empty(group.point, SUMS_PER_VECTOR)
        classify(stream, members, counts, bases.lengths, Scalars(plain))
        classes = Classes(members, stream.to_host(counts).reshape(-1, 2).tolist())
        plan = enqueue_msm(stream, sums, scratch, bases, Scalars(plain), classes, window_bits, card=plan.card)
        return group.unpack(finish_msm(plan, stream.to_host(sums)))[0]


def plan_for(
    group: Group, device: Device | str, length: int, window_bits: int | None = None, card: Card | str | None = None
) -> Plan:
    """The fastest plan for dense scalars that takes at most half of the memory which is free or already kept for it."""
    device = get_device(device)
    card = None if card is None else card_named(card)
    choose = functools.partial(choose_plan, group, device, length, window_bits=window_bits, card=card)
    # On that card, the points and both forms of the scalars would take their share.
    held = length * (size_of(group.affine) + 2 * size_of(group.scalars))
    if card and held >= card.usable_bytes:
        raise ValueError(f"{length:,} points and scalars take {held:,} bytes, but {card} has {card.usable_bytes:,}")
    fastest = choose(scratch_bytes=(card.usable_bytes - held) // 2 if card else math.inf)
    kept = [each.nbytes for each in workspace.contents() if each[:2] == (device.name, _SCRATCH)]
    if fastest.scratch_bytes <= max(kept, default=0):
        return fastest
    room = (device.memory()[0] + sum(kept)) // 2
    spare_bits = max(0, room.bit_length() - 3)  # a search takes milliseconds, so similar amounts share one
    room = room >> spare_bits << spare_bits
    if fastest.scratch_bytes <= room:
        return fastest
    return choose(scratch_bytes=room)


@functools.cache
def _one(device: Device, field: FieldType) -> DeviceArray:
    """A product by it leaves Montgomery form."""
    return upload(device, field, field.pack([1], montgomery=False))
