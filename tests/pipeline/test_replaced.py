"""A caller's own MSM or quotient gives the peers' proofs, and takes the blame for a wrong one."""

import pytest

from field import FrVector, G1Vector, G2Vector
from field.parameters import BLS12_381
from msm import msm
from ntt import ntt
from prover import InputError, ProofError, Prover, ProvingKey
from prover.pipeline import backend
from tests.cases import CASE
from tests.pipeline.support import FIXED, Workload, assert_whole, chaotic, expected_of, prove_each


def by_ntt(a, b, c):
    a, b, c = (ntt(ntt(values, inverse=True), coset=7) for values in (a, b, c))
    return ntt((a * b - c) / (pow(7, len(a), BLS12_381.r) - 1), inverse=True, coset=7)


STAGES = {"msm": lambda p, s: (p * s).sum(), "quotient": by_ntt, "window_bits": 3}


def content(case, proof):
    return proof.to_bytes() if case.convention == "bellman" else proof.to_json().encode()


@pytest.fixture(scope="module", params=["snarkjs", "bellman"])
def workload(request, tmp_path_factory):
    return Workload.write(request.param, tmp_path_factory.mktemp(request.param))


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("case", [CASE["mixed"], CASE["mimc"]], ids=str)
def test_the_peers_proof_byte_for_byte(device, case, stage):
    with Prover(case.key, r1cs=case.r1cs, device=device, **{stage: STAGES[stage]}) as prover:
        assert content(case, prover.prove(case.witness, insecure_blinding=FIXED)) == case.proof_fixed.read_bytes()


@pytest.mark.parametrize("case", [CASE["mixed"], CASE["mimc"]], ids=str)
def test_the_plain_backend_gives_the_peers_proof(device, case):
    key = ProvingKey.load(case.key, r1cs=case.r1cs if case.convention == "bellman" else None, device=device)
    assert content(case, key.prove(case.witness, insecure_blinding=FIXED)) == case.proof_fixed.read_bytes()
    assert key.prove(case.witness).points != key.prove(case.witness).points


@pytest.mark.parametrize("stages", [{"msm": msm, "quotient": by_ntt}, {"window_bits": 9}], ids=["functions", "window"])
def test_with_a_key_that_streams(device, workload, stages):
    samples = workload.in_turns(2)
    with workload.streaming_prover(chaotic(device), **stages) as prover:
        assert prove_each(prover, [samples[0].witness(), samples[1].evaluated()]) == expected_of(samples)
        assert_whole(prover)


@pytest.mark.parametrize("queries", [["h"], ["l"], ["b_g2", "a", "l", "b_g1"]], ids="+".join)
def test_some_queries_alone(device, workload, queries):
    samples = workload.in_turns(2)
    with workload.prover(chaotic(device), msm=dict.fromkeys(queries, msm)) as prover:
        assert prove_each(prover, [sample.witness() for sample in samples]) == expected_of(samples)
        assert_whole(prover)
    names = {span.name for span in prover.timeline.spans if span.name.lower().startswith("msm ")}
    assert names == {f"{'msm' if name in queries else 'MSM'} {name}" for name in ("a", "b_g1", "b_g2", "l", "h")}


def test_one_querys_wrong_msm_is_named(device):
    case, wrong = CASE["mixed"], {"h": lambda p, s: msm(p[1:], s[1:])}
    with Prover(case.key, device=device, msm=wrong) as prover, pytest.raises(ProofError, match="MSM of h, <lambda>"):
        prover.prove(case.witness)
    with pytest.raises(ProofError, match="does not verify"):
        ProvingKey.load(case.key, device=device).prove(case.witness, msm=wrong)


def test_the_window_is_forced(device, workload, monkeypatch):
    plans, enqueue = [], backend.enqueue_msm
    monkeypatch.setattr(backend, "enqueue_msm", lambda *a, **k: plans.append(enqueue(*a, **k)) or plans[-1])
    with workload.prover(device, window_bits=13) as prover:
        prover.prove(workload.samples[0].witness())
    assert [plan.window_bits for plan in plans] == [13] * 4


def test_functions_get_their_own_copies_and_show_on_the_timeline(device, workload):
    seen = []

    def vandal(points, scalars):
        seen.append((type(points), type(scalars)))
        result = msm(points, scalars)
        points[:], scalars[:] = None, 0
        return result

    samples = workload.in_turns(2)
    with workload.prover(device, msm=vandal, quotient=by_ntt) as prover:
        assert prove_each(prover, [sample.witness() for sample in samples]) == expected_of(samples)
    assert seen == [(G2Vector, FrVector), *[(G1Vector, FrVector)] * 4] * 2
    names = {span.name for span in prover.timeline.spans if span.kind == "kernel"}
    assert names >= {"by_ntt", "vandal h", "vandal b_g2"} and not names & {"MSM h", "NTTs a"}


@pytest.mark.parametrize("with_circuit", [True, False])
@pytest.mark.parametrize(
    ("stage", "function"),
    [
        ("msm", lambda p, s: msm(p[1:], s[1:])),
        ("msm", lambda p, s: (1, 2)),
        ("msm", lambda p, s: p * s),
        ("quotient", lambda a, b, c: by_ntt(a, b, c) + 1),
        ("quotient", lambda a, b, c: a[:3]),
    ],
    ids=["another point", "off the curve", "no sum", "another polynomial", "too short"],
)
def test_a_wrong_result_is_blamed_on_its_stage(device, workload, stage, function, with_circuit):
    with workload.prover(device, **{stage: function}, **({} if with_circuit else {"r1cs": None})) as prover:
        with pytest.raises(ProofError, match=f"(?i)the replaced {stage}, <lambda>"):
            prover.prove(workload.samples[0].evaluated())
        assert_whole(prover)


@pytest.mark.parametrize(
    "options",
    [
        {"msm": 3},
        {"window_bits": 0},
        {"window_bits": "3"},
        {"msm": msm, "window_bits": 3},
        {"msm": {"H": msm}},
        {"msm": {"h": None}},
    ],
)
def test_bad_stages_are_refused(device, workload, options):
    with pytest.raises(InputError, match=r"function|window|query"):
        workload.prover(device, **options)


def test_a_params_alone_opens_but_cannot_prove(device):
    case = CASE["mimc"]
    key = ProvingKey.load(case.key, device=device)
    assert (len(key.h), key.constraints, len(key.verifying_key.ic)) == (key.domain_size - 1, None, key.public_count + 1)
    assert 2 * key.beta_g1 - key.delta_g1 + key.delta_g1 == key.beta_g1 + key.beta_g1
    with pytest.raises(InputError, match="give r1cs="):
        key.prove(case.witness)
