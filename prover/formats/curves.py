"""Recognising files made for another curve, above all BN254, which is circom's default."""

from collections.abc import Sequence

from field.parameters import R
from prover.errors import InputError
from prover.files.source import Source

BN254_R = 0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001
BN254_P = 0x30644E72E131A029B85045B68181585D97816A916871CA8D3C208C16D87CFD47


def wrong_curve(source: Source, is_bn254: bool) -> InputError:
    cause = "is for the curve BN254 (bn128)" if is_bn254 else "is damaged or for another curve"
    return source.error(
        f"{cause}, and only BLS12-381 is supported",
        "compile the circuit with `circom --prime bls12381` (-p bls12381), then make its key and witness again",
    )


def require_prime(source: Source, prime: int, expected: int = R) -> None:
    if prime != expected:
        raise wrong_curve(source, prime in (BN254_R, BN254_P))


def require_curve_name(source: Source, name: object) -> None:
    letters = "".join(filter(str.isalnum, str(name).lower()))
    if letters != "bls12381":
        raise wrong_curve(source, letters in ("bn128", "bn254", "altbn128"))


def is_on_bn254(values: Sequence[int]) -> bool:
    return len(values) == 2 and (values[1] ** 2 - values[0] ** 3 - 3) % BN254_P == 0
