"""Benchmarks of one MSM or one NTT, with the input already on the device. Each checks the very run that it times."""

import random
import typing

from field.device import Device
from field.device.base import DeviceArray, Stream
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import zero_like
from field.fields import SCALARS, ElementArray, FieldType, fields_of
from field.groups import groups_of
from field.multiples import FixedBase
from field.vectors import fill_powers
from msm.runner import Msm
from ntt.domain import root_of_unity
from ntt.transform import WHOLE_TWIST_BITS, Transform, bit_reverse
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.randomness import UNIFORM, draw_scalars
from prover.protocol.pairing import pairing_on

_REPEATS = 5
_DOT_LANES = 2**13
_CHECKED_POINTS = 3
_COSET_SHIFT = 7
_DISTRIBUTIONS = typing.get_args(typing.get_type_hints(BenchOptions)["scalars"])


@kernel_over(SCALARS, threads=64)
def partial_dots(block: int, sums: ElementArray, a: ElementArray, b: ElementArray, count: int) -> None:
    for lane in lanes(64):
        total = zero_like(sums[0])
        for i in range(64 * block + lane, count, _DOT_LANES):
            total += a[i] * b[i]
        sums[64 * block + lane] = total


def _raw_dot(stream: Stream, a: DeviceArray, b: DeviceArray) -> int:
    """The sum of a[i] * b[i] / radix."""
    sums = stream.device.empty(a.kind, _DOT_LANES)
    stream.launch_over(partial_dots[a.kind], _DOT_LANES, sums, a, b, len(a))
    return int(sum(a.kind.unpack(stream.to_host(sums), montgomery=False)) % a.kind.modulus)


def _drawn(stream: Stream, field: FieldType, count: int, seed: int, distribution: int = UNIFORM) -> DeviceArray:
    scalars = stream.device.empty(field, count)
    stream.launch_over(draw_scalars[field], count, scalars, count, seed, distribution)
    return scalars


def bench_msm(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """Points are known multiples of the generator, so the result is one too."""
    curve, stream, count = options.chosen_curve, device.stream(), 2**log_size
    group, field = groups_of(curve)[name == "msm-g2"], fields_of(curve).Fr
    logarithms, points = _drawn(stream, field, count, 1), device.empty(group.affine, count)
    base = FixedBase(stream, group, group.generator, count)
    base.multiply(stream, points, logarithms)
    scalars = _drawn(stream, field, count, 2, _DISTRIBUTIONS.index(options.scalars))
    logarithm = _raw_dot(stream, logarithms, scalars) * field.radix % curve.r
    expected = pairing_on(curve).combine([group.generator], [logarithm])
    del logarithms, base
    msm = Msm(stream, group, count)
    runs = [timed(lambda: msm(points, scalars)) for _ in range(1 + (options.repeats or _REPEATS))]
    verified = all(point == expected for _, point in runs)
    details = {"scalars": options.scalars, "window_bits": msm.plan.window_bits, "pair_rounds": msm.plan.pair_rounds}
    details["scratch_bytes"] = msm.plan.scratch_bytes
    return Measurement(name, log_size, [seconds for seconds, _ in runs[1:]], verified, device, details)


def bench_ntt(name: str, log_size: int, device: Device, options: BenchOptions) -> Measurement:
    """In place: natural order in and bit-reversed out, or on a coset the other way."""
    curve, stream, count, on_coset = options.chosen_curve, device.stream(), 2**log_size, name == "ntt-coset"
    field, root = fields_of(curve).Fr, root_of_unity(log_size, curve=curve)
    shift = _COSET_SHIFT if on_coset else 1
    coefficients, values = _drawn(stream, field, count, 3), device.empty(field, count)
    places, expected = random.Random(log_size).choices(range(count), k=_CHECKED_POINTS), []
    for place in places:
        fill_powers(stream, values, shift * pow(root, place, curve.r))
        expected.append(_raw_dot(stream, coefficients, values))
    if on_coset:
        bit_reverse(stream, coefficients, log_size)
    else:
        places = [int(f"{place:0{log_size}b}"[::-1], 2) for place in places]
    roomy = 4 * values.nbytes < device.memory()[0]
    transform = Transform(
        stream, field, log_size, root, shift, whole_twist_bits=log_size if roomy else WHOLE_TWIST_BITS
    )

    def run() -> None:
        (transform.to_natural if on_coset else transform.to_reversed)(stream, values)
        stream.synchronize()

    runs, verified = [], True
    for _ in range(1 + (options.repeats or _REPEATS)):
        stream.copy(values, coefficients)
        stream.synchronize()
        runs.append(timed(run)[0])
        verified &= expected == [field.unpack(stream.to_host(values[i : i + 1]), montgomery=False)[0] for i in places]
    return Measurement(name, log_size, runs[1:], verified, device, {"whole_twist_table": roomy})
