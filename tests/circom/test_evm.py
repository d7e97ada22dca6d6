import itertools
import json
from dataclasses import replace

import pytest

from field.groups import groups_of
from field.parameters import BLS12_381, BN254, CURVES
from prover import InputError
from prover.circom import calldata, verifier_contract
from prover.formats.data import ProofPoints, VerifyingKey
from tests.cases import CASE, bn254_file, run_snarkjs
from tests.circom.support import run_in_evm


def instance(curve, public):
    """A key of known logarithms, and the proof that they give for these signals."""

    def g1(k):
        return k * groups_of(curve)[0].generator

    def g2(k):
        return k * groups_of(curve)[1].generator

    ic = [pow(3, 100 + index**2 * 50, curve.r) for index in range(len(public) + 1)]
    x = sum(map(int.__mul__, ic, [1, *public]))
    alpha, beta, gamma, delta = 10007, 10009, 10037, 10039
    key = VerifyingKey(g1(alpha), g2(beta), g2(gamma), g2(delta), tuple(map(g1, ic)), curve)
    return key, ProofPoints(g1(alpha * beta + x * gamma + 13 * delta), g2(1), g1(13), curve)


def with_signals(text, signals):
    return json.dumps([*json.loads(f"[{text}]")[:3], list(map(str, signals))])[1:-1]


@pytest.mark.parametrize("curve", CURVES, ids=str)
def test_a_contract_takes_only_the_true_proof(curve, monkeypatch):
    public = [0, 1, curve.r - 1]
    (key, proof), (bare_key, bare_proof) = instance(curve, public), instance(curve, [])
    good, bare = calldata(public, proof), calldata([], bare_proof)
    changed = [[*public[:at], value, *public[at + 1 :]] for at, value in enumerate([1, 2, 0])]
    unreduced = [[*public[:at], public[at] + curve.r, *public[at + 1 :]] for at in range(3)]
    flawed = [{"c": proof.a}, {"a": None}, {"a": (1, 1)}, {"a": (proof.a[0], proof.a[1] + curve.p)}]
    bad = [with_signals(good, signals) for signals in changed + unreduced]
    with monkeypatch.context() as patch:  # a caller need not use `calldata`, which refuses points off the curve
        patch.setattr(type(proof.a), "of", staticmethod(lambda point: point))
        bad += [calldata(public, replace(proof, **change)) for change in flawed]
    first, second, old = run_in_evm(
        [
            {"source": verifier_contract(key), "calls": [good, *bad]},
            {"source": verifier_contract(bare_key), "calls": [bare, with_signals(bare, [1]), with_signals(good, [])]},
            {"source": verifier_contract(key), "calls": [good], "optimize": True, "hardfork": "shanghai"},
        ]
    )
    assert first["warnings"] == second["warnings"] == []
    assert first["verdicts"] == [True] + [False] * len(bad)
    assert second["verdicts"] == [True, False, False]
    assert old["verdicts"] == [curve == BN254]  # EIP-2537 came later, and its absence must not pass for success


@pytest.mark.parametrize("project", ["zkapp_circom20", pytest.param("zerokit_rln", marks=pytest.mark.slow)])
def test_callers_of_snarkjss_contract_need_no_change_and_no_more_gas(project, tmp_path):
    key, public, proof = (bn254_file(project, name) for name in ("circuit.zkey", "public.json", "proof.json"))
    run_snarkjs("zkey", "export", "solidityverifier", key, tmp_path / "theirs.sol")
    call = run_snarkjs("zkey", "export", "soliditycalldata", public, proof).stdout.strip()
    assert calldata(public, proof) == call
    sources = verifier_contract(key), (tmp_path / "theirs.sol").read_text()
    results = run_in_evm([{"source": s, "calls": [call], "optimize": on} for on in (False, True) for s in sources])
    for ours, theirs in (results[:2], results[2:]):
        assert ours["verdicts"] == theirs["verdicts"] == [True]
        assert ours["signature"] == theirs["signature"]
        assert ours["gas"][0] <= theirs["gas"][0]


@pytest.mark.slow
def test_a_real_bls12_381_proof_passes():
    case = CASE["mixed"]
    (result,) = run_in_evm(
        [{"source": verifier_contract(case.key), "calls": [calldata(case.public, case.proof_fixed)]}]
    )
    assert result["verdicts"] == [True]


def test_a_contract_too_large_to_deploy_draws_a_warning():
    key, _ = instance(BLS12_381, [1])
    with pytest.warns(UserWarning, match="200 public signals.*EIP-170"):
        verifier_contract(replace(key, ic=tuple(itertools.accumulate([key.ic[0]] + [key.ic[1]] * 200))))


def test_calldata_refuses_a_signal_of_r():
    with pytest.raises(InputError, match="signal 0 is not below the modulus r of BN254"):
        calldata([BN254.r], instance(BN254, [1])[1])
