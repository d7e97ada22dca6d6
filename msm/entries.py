"""An *entry* names a point to add, in 32 bits: negative << 31 | its index. Beside it, an array holds its bucket.

A *digit* is negative << 31 | a bucket. Its place in its row says which point it is for.
"""

from field.curve import Affine, AffineArray
from field.device.kinds import U32Array
from field.device.language import device_function

NEGATIVE = 1 << 31
INDEX_MASK = NEGATIVE - 1
NO_POINT = INDEX_MASK
"""An entry that only pads a bucket. It stands for infinity."""
NO_BUCKET = INDEX_MASK
"""What a zero digit gives. The sort drops it."""


@device_function
def index_of(entry: int) -> int:
    """Padding gives that of any point."""
    return 0 if entry == NO_POINT else entry & INDEX_MASK


@device_function
def point_of(points: AffineArray, entry: int) -> Affine:
    """For an entry that is not padding."""
    x, y = points[entry & INDEX_MASK]
    return Affine(x, -y if entry & NEGATIVE else y)


@device_function
def slice_length(total: U32Array, skipped: int, limit: int) -> int:
    """A sorted list is added in slices of at most `limit`. Only the device knows its length, total[0]."""
    return max(0, min(total[0] - skipped, limit))
