"""No verdict is given under a key for which anyone can forge proofs."""

import json
from dataclasses import replace

import pytest

import prover
from prover import ForgeableKeyWarning, InputError, ProofPoints
from prover.circom import verifier_contract
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verification.forgery import forgery_risk
from tests.cases import CASE, CASES
from tests.reference import Setup
from tests.reference.circuits import chain
from tests.reference.groth16 import R, divide, dot, g1, g2

SETUP = Setup(chain(8, public_count=2), "bellman")
KEY, SIGNALS = SETUP.verifying_key(), [123, 456]
X = dot([1, *SIGNALS], SETUP.ic)


@pytest.mark.parametrize("ratio", [1, -1, 2, divide(-3, 7)], ids=["1", "-1", "2", "-3/7"])
def test_a_made_up_proof_is_valid_only_on_request(ratio):
    key = replace(KEY, gamma_g2=g2(ratio * SETUP.delta))
    forged = ProofPoints(KEY.alpha_g1, KEY.beta_g2, g1(-ratio * X % R))
    with pytest.raises(InputError, match=r"the verifying key: anyone can forge .*insecure_key=True"):
        prover.verify(key, SIGNALS, forged)
    with pytest.warns(ForgeableKeyWarning, match="the verifying key: anyone can forge"):
        assert prover.verify(key, SIGNALS, forged, insecure_key=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"beta_g2": KEY.delta_g2}, "delta is a known multiple of beta"),
        ({"gamma_g2": KEY.beta_g2}, "gamma is a known multiple of beta"),
        ({"delta_g2": g2(1)}, "delta is a known multiple of the generator"),
        ({"gamma_g2": g2(1), "delta_g2": g2(5)}, "delta is a known multiple of gamma"),
        ({"beta_g2": g2(-1)}, "beta is a known multiple of the generator"),
        ({"alpha_g1": g1(1)}, "alpha is a known multiple of the generator"),
        ({"alpha_g1": g1(0)}, "alpha is infinity"),
        ({"gamma_g2": g2(0)}, "gamma is infinity"),
        ({"ic": (g1(0), *KEY.ic[1:])}, "point 0 of IC is infinity"),
        ({"ic": (*KEY.ic[:2], g1(0))}, "point 2 of IC is infinity"),
        ({"ic": (*KEY.ic[:2], g1(-2 * SETUP.ic[1]))}, "point 2 of IC is a known multiple of point 1 of IC"),
        ({"ic": (KEY.alpha_g1, *KEY.ic[1:])}, "point 0 of IC is a known multiple of alpha"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_cause_is_named(change, cause):
    with pytest.raises(InputError, match=f"anyone can forge proofs for this key: {cause};"):
        prover.verify(replace(KEY, **change), SIGNALS, SETUP.proof(1, 2))


def test_only_the_degenerate_real_key_is_forgeable():
    assert [case for case in CASES if forgery_risk(read_verifying_key(case.vk))] == [CASE["mopro_hashbench"]]


def test_a_contract_follows_the_same_rule_and_loading_only_warns():
    document = json.loads(CASE["multiplier"].vk.read_text())
    document["vk_delta_2"] = document["vk_gamma_2"]
    with pytest.raises(InputError, match="gamma equals delta"):
        verifier_contract(document)
    with pytest.warns(ForgeableKeyWarning, match="gamma equals delta"):
        assert "verifyProof" in verifier_contract(document, insecure_key=True)
    with pytest.warns(ForgeableKeyWarning, match="gamma equals delta"):
        prover.load_verifying_key(document)
