"""Polynomials and domains, against schoolbook arithmetic on Python's integers."""

import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from field import G1, Fp, FpVector, Fr, FrVector, bn254
from ntt import Domain, Polynomial, ntt
from tests.field.ecc import every_curve

elements = st.integers(-(2**250), 2**250) | st.integers(-2, 2)
lists = st.lists(elements, max_size=9)
examples = settings(max_examples=15, deadline=None, derandomize=True)


def trimmed(coefficients, r):
    return list(itertools.dropwhile(lambda each: not each, [each % r for each in reversed(coefficients)]))[::-1]


def times(a, b):
    return [sum(x * b[k - i] for i, x in enumerate(a) if 0 <= k - i < len(b)) for k in range(len(a) + len(b))]


def plus(a, b):
    return list(map(sum, itertools.zip_longest(a, b, fillvalue=0)))


def at(coefficients, x, r):
    return sum(each * pow(x, k, r) for k, each in enumerate(coefficients)) % r


def plain(polynomial):
    return polynomial.coefficients.tolist()


@every_curve
@examples
@given(a=lists, b=lists, z=elements)
def test_arithmetic(device, curve, a, b, z):
    r, (p, q) = curve.r, (Polynomial(each, curve=curve, device=device) for each in (a, b))
    assert (plain(p + q), plain(p * q)) == (trimmed(plus(a, b), r), trimmed(times(a, b), r))
    assert plain(z - p * z - q) == trimmed(plus(plus([z], times(a, [-z])), times(b, [-1])), r)
    assert (plain(p**3), plain(p**0)) == (trimmed(times(a, times(a, a)), r), [1])
    assert plain(p.derivative()) == trimmed([k * each for k, each in enumerate(a)][1:], r)
    assert (p == q) == (trimmed(a, r) == trimmed(b, r)) and p(z) == at(a, z, r)
    assert p(q)(z) == at(a, at(b, z, r), r)
    if q:
        quotient, remainder = divmod(p, q)
        assert trimmed(plus(times(plain(quotient), b), plain(remainder)), r) == trimmed(a, r)
        assert remainder.degree < q.degree and p * q / q == p


@every_curve
@pytest.mark.parametrize("length", [0, 1, 32, 33, 1100])
def test_division_by_a_linear_factor(device, curve, length):
    a, z = [random.Random(i).randrange(curve.r) for i in range(length)], 3**150
    quotient, value = (p := Polynomial(a, curve=curve, device=device)).divide_by_linear(z)
    assert value == p(z) == at(a, z, curve.r)
    assert trimmed(plus(times([-z, 1], plain(quotient)), [int(value)]), curve.r) == a


@every_curve
@pytest.mark.parametrize(("size", "shift", "length"), [(1, 1, 5), (4, 1, 3), (4, 3, 23), (8, -2, 16)])
def test_domains(device, curve, size, shift, length):
    r, domain = curve.r, Domain(size, curve=curve, device=device).coset(shift)
    a, xs = (
        list(range(1, length + 1)),
        [shift * pow(curve.root_generator, (r - 1) // size * j, r) % r for j in range(size)],
    )
    p, vanishing = Polynomial(a, curve=curve, device=device), Polynomial.vanishing(domain)
    assert list(domain) == xs and domain[-1] == xs[-1] and xs[-1] in domain and 0 not in domain
    assert vanishing == Polynomial.vanishing(xs, curve=curve, device=device) and vanishing(9) == domain.vanishing_at(9)
    quotient, remainder = p.divide_by_vanishing(domain)
    assert quotient * vanishing + remainder == p and remainder.degree < size
    assert (values := p(domain)).tolist() == [at(a, x, r) for x in xs]
    assert Polynomial.interpolate(domain, values) == remainder
    assert [domain.lagrange_at(z).dot(values) for z in (9, xs[-1])] == [remainder(9), values[-1]]


@every_curve
@pytest.mark.parametrize("count", [0, 1, 2, 5, 40])
def test_any_points(device, curve, count):
    draw, r = random.Random(count), curve.r
    xs, ys = [0, *(draw.randrange(r) for _ in range(count))][:count], [draw.randrange(r) for _ in range(count)]
    p = Polynomial.interpolate(xs, ys, curve=curve)
    assert p.degree == count - 1 and [at(plain(p), x, r) for x in xs] == ys
    for a in ([], [4, 5], list(range(100))):
        assert Polynomial(a, curve=curve, device=device)(xs).tolist() == [at(a, x, r) for x in xs]


@pytest.mark.parametrize(("coset", "inverse"), [(1, False), (1, True), (7, False), (7, True)])
def test_the_ntt_in_place_and_bit_reversed(device, coset, inverse):
    a, order = FrVector.random(16, seed=1, device=device), [int(f"{i:04b}"[::-1], 2) for i in range(16)]
    options = {"coset": coset, "inverse": inverse}
    natural = ntt(a, **options)
    assert (ntt(a, bit_reversed="output", **options) == natural[order]).all()
    assert (ntt(a[order], bit_reversed="input", out=a * 0, **options) == natural).all()
    assert ntt(a, out=a, **options) is a and (a == natural).all()


def test_lists_know_their_curve():
    assert ntt([1, 2]).tolist() == [3, Fr.modulus - 1] and ntt([G1.generator] * 2).tolist() == [
        2 * G1.generator,
        G1.infinity,
    ]
    assert type(ntt([1, bn254.Fr(2)])) is type(ntt([1, 2], curve="bn254")) is bn254.FrVector


def test_a_polynomial_owns_its_coefficients_and_reads_well(device):
    a = FrVector([-1, 0, 1, 5, 0], device=device)
    p, a[0] = Polynomial(a), 9
    assert (repr(p), repr(p * 0)) == ("Polynomial(- 1 + x^2 + 5 x^3)", "Polynomial(0)")
    assert repr(Polynomial(range(9), device=device)) == "Polynomial(x + 2 x^2 + 3 x^3 + ... + 6 x^6 + 7 x^7 + 8 x^8)"


def test_misuse_is_explained(device):
    p, a = Polynomial([1, 2, 3], device=device), FrVector(range(8), device=device)
    for misuse, error, message in [
        (lambda: p + Polynomial([1], curve="bn254", device=device), TypeError, "bn254"),
        (lambda: p * a, TypeError, "a Polynomial or one scalar"),
        (lambda: p(Fp(2)), TypeError, "another field"),
        (lambda: p(Domain(4, curve="bn254", device=device)), TypeError, "over BN254"),
        (lambda: p // 0, ZeroDivisionError, "zero polynomial"),
        (lambda: p / (p - 1), ValueError, "remainder of degree 0"),
        (lambda: p**2**40, ValueError, "largest NTT"),
        (lambda: Polynomial(FpVector([1], device=device)), TypeError, "not a FpVector"),
        (lambda: Polynomial.interpolate([1, 2, 2], [4, 5, 6]), ValueError, "point 1 is given more than once"),
        (lambda: Polynomial.interpolate(Domain(4, device=device), [1]), ValueError, "1 values for a domain of 4"),
        (lambda: Domain(6), ValueError, "such as 8, not 6"),
        (lambda: Domain(2**29, curve="bn254"), ValueError, r"2\^28"),
        (lambda: ntt(a[:4], out=a[1:5]), ValueError, "overlap"),
        (lambda: ntt(a, out=a[:4]), ValueError, "lengths differ"),
        (lambda: ntt(a, bit_reversed=True), ValueError, "'input', 'output' or None"),
    ]:
        with pytest.raises(error, match=message):
            misuse()
