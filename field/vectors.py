"""Element-by-element arithmetic on device arrays of Fr, Fp or Fp2. The result may be one of the operands."""

from field.device.base import DeviceArray, HostArray, Stream
from field.device.cpu import run_on_host
from field.device.kernel import kernel_over
from field.device.language import lanes
from field.element import power
from field.fields import EVERY_FIELD, SCALARS, ElementArray, FieldType
from field.integers import ceil_div
from field.inversion import INVERSION_BATCH, invert_batch

_THREADS = 256
_ADD, _SUBTRACT, _MULTIPLY = range(3)


@kernel_over(EVERY_FIELD, _THREADS)
def combine(block: int, out: ElementArray, a: ElementArray, b: ElementArray, b_step: int, count: int, how: int) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        i = block * _THREADS + lane
        x, y = a[i], b[i * b_step]
        out[i] = x + y if how == _ADD else x - y if how == _SUBTRACT else x * y


def _apply(how: int, stream: Stream, out: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    if len(out) != len(a) or len(b) not in (1, len(a)):
        raise ValueError(f"lengths differ: {out!r} from {a!r} and {b!r}")
    stream.launch_over(combine[a.kind], len(a), out, a, b, len(b) != 1, len(a), how)


def add(stream: Stream, out: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    """Here and below, a `b` of one element stands for all."""
    _apply(_ADD, stream, out, a, b)


def subtract(stream: Stream, out: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    _apply(_SUBTRACT, stream, out, a, b)


def multiply(stream: Stream, out: DeviceArray, a: DeviceArray, b: DeviceArray) -> None:
    """a * b / radix: the product is plain if one operand is plain and the other in Montgomery form."""
    _apply(_MULTIPLY, stream, out, a, b)


def scaled_on_host(field: FieldType, values: HostArray, factor: int) -> HostArray:
    """Each row of limbs times the factor, in the form that it had."""
    products = values.copy()
    arguments = products, products, field.pack([factor]), 0, len(values), _MULTIPLY
    run_on_host(combine[field], ceil_div(len(values), _THREADS), *arguments)
    return products


def invert(stream: Stream, out: DeviceArray, a: DeviceArray) -> None:
    """In Montgomery form, with zeros left as they are. This one cannot work in place."""
    if len(out) != len(a) or (len(a) and out.address == a.address):
        raise ValueError(f"the inverses of {a!r} need another array of that length, not {out!r}")
    stream.launch_over(invert_batch[a.kind], ceil_div(len(a), INVERSION_BATCH), out, a, len(a))


@kernel_over(SCALARS, _THREADS)
def tabulate_powers(block: int, out: ElementArray, count: int, constants: ElementArray) -> None:
    for lane in lanes(min(_THREADS, count - block * _THREADS)):
        out[block * _THREADS + lane] = constants[1] * power(constants[0], block * _THREADS + lane)


def fill_powers(stream: Stream, out: DeviceArray, base: int, scale: int = 1) -> None:
    """out[i] = scale * base^i in a prime field, in Montgomery form. Waits for the result."""
    constants = stream.to_device(out.kind, out.kind.pack([base, scale]))
    stream.launch_over(tabulate_powers[out.kind], len(out), out, len(out), constants)
    stream.synchronize()
