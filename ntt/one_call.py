"""The NTT of a vector of scalars or of points."""

from collections.abc import Iterable
from typing import Any, Literal, SupportsIndex

from field.arrays import rows
from field.arrays.elements import FieldVector, is_scalar_vector, vector_over
from field.arrays.points import PointVector, vector_of_points
from field.arrays.storage import copy_into, empty_like, working_on
from field.arrays.vector import Vector, check_same_device
from field.device.base import Device
from field.device.workspace import workspace
from field.fields import FieldType, fields_of
from field.groups import groups_of
from field.parameters import CURVES, DEFAULT_CURVE, Curve, curve_named
from field.values.point import GroupPoint
from field.values.scalar import Scalar, integer_in
from ntt.domain import check_root, root_of_unity
from ntt.points import points_to_reversed
from ntt.transform import WHOLE_TWIST_BITS, Transform, bit_reverse, table_bytes

Reversed = Literal["input", "output"] | None


def ntt(
    values: Any,
    *,
    inverse: bool = False,
    coset: SupportsIndex = 1,
    root: SupportsIndex | None = None,
    bit_reversed: Reversed = None,
    out: Vector | None = None,
    curve: str | Curve | None = None,
) -> Any:
    """Evaluates the polynomial with these n coefficients at coset * root^j, for j = 0 .. n - 1, where n is a power of
    two. With `inverse` it interpolates instead. The values are scalars or points, as a vector or a list.

    The root is `root_of_unity(log n)` by default, as in bellman and arkworks. snarkjs has `root_of_unity(log n, 5)`.
    Both sides are in natural order, but for the one that `bit_reversed` names. The result is a new vector, or `out`,
    which may be `values`. A list of plain integers is over `curve`.
    """
    values = as_vector(values, curve)
    if isinstance(values, PointVector):
        field = values.group.scalars
    elif is_scalar_vector(values):
        field = values.field
    else:
        raise TypeError(f"ntt takes points or an FrVector, not {type(values).__name__}")
    if len(values).bit_count() != 1:
        raise ValueError(f"an NTT takes a power of two of values, not {len(values)}: pad them with zeros")
    if bit_reversed not in (None, "input", "output"):
        raise ValueError(f"bit_reversed is 'input', 'output' or None, not {bit_reversed!r}")
    if out is not None and out is not values:
        _check_out(out, values)
    shift = nonzero("coset", coset, field)
    root = None if root is None else nonzero("root", root, field)
    if isinstance(values, PointVector):
        return _over_points(values, out, root, shift, bool(inverse), bit_reversed)
    log_size = len(values).bit_length() - 1
    source = values._array
    transform = cached_transform(values.device, field, log_size, root, shift, bool(inverse))
    # A shift belongs to the coefficients, which a transform has in bit-reversed order. With none, either way serves.
    to_natural = not inverse if shift != 1 else bit_reversed != "output"
    result = values._of(empty_like(source)) if out is None else out
    reverse_before = to_natural != (bit_reversed == "input")
    reverse_after = to_natural == (bit_reversed == "output")
    with working_on(values.device, source, target := result._array) as stream:
        if target.address != source.address:
            stream.copy(target, source)
        if reverse_before:
            bit_reverse(stream, target, log_size)
        (transform.to_natural if to_natural else transform.to_reversed)(stream, target)
        if reverse_after:
            bit_reverse(stream, target, log_size)
    return result


def as_vector(values: Any, curve: str | Curve | None = None, device: str | Device = "auto") -> Any:
    """A vector as it is, or one from a list. Points and scalars know their curve, and plain integers do not."""
    chosen = None if curve is None else curve_named(curve)
    if isinstance(values, Vector):
        if chosen not in (None, values._prime.curve):
            raise TypeError(f"expected values over {chosen}, not a {type(values).__name__}")
        return values
    if isinstance(values, bytes | bytearray | str) or not isinstance(values, Iterable):
        raise TypeError(f"expected a vector or a list of values, not {type(values).__name__}")
    values = values if hasattr(values, "__len__") else list(values)
    typed = next((value for value in values if isinstance(value, GroupPoint | Scalar)), None)
    if isinstance(typed, GroupPoint):
        return vector_of_points(groups_of(chosen or typed.curve)[typed.degree - 1])(values, device=device)
    if chosen is None:
        chosen = next((each for each in CURVES if typed is not None and each.r == typed.modulus), DEFAULT_CURVE)
    return vector_over(fields_of(chosen).Fr)(values, device=device)


def nonzero(name: str, value: SupportsIndex, field: FieldType) -> int:
    if isinstance(value, bool) or not 0 < abs(integer := integer_in(value, field.modulus)) < field.modulus:
        raise ValueError(f"{name} is a nonzero element of Fr: an integer from 1 to r - 1, or its negative")
    return integer % field.modulus


def _check_out(out: Vector, values: Vector) -> None:
    if not isinstance(out, Vector) or out._kind is not values._kind:
        raise TypeError(f"out takes a vector of type {type(values).__name__}, not {type(out).__name__}")
    check_same_device(values, out)
    if len(out) != len(values):
        raise ValueError(f"lengths differ: {len(values)} values, and {len(out)} places in out")
    if 0 < abs(out._array.address - values._array.address) < out._array.nbytes:
        raise ValueError("out may be the values themselves, but cannot overlap a part of them")


def cached_transform(
    device: Device, field: FieldType, log_size: int, root: int | None, shift: int, inverse: bool
) -> Transform:
    """Making the tables takes longer than using them, so they stay in the workspace."""
    key = field.symbol, log_size, root, shift, inverse
    if (transform := workspace.find(device, key)) is None:
        root = root_of_unity(log_size, curve=field.curve) if root is None else root
        # A table as long as the vector saves a product a value. Only a GPU makes one in about the time of a transform.
        room = min(workspace.limit_on(device), device.memory()[0])
        bits = log_size if device.is_gpu and 4 * table_bytes(field, log_size, log_size) < room else WHOLE_TWIST_BITS
        r = field.modulus
        constants = (pow(root, -1, r), pow(shift, -1, r), pow(2, -log_size, r)) if inverse else (root, shift, 1)
        check_root(root, log_size, r)
        with working_on(device) as stream:
            transform = workspace.with_room(lambda: Transform(stream, field, log_size, *constants, bits))
        what = f"tables of an {'inverse ' * inverse}NTT of 2^{log_size} values of {field}{' on a coset' * (shift != 1)}"
        workspace.keep(device, key, transform, what, table_bytes(field, log_size, bits))
    return transform


def _over_points(
    points: PointVector, out: Vector | None, root: int | None, shift: int, inverse: bool, bit_reversed: Reversed
) -> Vector:
    field = points.group.scalars
    size = len(points)
    log_size = len(points).bit_length() - 1
    r = field.modulus
    root = root_of_unity(log_size, curve=field.curve) if root is None else root
    check_root(root, log_size, r)
    result = points._of(empty_like(points._array)) if out is None else out
    if (array := result._array).address != points._array.address:
        copy_into(array, points._array)
    shifts: FieldVector | None = None
    if shift != 1:
        shifts = vector_over(field).powers(pow(shift, -1, r) if inverse else shift, size, device=points.device)
    if bit_reversed == "input":
        rows.reverse_order(array)
    if shifts is not None and not inverse:
        points._scale(array, shifts)
    with working_on(points.device, array) as stream:
        points_to_reversed(stream, array, *((pow(root, -1, r), pow(size, -1, r)) if inverse else (root, 1)))
    if shifts is not None and inverse:
        rows.reverse_order(shifts._array)
        points._scale(array, shifts)
    if bit_reversed != "output":
        rows.reverse_order(array)
    return result
