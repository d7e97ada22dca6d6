"""Seeded pseudo-random scalars, made where they are needed. They are for workloads, never for secrets."""

from numba import int64, uint64

from field.device.kernel import kernel_over
from field.device.language import device_function, lanes
from field.element import modulus_like, plain_one_like, raw_below, raw_element, scalar_bits
from field.fields import SCALARS, Element, ElementArray
from field.parameters import SCALAR_LIMBS

UNIFORM, EQUAL, MINUS_ONE, BITS, SMALL = range(5)


@device_function
def mix(seed: int, i: int) -> int:
    """Output i of the SplitMix64 generator, as a signed integer."""
    z = uint64(seed) + uint64(i + 1) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> uint64(27)) * uint64(0x94D049BB133111EB)
    return int64(z ^ z >> uint64(31))


@device_function
def below(bound: int, seed: int, i: int) -> int:
    return (mix(seed, i) & 2**62 - 1) % bound


@device_function
def uniform_scalar(like: Element, seed: int, i: int) -> Element:
    """Draws as many bits as r has, until they are below r."""
    top = 2**63 - 1 >> 64 * SCALAR_LIMBS - 1 - scalar_bits(like)
    while True:
        seed = mix(seed, i)
        value = raw_element(like, (mix(seed, 0), mix(seed, 1), mix(seed, 2), mix(seed, 3) & top))
        if raw_below(value, modulus_like(like)):
            return value


@kernel_over(SCALARS, 256)
def draw_scalars(block: int, scalars: ElementArray, count: int, seed: int, distribution: int) -> None:
    for lane in lanes(min(256, count - 256 * block)):
        i = 256 * block + lane
        one = plain_one_like(scalars[i])
        if distribution == MINUS_ONE:
            scalars[i] = -one
        elif distribution >= BITS:
            scalars[i] = raw_element(one, (mix(seed, i) & (1 if distribution == BITS else 0xFFFF),))
        else:
            scalars[i] = uniform_scalar(one, seed, 0 if distribution == EQUAL else i)
