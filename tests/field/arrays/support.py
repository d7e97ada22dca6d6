import pytest

from field import G1, G2, Fp2Vector, FpVector, FrVector, G1Vector, G2Vector
from tests.constants import G1_B, G2_B, P
from tests.field.values import add, multiply

FIELD_VECTORS, POINT_VECTORS = (FrVector, FpVector, Fp2Vector), (G1Vector, G2Vector)


def over(classes):
    return pytest.mark.parametrize("vector", classes, ids=lambda each: each.__name__)


def need_gpu(device):
    if not device.is_gpu:
        pytest.skip("needs a GPU")


def _square_root(a):
    root = pow(a, (P + 1) // 4, P)
    return root if root * root % P == a % P else None


def _quadratic_square_root(a):
    norm = _square_root(a[0] ** 2 + a[1] ** 2)
    for signed in () if norm is None else (norm, -norm):
        if c0 := _square_root((a[0] + signed) * pow(2, -1, P)):
            return c0, a[1] * pow(2 * c0, -1, P) % P


def curve_points(group, count):
    """The first points by x. Next to none of a curve's points have order r, and G1's first has order 3."""
    field, points = group.field, []
    for start in range(100):
        x = (start, 1)[: field.degree]
        right = add(field, multiply(field, multiply(field, x, x), x), {G1: G1_B, G2: G2_B}[group])
        y = _square_root(*right) if group is G1 else _quadratic_square_root(right)
        if y:
            points.append((start, y) if group is G1 else (x, y))
    return points[:count]
