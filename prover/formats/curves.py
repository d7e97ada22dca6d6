"""Which curve a file is for, and the message for files of two curves."""

from field.parameters import CURVES, Curve
from prover.errors import InputError
from prover.files.source import AnyPath, Source, file_error, printable


def require_same_curve(name: AnyPath, curve: Curve, other_name: AnyPath, other_curve: Curve) -> None:
    """Blames `name`, such as a witness, for differing from `other_name`, such as its key."""
    if curve != other_curve:
        raise file_error(
            name,
            f"is for the curve {curve.name}, but {printable(other_name)} is for {other_curve.name}",
            f"use files of one circuit (`circom --prime {other_curve.snarkjs_name}` compiles for {other_curve.name})",
        )


def unsupported_curve(source: Source) -> InputError:
    names = " and ".join(curve.name for curve in CURVES)
    flags = " or ".join(f"`circom --prime {curve.snarkjs_name}`" for curve in CURVES)
    return source.error(
        f"is damaged or for another curve: only {names} are supported",
        f"compile the circuit with {flags}, then make its key and witness again",
    )
