"""Proofs have r = 0, so s and t alone hide the witness: both must be used, and be fresh for every proof."""

import itertools

import pytest

from prover import ProofError
from prover.protocol import groth16
from tests.pipeline.support import Workload
from tests.reference.groth16 import R, g1, g2


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload.write("bellman", tmp_path_factory.mktemp("bellman"))


def test_each_proof_has_its_own_s_and_t(device, workload, monkeypatch):
    drawn, draw, sample = [], groth16.draw_blinding, workload.samples[0]
    monkeypatch.setattr(groth16, "draw_blinding", lambda *given: drawn.extend(new := draw(*given)) or new)
    with workload.prover(device) as prover:
        proofs = [prover.prove(sample.witness()), *prover.prove_many([sample.witness()] * 9)]
    secrets = list(itertools.chain.from_iterable((each.s, each.t) for each in drawn))
    assert len(set(secrets)) == 2 * len(proofs) and min(secrets) > 2**200
    for proof, (r, s, t, _) in zip(proofs, drawn, strict=True):
        a, b, c = sample.files.setup.logarithms(r, s)
        assert (proof.points.a, proof.points.b, proof.points.c) == (g1(a * pow(t, -1, R)), g2(b * t), g1(c))


def test_an_a_at_infinity_is_never_shown():
    with pytest.raises(ProofError, match="A is infinity"):
        groth16.require_hidden(None, "the key")
