"""The MSM of two vectors."""

import operator
from collections.abc import Iterable

from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.arrays.storage import working_on
from field.arrays.vector import Vector, check_same_device
from field.groups import Coordinates
from msm.runner import Msm


def msm(points: PointVector, scalars: FieldVector | Iterable[int], window_bits: int | None = None) -> Coordinates:
    """The sum of scalars[i] * points[i], as plain coordinates, or None for infinity.

    Zeros are skipped, and scalars 1 and -1 are summed directly. The cost model chooses the window for the others,
    unless `window_bits` does.
    """
    if not isinstance(points, PointVector):
        raise TypeError(f"msm takes a G1Vector or a G2Vector first, not {type(points).__name__}")
    scalar_type = vector_over(points.group.scalars)
    if not isinstance(scalars, scalar_type):
        if isinstance(scalars, Vector):
            raise TypeError(
                f"msm takes its scalars as an {scalar_type.__name__} or as integers, not {type(scalars).__name__}"
            )
        scalars = scalar_type(scalars, device=points.device)
    check_same_device(points, scalars)
    if len(points) != len(scalars):
        raise ValueError(f"lengths differ: {len(points)} points and {len(scalars)} scalars")
    window_bits = None if window_bits is None else operator.index(window_bits)
    plain = scalars._to_plain()
    with working_on(points.device, points._array) as stream:
        runner = Msm(stream, points.group, len(points), window_bits=window_bits)
        return runner(points._array, plain)
