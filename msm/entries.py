"""An *entry* says "add this point to that bucket", in one int64: bucket << 32 | negative << 31 | point's index.

Sorting entries as integers groups them by bucket.
"""

from field.curve import Affine, AffineArray
from field.device.kinds import U32Array
from field.device.language import device_function
from field.element import zero_like

NEGATIVE = 1 << 31
INDEX_MASK = NEGATIVE - 1
NO_POINT = INDEX_MASK
"""The index in an entry that only pads a bucket. It stands for infinity."""
NO_ENTRY = -1
"""What a zero digit gives. The sort drops it."""


@device_function
def point_of(points: AffineArray, entry: int) -> Affine:
    index = entry & INDEX_MASK
    x, y = points[0 if index == NO_POINT else index]
    minus_y, zero = -y, zero_like(y)
    y = minus_y if entry & NEGATIVE else y
    return Affine(zero if index == NO_POINT else x, zero if index == NO_POINT else y)


@device_function
def slice_length(total: U32Array, skipped: int, limit: int) -> int:
    """A sorted list is added in slices of at most `limit`. Only the device knows its length, total[0]."""
    return max(0, min(total[0] - skipped, limit))
