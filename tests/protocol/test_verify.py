from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count, islice

import pytest
from py_arkworks_bls12381 import G1Point, G2Point, Scalar

import prover
from field.parameters import BLS12_381, BN254
from prover.errors import InputError
from prover.formats.data import ProofPoints
from prover.formats.proofs import proof_to_bytes, read_proofs, read_publics
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verification import arkworks
from prover.protocol.verification.verifier import Verifier
from tests.cases import BN254_KEYS, CASE, CASES, bn254_file, data_file
from tests.reference import Setup
from tests.reference.circuits import chain
from tests.reference.groth16 import coordinates, dot, g1, g2

SEED, P, R = BLS12_381.seed, BLS12_381.p, BLS12_381.r
BN254_PROOFS = *BN254_KEYS, "triple_garaga", "triple_soroban_gnark"
SETUP = Setup(chain(8, public_count=3), "bellman")
KEY, PUBLIC = SETUP.verifying_key(), SETUP.circuit.public
PROOF = SETUP.proof(1, 2)


def points_outside_subgroup(group, size):
    for x in count(1):
        try:
            point = group.from_compressed_bytes_unchecked(b"\x80" + x.to_bytes(size - 1, "big"))
        except ValueError:
            continue
        if not point.is_in_subgroup():
            yield point


def cofactor_part(point):
    """r times the point, whose order then divides the cofactor."""
    return type(point).multiexp_unchecked([point], [Scalar(R - 1)]) + point


def shifted(point, shift):
    values = point if isinstance(shift, G1Point) else point[0] + point[1]
    data = b"".join(value.to_bytes(48, "little") for value in values)
    return coordinates(type(shift).from_xy_bytes_le(data) + shift)


def verdicts(verifier, proof, public):
    """From `verify`, from its three factors and from a batch of two, with arkworks and with our kernels."""
    found = set()
    for each in (verifier, Verifier(verifier.key, compiled=True)):
        factors = each.factor_of_a_and_b(proof.a, proof.b), each.factor_of_signals(public), each.factor_of_c(proof.c)
        found.add(each.accepts(factors) and each.in_groups([proof])[0])
        found |= {each.verify(proof, public), *each.verify_all([proof] * 2, [public] * 2)}
    return found


@pytest.fixture(scope="module")
def verifier():
    return Verifier(KEY)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_real_proofs_verify_and_changed_ones_do_not(case):
    verifier = Verifier(read_verifying_key(case.vk))
    (proof,), (public,) = read_proofs(case.proof_fixed), read_publics(case.public)
    assert verdicts(verifier, proof, public) == {True}
    assert verdicts(verifier, replace(proof, c=proof.a), public) == {False}


def test_a_batch_of_one_false_proof_many_times_is_false(verifier):
    """The weights sum to 1, so equal errors never cancel."""
    assert verifier.verify_all([replace(PROOF, c=PROOF.a)] * 3, [PUBLIC] * 3) == [False] * 3


@pytest.mark.parametrize("name", ["ton_gnark_cubic", "ton_arkworks_mimc"])
def test_proofs_of_other_exporters_verify(name):
    key, proof = (data_file(f"third_party/{name}/{file}.json") for file in ("verification_key", "proof"))
    assert Verifier(read_verifying_key(key)).verify(*read_proofs(proof), *read_publics(proof))


@pytest.mark.parametrize("public_count", [1, 64, 65])
def test_every_part_of_every_public_signal_counts(public_count):
    setup = Setup(chain(public_count + 3, public_count), "snarkjs")
    verifier, proof, public = Verifier(setup.verifying_key()), setup.proof(3, 4), setup.circuit.public
    assert verdicts(verifier, proof, public) == {True}
    for index, bit in [(0, 0), (0, 64), (-1, 128), (-1, 250)]:
        changed = list(public)
        changed[index] = (changed[index] + (1 << bit)) % R
        assert verdicts(verifier, proof, changed) == {False}


@pytest.mark.parametrize(
    "change",
    [
        {"a": None},
        {"b": None},
        {"c": None},
        {"a": None, "b": None, "c": None},
        {"a": (0, 0)},
        {"a": (PROOF.a[0], PROOF.a[1] + 1)},
        {"a": (PROOF.a[0] + P, PROOF.a[1])},
        {"c": (PROOF.c[0], PROOF.c[1] - P)},
        {"b": (PROOF.b[0][::-1], PROOF.b[1][::-1])},
    ],
)
def test_infinite_unreduced_and_off_curve_points_are_false(change, verifier):
    assert verdicts(verifier, replace(PROOF, **change), PUBLIC) == {False}


@pytest.mark.parametrize("name", ["a", "c"])
def test_g1_points_outside_the_subgroup_are_false(name, verifier):
    # The pairing cannot see these shifts: only the subgroup test stands between them and a second valid proof.
    shifts = [cofactor_part(point) for point in islice(points_outside_subgroup(G1Point, 48), 3)]
    order_three = G1Point.from_xy_bytes_unchecked_le(bytes(48) + (2).to_bytes(48, "little"))
    order_eleven = G1Point.multiexp_unchecked(shifts[:1], [Scalar((1 - SEED) // 11)])
    for shift in [*shifts, order_three, order_eleven]:
        assert verdicts(verifier, replace(PROOF, **{name: shifted(getattr(PROOF, name), shift)}), PUBLIC) == {False}


def test_g2_points_outside_the_subgroup_are_false():
    # With A at infinity the equation holds for any B, so only the subgroup test can refuse.
    setup = Setup(chain(8), "bellman")
    proof = setup.proof(-(setup.alpha + dot(setup.circuit.witness, setup.u)) * pow(setup.delta, -1, R), 1)
    verifier, public = Verifier(setup.verifying_key()), setup.circuit.public
    assert proof.a.is_infinity and verdicts(verifier, replace(proof, b=g2(5)), public) == {True}
    for point in islice(points_outside_subgroup(G2Point, 96), 3):
        for outside in (point, cofactor_part(point)):
            assert verdicts(verifier, replace(proof, b=coordinates(outside)), public) == {False}


def test_a_long_ic_is_tested_by_sums_which_miss_no_outsider(monkeypatch):
    outside = cofactor_part(next(points_outside_subgroup(G1Point, 48)))
    ic = [KEY.ic[1]] * 1500
    with monkeypatch.context() as patch:
        verdicts, by_sums = [], arkworks._random_sums_are_in_g1
        patch.setattr(arkworks, "_random_sums_are_in_g1", lambda given: verdicts.append(by_sums(given)) or verdicts[0])
        Verifier(replace(KEY, ic=ic))
    assert verdicts == [True]
    ic[7], ic[900] = shifted(ic[7], outside), shifted(ic[900], -outside)  # they cancel in a plain sum
    with pytest.raises(InputError, match="point 7 of IC is outside"):
        Verifier(replace(KEY, ic=ic))


def test_false_proofs_are_found_in_a_long_batch(verifier):
    proofs = [replace(PROOF, a=g1(1)) if index in (0, 9, 17) else PROOF for index in range(18)]
    assert verifier.verify_all(proofs, [PUBLIC] * 18) == [proof is PROOF for proof in proofs]


@pytest.mark.parametrize("name", BN254_PROOFS)
def test_published_bn254_proofs_verify_and_changed_ones_do_not(name):
    key, proof, public = (bn254_file(name, f"{part}.json") for part in ("verification_key", "proof", "public"))
    verifier = Verifier(read_verifying_key(key))
    (proof,), (public,) = read_proofs(proof, BN254), read_publics(public, BN254)
    assert verdicts(verifier, proof, public) == {True}
    assert verdicts(verifier, proof, [*public[:-1], public[-1] ^ 1]) == {False}
    assert verdicts(verifier, replace(proof, c=proof.a), public) == {False}
    with pytest.raises(InputError, match=r"BLS12-381.*BN254"):
        verifier.verify(PROOF, public)


def test_a_key_outside_the_subgroup_is_refused():
    outside = coordinates(next(points_outside_subgroup(G1Point, 48)))
    with pytest.raises(InputError, match=r"key\.json is damaged: point 1 of IC is outside"):
        Verifier(replace(KEY, ic=(KEY.ic[0], outside)), "key.json")


@pytest.mark.parametrize("public", [PUBLIC[:-1], [*PUBLIC, 0], [PUBLIC[0] + R, *PUBLIC[1:]], [-1, *PUBLIC[1:]]])
def test_wrong_public_signals_are_input_errors(public, verifier):
    with pytest.raises(InputError, match="public signal"):
        verifier.verify(PROOF, public)
    with pytest.raises(InputError, match="public signal"):
        verifier.verify_all([PROOF, PROOF], [PUBLIC, public])


def test_a_batch_needs_one_list_of_signals_a_proof(verifier):
    assert verifier.verify_all([], []) == []
    with pytest.raises(InputError, match="2 proofs but 1 lists"):
        verifier.verify_all([PROOF, PROOF], [PUBLIC])


def test_a_sound_batch_needs_no_second_pass(verifier, monkeypatch):
    other = Setup(SETUP.circuit, "bellman")
    other.circuit = replace(SETUP.circuit, witness=[1, 5, 6, 7, *SETUP.circuit.witness[4:]])
    calls, original = [], Verifier._pair_of_signals
    monkeypatch.setattr(Verifier, "_pair_of_signals", lambda *given: calls.append(given) or original(*given))
    proofs = [PROOF, other.proof(3, 4), ProofPoints((1, 1), None, None)]
    assert verifier.verify_all(proofs, [PUBLIC, [5, 6, 7], PUBLIC]) == [True, True, False]
    assert len(calls) == 1


def test_errors_that_cancel_in_a_plain_sum_are_found(verifier):
    up, down = (replace(PROOF, c=shifted(PROOF.c, shift)) for shift in (G1Point(), -G1Point()))
    assert verifier.verify_all([up, PROOF, down], [PUBLIC] * 3) == [False, True, False]


def test_threads_share_a_verifier(verifier):
    proofs = [PROOF, replace(PROOF, a=g1(1))] * 8
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verifier.verify, proofs, [PUBLIC] * 16)) == [True, False] * 8


@pytest.mark.parametrize("case", [CASE["mixed"], CASE["mimc"]], ids=str)
def test_the_public_function_takes_values_and_files(case):
    (public,), (points,) = read_publics(case.public), read_proofs(case.proof_fixed)
    proofs = case.proof_fixed, proof_to_bytes(points), prover.Proof(points, ())
    for key, signals, proof in zip(
        (case.vk, case.key, case.vk), (case.public, public, iter(public)), proofs, strict=True
    ):
        assert prover.verify(key, signals, proof)
        assert not prover.verify(key, [(public[0] + 1) % R, *public[1:]], proof)
    for signals, proof in ((public[1:], proofs[0]), ([1.0], proofs[0]), (public, b"short"), (public, 7)):
        with pytest.raises(InputError):
            prover.verify(case.vk, signals, proof)
