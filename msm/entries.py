"""An *entry* says "add this point to that bucket", in one int64: bucket << 32 | negative << 31 | point's index.

Sorting entries as integers groups them by bucket.
"""

from field.curve import Affine, AffineArray
from field.device.kinds import U32Array
from field.device.language import device_function

NEGATIVE = 1 << 31
INDEX_MASK = NEGATIVE - 1
NO_POINT = INDEX_MASK
"""The index in an entry that only pads a bucket. It stands for infinity."""
NO_ENTRY = -1
"""What a zero digit gives. The sort drops it."""


@device_function
def point_of(points: AffineArray, entry: int) -> Affine:
    """For an entry that is not padding."""
    x, y = points[entry & INDEX_MASK]
    return Affine(x, -y if entry & NEGATIVE else y)


@device_function
def slice_length(total: U32Array, skipped: int, limit: int) -> int:
    """A sorted list is added in slices of at most `limit`. Only the device knows its length, total[0]."""
    return max(0, min(total[0] - skipped, limit))
