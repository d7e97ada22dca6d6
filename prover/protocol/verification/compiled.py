"""The verifier's arithmetic on either curve by our own kernels, on the host.

It has the functions of `verifier.Arithmetic`. Each releases the GIL once, however many points it takes.
"""

import functools
from collections.abc import Callable, Sequence

from field.device.compiling.precompile import load_kernels
from field.device.kernel import Kernel
from field.fields import fields_of
from field.groups import Group, groups_of
from field.multiples import add_multiples, sums_of_rows
from field.pairing import ate
from field.pairing.kernels import find_lines, miller_loop, run_program
from field.parameters import Curve
from field.subgroup import flag_outsiders, is_whole_curve, outsiders_on_host
from field.values.point import GroupPoint
from msm.on_host import msm_on_host


def kernels_of(curve: Curve) -> list[Kernel]:
    """Those that verifying any proof runs."""
    fields = fields_of(curve)
    outsiders = [flag_outsiders[field] for field in (fields.Fp, fields.Fp2) if not is_whole_curve(field)]
    pairing = [family[fields.Fp2] for family in (miller_loop, run_program, find_lines)]
    return [*pairing, *outsiders, add_multiples[fields.Fp]]


@functools.cache
def prepare(curve: Curve) -> None:
    """Compiles the kernels side by side."""
    load_kernels(kernels_of(curve))


def in_subgroup(points: Sequence[GroupPoint]) -> list[bool]:
    group = _group_of(points[0])
    outsiders = set() if is_whole_curve(group.field) else set(outsiders_on_host(group, group.pack(points)))
    return [index not in outsiders for index in range(len(points))]


def combiner(points: Sequence[GroupPoint]) -> Callable[[Sequence[int]], GroupPoint]:
    group = _group_of(points[0])
    return functools.partial(msm_on_host, group, group.pack(points))


def factor(pairs: Sequence[tuple[GroupPoint, GroupPoint]], weights: Sequence[int] = ()) -> ate.MillerValue:
    g1, g2 = groups_of(pairs[0][0].curve)
    left = g1.pack(p for p, _ in pairs)
    if weights:
        left[: len(weights)] = sums_of_rows(g1, left[: len(weights), None], weights)
    return ate.miller_value(g1.curve, left, g2.pack(q for _, q in pairs))


def product(factors: Sequence[ate.MillerValue]) -> tuple[int, ...]:
    return ate.final_exponentiation(factors).coefficients


def _group_of(point: GroupPoint) -> Group:
    return groups_of(point.curve)[point.degree - 1]
