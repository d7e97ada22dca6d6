"""Roots of unity in Fr."""

from field.parameters import DEFAULT_CURVE, Curve, curve_named


def root_of_unity(log_size: int, generator: int | None = None, curve: str | Curve = DEFAULT_CURVE) -> int:
    """generator^((r - 1) / 2^log_size), of order 2^log_size. The generator is a non-square, by default arkworks'."""
    curve = curve_named(curve)
    if not 0 <= log_size <= curve.two_adicity:
        raise ValueError(f"Fr has roots of unity of order 2^0 to 2^{curve.two_adicity}, not 2^{log_size}")
    root = pow(curve.root_generator if generator is None else generator, (curve.r - 1) >> log_size, curve.r)
    check_root(root, log_size, curve.r)
    return root


def check_root(root: int, log_size: int, modulus: int) -> None:
    if log_size < 0 or pow(root, 2**log_size // 2 or 1, modulus) != (modulus - 1 if log_size else 1):
        raise ValueError(f"{root:#x} is not a root of unity of order 2^{log_size}")
