"""Proofs have r = 0, so s and t alone hide the witness: both must be used, and be fresh for every proof."""

import itertools
import random

import pytest

from prover import ProofError, Prover, ProvingKey
from prover.protocol import groth16
from tests.pipeline.support import Workload
from tests.reference import write_files
from tests.reference.groth16 import R, dot, g1, g2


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


@pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")
@pytest.mark.parametrize("forgeable", [False, True])
def test_a_proof_whose_a_is_infinity_is_never_returned(device, workload, tmp_path, monkeypatch, forgeable):
    """The key's maker has guessed the witness, and chosen alpha to cancel its part of A."""
    sample = workload.samples[0]
    honest = sample.files.setup
    alpha = -dot(sample.circuit.witness, honest.u) % R
    chosen = iter([honest.tau, alpha, honest.beta, honest.delta if forgeable else honest.gamma, honest.delta])
    with monkeypatch.context() as patch:
        patch.setattr(random.Random, "randrange", lambda *_: next(chosen))
        files = write_files(sample.circuit, "bellman", tmp_path)
    by_hand = ProvingKey.load(files.key, r1cs=files.r1cs, device=device)
    with Prover(files.key, r1cs=files.r1cs, device=device) as prover:
        for prove, blinding in itertools.product((prover.prove, by_hand.prove), (None, (0, 5))):
            with pytest.raises(ProofError, match="A is infinity"):
                prove(sample.witness(), insecure_blinding=blinding)
        assert all("A is infinity" in str(result) for result in prover.prove_each([sample.witness()] * 3))
        assert prover.prove(workload.samples[1].witness()).a
