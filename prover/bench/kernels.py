"""Benchmarks of the public `msm` and `ntt`, with the input already on the device. Each checks what it times."""

import functools
import random
import typing
from typing import Any

from field.arrays import rows
from field.arrays.elements import FieldVector, vector_over
from field.arrays.storage import allocate, run
from field.device import Device
from field.device.workspace import workspace
from field.fields import FieldType, fields_of
from field.groups import groups_of
from field.parameters import SCALAR_BYTES
from msm.one_call import msm, plan_for
from ntt.cosets import Domain
from ntt.one_call import ntt
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.randomness import UNIFORM, draw_scalars
from prover.errors import InputError

_REPEATS = 5
_CHECKED_POINTS = 3
_COSET_SHIFT = 7
_DISTRIBUTIONS = typing.get_args(typing.get_type_hints(BenchOptions)["scalars"])
_NTT_OPTIONS: dict[str, dict[str, Any]] = {
    "ntt": {"bit_reversed": "output"},
    "ntt-coset": {"bit_reversed": "input", "coset": _COSET_SHIFT},
    "ntt-natural": {},
}


def _drawn(device: Device, field: FieldType, count: int, seed: int, distribution: int = UNIFORM) -> FieldVector:
    vector, plain = vector_over(field), allocate(device, field, count)
    run(draw_scalars[field], count, plain, count, seed, distribution)
    return vector._of(vector._from_plain(plain))


def bench_msm(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Points are known multiples of the generator, so the result is one too."""
    group, count = groups_of(options.chosen_curve)[name == "msm-g2"], 2**log_size
    card = options.card
    try:
        plan_for(group, device, count, card=card)
    except ValueError as error:
        raise InputError(str(error)) from None
    logarithms = _drawn(device, group.scalars, count, 1)
    scalars = _drawn(device, group.scalars, count, 2, _DISTRIBUTIONS.index(options.scalars))
    points, expected = group.generator * logarithms, group.generator * logarithms.dot(scalars)
    del logarithms
    runs = [timed(lambda: msm(points, scalars, card=card)) for _ in range(1 + (options.repeats or _REPEATS))]
    verified = all(expected == point for _, point in runs)
    plan = plan_for(group, device, count, card=card)
    details: dict[str, Any] = {"scalars": options.scalars, "window_bits": plan.window_bits}
    details |= {"pair_rounds": plan.pair_rounds, "scratch_bytes": plan.scratch_bytes}
    if plan.card and options.scalars == "uniform":
        details |= {"predicted_for": plan.card.name, "predicted_seconds": plan.cost(count)}
    workspace.clear()
    return Measurement(name, log_size, [seconds for seconds, _ in runs[1:]], verified, device, details)


def bench_ntt(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """In place with one side bit-reversed, as the peers are timed; or with the default arguments."""
    field, count, chosen = fields_of(options.chosen_curve).Fr, 2**log_size, _NTT_OPTIONS[name]
    domain = Domain(count, chosen.get("coset", 1), curve=field.curve, device=device)
    coefficients = _drawn(device, field, count, 3)
    places = random.Random(log_size).choices(range(count), k=_CHECKED_POINTS)
    expected = [coefficients.dot(coefficients.powers(domain[place], count, device=device)) for place in places]
    if chosen.get("bit_reversed") == "input":
        rows.reverse_order(coefficients._array)
    elif chosen:
        places = [int(f"{place:0{log_size}b}"[::-1], 2) for place in places]
    workspace.clear()
    values, runs, verified = coefficients.copy(), [], True
    for _ in range(1 + (options.repeats or _REPEATS)):
        values[:] = coefficients
        seconds, result = timed(functools.partial(ntt, values, out=values if chosen else None, **chosen))
        runs.append(seconds)
        verified &= result[places].tolist() == expected
        del result
    table_bytes = workspace.nbytes
    workspace.clear()
    return Measurement(
        name, log_size, runs[1:], verified, device, {"whole_twist_table": table_bytes >= SCALAR_BYTES * count}
    )
