"""A transform of one size, with its tables on the device."""

from dataclasses import dataclass

from field.device.base import DeviceArray, Stream
from field.device.kinds import size_of
from field.element import lowering
from field.fields import FieldType
from field.integers import ceil_div
from ntt.domain import check_root
from ntt.kernels import (
    LOWERED_ROOTS,
    NO_TWIST,
    TILE,
    TILE_BITS,
    WHOLE_TWIST,
    pass_to_natural,
    pass_to_reversed,
    reverse_order,
    tabulate_twist,
)

KERNELS = pass_to_natural, pass_to_reversed, reverse_order, tabulate_twist

_STRIDED_STAGES = TILE_BITS - 1
"""A pass over high bits keeps two columns in its tile, so that it reads memory 64 bytes at a time."""
WHOLE_TWIST_BITS = 20
"""By default a twist of more than 2^20 factors (32 MiB) is kept as two small tables, for one more product a value."""


@dataclass(frozen=True)
class _Pass:
    low: int
    stages: int
    fine_bits: int

    @property
    def table_length(self) -> int:
        if self.fine_bits == NO_TWIST:
            return 0
        if self.fine_bits == WHOLE_TWIST:
            return 1 << self.stages + self.low
        return (1 << self.stages + self.fine_bits) + (1 << self.stages + self.low - self.fine_bits)


def _stage_counts(log_size: int) -> list[int]:
    """The fewest passes, from the top bits down. The last, which reads whole tiles in order, takes all that it can."""
    stages = [min(log_size, TILE_BITS)]
    left = max(0, log_size - TILE_BITS)
    for later in reversed(range(ceil_div(left, _STRIDED_STAGES))):
        share = ceil_div(left, later + 1)
        if later and share < _STRIDED_STAGES:
            share += share & 1  # stages go two at a time
        stages.insert(0, share)
        left -= share
    return stages


def _plan_passes(log_size: int, whole_twist_bits: int, twist_last: bool) -> list[_Pass]:
    passes = []
    low = log_size
    for stages in _stage_counts(log_size):
        low -= stages
        if low == 0:
            passes.append(_Pass(low, stages, WHOLE_TWIST if twist_last else NO_TWIST))
        else:
            passes.append(_Pass(low, stages, WHOLE_TWIST if low + stages <= whole_twist_bits else low // 2))
    return passes


def table_bytes(field: FieldType, log_size: int, whole_twist_bits: int = WHOLE_TWIST_BITS) -> int:
    """The most device memory that a `Transform` keeps."""
    passes = _plan_passes(log_size, whole_twist_bits, twist_last=True)
    return size_of(field) * (TILE + sum(each.table_length for each in passes))


class Transform:
    """The matrix M[j][k] = root^(j k) * shift^k * scale, between a side j in natural order and a side k in bit-reversed
    order. Values may be plain or in Montgomery form, and stay as they are.

    `to_natural` evaluates coefficients k on the coset shift * root^j. With `inverse`'s constants, `to_reversed`
    interpolates them. With no shift M is symmetric, and either method is the plain NTT.
    """

    def __init__(
        self,
        stream: Stream,
        field: FieldType,
        log_size: int,
        root: int,
        shift: int = 1,
        scale: int = 1,
        whole_twist_bits: int = WHOLE_TWIST_BITS,
    ) -> None:
        r = field.modulus
        check_root(root, log_size, r)
        self.log_size = log_size
        twist_last = shift % r != 1 or (scale % r != 1 and log_size <= TILE_BITS)
        self._passes = _plan_passes(log_size, whole_twist_bits, twist_last)
        self._twists = [stream.device.empty(field, each.table_length) for each in self._passes]

        def tabulate(table: DeviceArray, column_bits: int, stages: int, *constants: int) -> None:
            packed = stream.to_device(field, field.pack(constants))
            stream.launch_over(tabulate_twist[field], 1 << column_bits + stages, table, packed, column_bits, stages)
            stream.synchronize()

        # In bit-reversed order, the roots for one size of tile begin with those for every smaller size.
        root_bits = max(1, *(each.stages for each in self._passes))
        self._roots = stream.device.empty(field, TILE)
        for table, factor in ((self._roots, 1), (self._roots[LOWERED_ROOTS:], lowering(field))):
            tabulate(table, 0, root_bits - 1, 1, pow(root, 1 << max(0, log_size - root_bits), r), factor)
        for each, twist in zip(self._passes, self._twists, strict=True):
            if each.fine_bits == WHOLE_TWIST:
                tabulate(twist, each.low, each.stages, root, shift, scale)
            elif each.fine_bits != NO_TWIST:
                tabulate(twist, each.fine_bits, each.stages, root, shift, scale)
                coarse = twist[1 << each.stages + each.fine_bits :]
                tabulate(coarse, each.low - each.fine_bits, each.stages, pow(root, 1 << each.fine_bits, r), 1, 1)
            root, shift, scale = pow(root, 1 << each.stages, r), pow(shift, 1 << each.stages, r), 1

    @classmethod
    def inverse(cls, stream: Stream, field: FieldType, log_size: int, root: int, shift: int = 1) -> "Transform":
        """Each of its two methods undoes the other method of the `Transform` with the same arguments."""
        r = field.modulus
        return cls(stream, field, log_size, pow(root, -1, r), pow(shift, -1, r), pow(2, -log_size, r))

    def to_reversed(self, stream: Stream, values: DeviceArray) -> None:
        """In place, natural order in and bit-reversed out. The array may hold several vectors end to end."""
        self._run(stream, values, to_reversed=True)

    def to_natural(self, stream: Stream, values: DeviceArray) -> None:
        """In place, bit-reversed order in and natural out."""
        self._run(stream, values, to_reversed=False)

    def _run(self, stream: Stream, values: DeviceArray, to_reversed: bool) -> None:
        _check_length(values, self.log_size)
        passes = list(zip(self._passes, self._twists, strict=True))
        for each, twist in passes if to_reversed else reversed(passes):
            stream.launch(
                (pass_to_reversed if to_reversed else pass_to_natural)[values.kind],
                ceil_div(len(values), TILE),
                *(values, len(values), self._roots, twist, each.low, each.stages, each.fine_bits),
            )


def _check_length(values: DeviceArray, log_size: int) -> None:
    if len(values) % 2**log_size:
        raise ValueError(f"{len(values)} values are not whole vectors of 2^{log_size}")


def bit_reverse(stream: Stream, values: DeviceArray, log_size: int) -> None:
    """Turns natural order into bit-reversed order, or back, in place, in each vector of 2^log_size."""
    _check_length(values, log_size)
    stream.launch_over(reverse_order[values.kind], len(values), values, len(values), log_size)
