"""Edwards curves and signatures."""

import functools
import random

import pytest

from field.parameters import BN254
from prover import InputError
from prover.circuit import plain
from prover.circuit.gadgets import Boolean, EdwardsPoint, eddsa_verify, select, to_bits
from prover.circuit.plain.blake import blake512
from prover.circuit.plain.edwards import IDENTITY, edwards_over
from tests.circuit.gadgets.support import CIRCOMLIB, Gadget, every_curve

CIRCOMLIBS_CONSTRAINTS = 4217
"""Of EdDSAPoseidonVerifier, with --O2."""


def coordinates(*points):
    return [[point.x, point.y] for point in points]


@functools.cache
def verifier(curve):
    return Gadget(curve, eddsa_verify, 2, (), 3)


@every_curve
def test_the_curve_is_complete_and_its_base_has_prime_order(curve):
    edwards, r = edwards_over(curve), curve.r
    assert [pow(each, (r - 1) // 2, r) for each in (edwards.a, edwards.d)] == [1, r - 1]
    assert edwards.contains(edwards.base) and edwards.multiply(edwards.order) == IDENTITY != edwards.base
    assert pow(2, edwards.order - 1, edwards.order) == 1 and (8 * edwards.order - r - 1) ** 2 <= 4 * r


@every_curve
def test_the_group_law_holds_for_every_point(curve):
    def operations(first, second, scalar):
        p, q, bits = EdwardsPoint(*first), EdwardsPoint(*second), to_bits(scalar, 5)
        return coordinates(p + q, p - q, p.double(), p * bits, -3 * p + 3 * p, select(bits[0], p, q))

    gadget, edwards = Gadget(curve, operations, 2, 2, ()), edwards_over(curve)
    point, of_order_2 = edwards.multiply(77), (0, curve.r - 1)
    mixed, add, times = edwards.add(point, of_order_2), edwards.add, edwards.multiply
    for p, q, k in [
        (point, point, 0),
        (point, IDENTITY, 31),
        (IDENTITY, mixed, 6),
        (of_order_2, point, 3),
        (mixed, point, 1),
    ]:
        expected = add(p, q), add(p, (-q[0], q[1])), add(p, p), times(k, p), IDENTITY, p if k & 1 else q
        assert gadget(p, q, k) == list(map(list, expected))
    assert gadget.failure((1, 2), point, 0) == f"on {edwards}"


@every_curve
def test_multiples_of_the_base_by_any_value(curve):
    gadget, edwards = Gadget(curve, lambda k: coordinates(EdwardsPoint.base(curve) * k), ()), edwards_over(curve)
    for k in (0, 1, edwards.order - 1, edwards.order, 2**249 - 1, curve.r - 1, random.Random(1).randrange(curve.r)):
        assert gadget(k) == [list(edwards.multiply(k))]


def test_keys_and_signatures_are_circomlibs():
    assert all(blake512(bytes(int(length))).hex() == digest for length, digest in CIRCOMLIB["blake512"].items())
    for case in CIRCOMLIB["eddsa"]:
        secret, message = bytes.fromhex(case["private_key"]), int(case["message"])
        key, signature = (tuple(map(int, case[name])) for name in ("public_key", "signature"))
        assert (plain.eddsa_public_key(secret, BN254), plain.eddsa_sign(secret, message, BN254)) == (key, signature)
        verifier(BN254)(key, message, signature)
    assert verifier(BN254).count == 3917 < CIRCOMLIBS_CONSTRAINTS


@every_curve
def test_false_signatures_fail(curve):
    draw, edwards, gadget = random.Random(2), edwards_over(curve), verifier(curve)
    secret = draw.randbytes(32)
    key = plain.eddsa_public_key(secret, curve)
    # One whose s + order has no more bits, so that only the test of the order can refuse that.
    signed = ((message, plain.eddsa_sign(secret, message, curve)) for message in range(99))
    message, (*r, s) = next(each for each in signed if each[1].s + edwards.order < 1 << edwards.order.bit_length())
    gadget(key, message, (*r, s))
    assert plain.eddsa_verify(key, message, (*r, s), curve)
    for claim, cause in [
        ((key, message + 1, (*r, s)), "signature holds"),
        ((key, message, (*r, s ^ 1)), "signature holds"),
        ((edwards.add(key, key), message, (*r, s)), "signature holds"),
        ((key, message, (*edwards.add(r, (0, curve.r - 1)), s)), "signature holds"),
        ((key, message, (*r, s + edwards.order)), "below the order"),
        ((key, message, (r[1], r[0], s)), "R/on"),
        (((key[1], key[0]), message, (*r, s)), "key/on"),
        (((0, curve.r - 1), message, (*edwards.multiply(5), 5)), "small order"),
    ]:
        assert cause in gadget.failure(*claim) and not plain.eddsa_verify(*claim, curve)


def test_a_check_that_is_not_enabled_passes_anything():
    gadget = Gadget(BN254, lambda on, *claim: eddsa_verify(*claim, enabled=Boolean(on)), (), 2, (), 3)
    key, signature = plain.eddsa_public_key(bytes(range(32)), BN254), plain.eddsa_sign(bytes(range(32)), 5, BN254)
    assert gadget.failure(0, (0, 0), 0, (0, 0, 0)) is gadget.failure(1, key, 5, signature) is None
    assert gadget.failure(1, (0, 0), 0, (0, 0, 0)) and gadget.failure(1, key, 6, signature)


def test_misuse_is_explained():
    for misuse, cause in [
        (lambda: EdwardsPoint(0, 1), "needs curve="),
        (lambda: EdwardsPoint(1, 1, BN254), "not on Baby Jubjub"),
        (lambda: EdwardsPoint.base(BN254) + EdwardsPoint.base("bls12-381"), "of Baby Jubjub"),
        (lambda: eddsa_verify((0, 1), 0, (0, 1)), r"\(R.x, R.y, s\)"),
        (lambda: plain.eddsa_sign("secret", 0), "32 bytes"),
    ]:
        with pytest.raises(InputError, match=cause):
            misuse()
