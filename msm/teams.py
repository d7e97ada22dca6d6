"""Point additions by teams of four threads, for the steps of an MSM that have too few additions to fill a GPU.

One thread takes 14 products to add two XYZZ points, and a team takes 4 each. Its members are in different warps, which
a multiprocessor runs side by side. The code holds a single product, so it also fits the instruction cache.

With U1, U2 and S1, S2 for the two x and the two y over common denominators, the members compute

    stage   member 0        member 1        member 2                member 3
    0       U1 = X1 ZZ2     U2 = X2 ZZ1     S1 = Y1 ZZZ2            S2 = Y2 ZZZ1
    1       PP = P P        UU = U1 U1      ZZ = ZZ1 ZZ2            ZZZ = ZZZ1 ZZZ2
    2       PPP = P PP      Q = U1 PP       ZZ3 = ZZ PP             RR = R R
    3       T = R (Q - X3)  V = S1 PPP                              ZZZ3 = ZZZ PPP

where P = U2 - U1, R = S2 - S1, X3 = RR - 2 Q - PPP and Y3 = T - V. Doubling is the same with P = 2 S1, R = 3 UU, and
no PPP in X3.
"""

from field.device.kinds import I64, Array
from field.device.language import barrier, device_function, lanes, shared_tile, shared_tile_like
from field.element import inline_product, is_zero
from field.fields import Element, ElementArray

TEAMS = 32
THREADS = 4 * TEAMS
RESIDENT_BLOCKS = {4: 6, 6: 6, 8: 4, 12: 4}

_NOTHING, _COPY, _ADD = range(3)
_TARGET, _SOURCE, _IS_DUE, _TASK, _DOUBLES = range(0, 5 * TEAMS, TEAMS)
# The rows of a tile, each with a value for every team. A later value takes the row of one that is no longer needed.
_U1, _U2, _S1, _S2, _PP, _UU, _ZZ, _ZZZ, _P = range(0, 9 * TEAMS, TEAMS)
_Q, _T, _X3, _V, _R, _RR, _PPP = _U1, _U1, _U2, _S1, _S2, _UU, _P

new_orders = shared_tile(I64, 5 * TEAMS)
new_tile = shared_tile_like(9 * TEAMS)


@device_function
def order(orders: Array[int], team: int, is_due: bool, target: int, source: int) -> None:
    """Tells a team to add one point to another, or to rest."""
    orders[_TARGET + team], orders[_SOURCE + team], orders[_IS_DUE + team] = target, source, is_due


@device_function
def _locate(first: ElementArray, second: ElementArray, point: int) -> tuple[ElementArray, int]:
    return (first, 4 * point) if point >= 0 else (second, 4 * ~point)


@device_function
def _coordinate(first: ElementArray, second: ElementArray, point: int, which: int) -> Element:
    array, start = _locate(first, second, point)
    return array[start + which]


@device_function
def _first_task(first: ElementArray, second: ElementArray, target: int, source: int) -> int:
    has_target, has_source = (
        not is_zero(_coordinate(first, second, target, 2)),
        not is_zero(_coordinate(first, second, source, 2)),
    )
    return has_source * (_COPY + has_target)


@device_function
def _later_factors(
    tile: Array[Element], team: int, stage: int, member: int, doubles: bool
) -> tuple[Element, Element, int]:
    """A member's two factors in stage 2 or 3, and the row of their product."""
    if stage == 2 and member == 3:
        uu = tile[_UU + team]
        tile[_R + team] = rise = uu + uu + uu if doubles else tile[_S2 + team] - tile[_S1 + team]
        return rise, rise, _RR
    if stage == 3 and member == 0:
        q = tile[_Q + team]
        x = tile[_RR + team] - q - q
        tile[_X3 + team] = x = x if doubles else x - tile[_PPP + team]
        return tile[_R + team], q - x, _T
    row = (_P if member == 0 else _U1 if member == 1 else _ZZ) if stage == 2 else _S1 if member == 1 else _ZZZ
    return tile[row + team], tile[(_PP if stage == 2 else _PPP) + team], row


@device_function
def add_ordered(first: ElementArray, second: ElementArray, orders: Array[int], tile: Array[Element]) -> None:
    """Carries out the block's orders. Arrays hold points as four elements: i is in the first, and ~i in the second.

    No team's target may be another's target or source. All lanes must call this, and it has a barrier at each end.
    """
    stage = 0
    while True:
        barrier()
        if stage == 4:
            break
        for lane in lanes(THREADS):
            member, team = lane >> 5, lane & TEAMS - 1
            target, source = orders[_TARGET + team], orders[_SOURCE + team]
            if not orders[_IS_DUE + team]:
                continue
            if stage == 0:
                own, other = (source, target) if member & 1 else (target, source)
                a, b = (
                    _coordinate(first, second, own, member >> 1),
                    _coordinate(first, second, other, 2 + (member >> 1)),
                )
                task, row = _first_task(first, second, target, source), member * TEAMS
                if member == 0:
                    orders[_TASK + team] = task
                if task != _ADD:
                    continue
            elif stage == 1 and member >= 2:
                a, b = _coordinate(first, second, target, member), _coordinate(first, second, source, member)
                row = _PP + member * TEAMS
                if is_zero(a) or is_zero(b):
                    continue
            elif orders[_TASK + team] != _ADD or (stage == 3 and member == 2):
                continue
            elif stage == 1:
                u1, s1 = tile[_U1 + team], tile[_S1 + team]
                a, row = tile[_U2 + team] - u1, _PP + member * TEAMS
                doubles = is_zero(a) and s1 == tile[_S2 + team]
                if member == 0:
                    tile[_P + team] = a = s1 + s1 if doubles else a
                    orders[_DOUBLES + team] = doubles
                elif doubles:
                    a = u1
                else:
                    continue
                b = a
            else:
                a, b, row = _later_factors(tile, team, stage, member, orders[_DOUBLES + team] != 0)
            tile[row + team] = inline_product(a, b)
        stage += 1
    for lane in lanes(THREADS):
        member, team = lane >> 5, lane & TEAMS - 1
        if orders[_IS_DUE + team] and orders[_TASK + team] != _NOTHING:
            if orders[_TASK + team] == _COPY:
                value = _coordinate(first, second, orders[_SOURCE + team], member)
            elif member == 1:
                value = tile[_T + team] - tile[_V + team]
            else:
                value = tile[(_PP + member * TEAMS if member else _X3) + team]
            array, start = _locate(first, second, orders[_TARGET + team])
            array[start + member] = value
    barrier()
