"""SnarkPack, against the aggregates that Filecoin's own code made."""

import json
import warnings
from dataclasses import replace

import pytest

import prover
from field import G1, G2, Fr, FrVector, G1Vector, G2Vector
from prover import ForgeableKeyWarning, Gt, InputError, ProofError
from prover.files.source import Source
from prover.formats.proofs import proof_to_bytes
from prover.protocol.aggregate import argument, transcript
from prover.protocol.aggregate.record import Aggregate
from prover.protocol.aggregate.srs import Srs
from tests.cases import data_file
from tests.formats.support import patched
from tests.reference import Setup
from tests.reference.circuits import chain
from tests.reference.groth16 import R

KEY, SRS = data_file("snarkpack/stand-in.vk"), data_file("snarkpack/fake-16.srs")
SETUP = Setup(chain(8, public_count=2), "bellman")
OWN_KEY, PUBLIC = SETUP.verifying_key(), SETUP.circuit.public
PROOFS = [SETUP.proof(1, 2), SETUP.proof(3, 4), SETUP.proof(5, 6)]


def files_of(case):
    names = "public.json", "proofs.bin", "aggregate-v2.bin", "transcript-include.bin"
    return (data_file(f"snarkpack/{case}/{name}").read_bytes() for name in names)


def srs_of(a, b):
    lists = [(group, secret) for group in (G1, G2) for secret in (a, b)]
    vectors = (group.generator * FrVector.powers(secret, 4) for group, secret in lists)
    return b"".join(b"\0\0\0\4" + vector.to_bytes(compressed=True) for vector in vectors)


@pytest.fixture(scope="module")
def pair(device):
    return prover.aggregate(OWN_KEY, [PUBLIC] * 2, PROOFS[:2], SRS, device=device)


@pytest.mark.parametrize("case", ["interactive-8", "non-interactive"])
def test_aggregates_equal_filecoins(case, device):
    publics, proofs, expected, context = files_of(case)
    assert prover.aggregate(KEY, publics, proofs, SRS, context=context, device=device) == expected
    assert prover.verify_aggregate(KEY, publics, expected, SRS, context=context)
    assert not prover.verify_aggregate(KEY, publics, expected, SRS, context=context[::-1])
    signals = json.loads(publics)
    for changed in (signals[::-1], [*signals[:-1], [*signals[-1][:-1], 1]]):
        assert not prover.verify_aggregate(KEY, changed, expected, SRS, context=context)


def test_a_change_to_any_one_element_is_refused(pair):
    def variants(value):
        if isinstance(value, Gt):
            yield value * other
        elif hasattr(value, "degree"):
            yield value + (G1, G2)[value.degree - 1].generator
        else:
            rebuild = getattr(value, "_make", list)
            yield from (
                rebuild([*value[:i], new, *value[i + 1 :]]) for i in range(len(value)) for new in variants(value[i])
            )

    other, parsed = prover.pairing(G1.generator, G2.generator), Aggregate.from_bytes(pair, 1)
    changed = [Aggregate(*parts).to_bytes() for parts in variants(list(vars(parsed).values()))]
    assert len(set(changed)) == 6 + 12 + 7 + 4 and parsed.to_bytes() == pair
    verdicts = [prover.verify_aggregate(OWN_KEY, [PUBLIC] * 2, each, SRS) for each in (pair, *changed)]
    assert verdicts == [True] + [False] * len(changed)


def test_signals_chosen_after_the_challenge_are_refused(pair):
    """They keep the weighted sums, and so would pass if the challenge did not depend on them."""
    unbound = prover.aggregate(OWN_KEY, [PUBLIC] * 2, PROOFS[:2], SRS, context=b"constant")
    _, r = transcript.first_challenges(Aggregate.from_bytes(unbound, 1).products[:4], b"constant")
    false = [[int(PUBLIC[0] + r), PUBLIC[1]], [(PUBLIC[0] - 1) % R, PUBLIC[1]]]
    assert prover.verify_aggregate(OWN_KEY, false, unbound, SRS, context=b"constant")

    context = prover.protocol.aggregate.public._context(None, OWN_KEY, [PUBLIC] * 2)
    _, r = transcript.first_challenges(Aggregate.from_bytes(pair, 1).products[:4], context)
    false[0][0] = int(PUBLIC[0] + r)
    assert prover.verify_aggregate(OWN_KEY, false, pair, SRS, context=context)
    assert not prover.verify_aggregate(OWN_KEY, false, pair, SRS)


def test_a_false_proof_is_named_and_cannot_be_hidden():
    proofs = [PROOFS[0], replace(PROOFS[1], c=PROOFS[0].c)]
    with pytest.raises(ProofError, match=r"do not verify \(at index 1\)"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 2, proofs, SRS)
    packed = [proof_to_bytes(proof) for proof in proofs]
    with pytest.raises(ProofError, match=r"\(at index 0, 2\)"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 3, [packed[1], packed[0], packed[0][:48] + bytes(144)], SRS)
    outside = replace(PROOFS[0], a=type(PROOFS[0].a)((0, 2)))
    with pytest.raises(ProofError, match=r"\(at index 0\)"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 2, [outside, PROOFS[1]], SRS)
    with pytest.raises(InputError, match="2 proofs but 3 lists"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 3, packed, SRS)
    vectors = (
        vector([getattr(p, name) for p in proofs])
        for name, vector in zip("abc", (G1Vector, G2Vector, G1Vector), strict=True)
    )
    made = argument.prove(Srs(Source.at(SRS), 2).powers("auto"), *vectors, b"context")
    assert not prover.verify_aggregate(OWN_KEY, [PUBLIC] * 2, made.to_bytes(), SRS, context=b"context")


@pytest.mark.parametrize("count", [1, 3])
def test_a_development_srs_serves_and_says_what_it_is(count, tmp_path, device):
    with pytest.warns(UserWarning, match="for development only"):
        srs = prover.setup_aggregation(tmp_path / "development.srs", count, device=device)
    made = prover.aggregate(OWN_KEY, [PUBLIC] * count, PROOFS[:count], srs, device=device)
    assert [prover.verify_aggregate(OWN_KEY, [PUBLIC] * count, made, each) for each in (srs, SRS)] == [True, False]
    with pytest.raises(InputError, match="exists"):
        prover.setup_aggregation(srs, count)


@pytest.mark.parametrize("secrets", [(3**100, 3**100), (2, 3**100), (3**100, -1)], ids=["equal", "2", "-1"])
def test_a_forgeable_srs_follows_the_rule_for_keys(secrets):
    srs = srs_of(*map(Fr, secrets))
    with pytest.warns(ForgeableKeyWarning, match="the SRS: anyone can forge aggregates"):
        made = prover.aggregate(OWN_KEY, [PUBLIC], PROOFS[:1], srs)
        assert prover.verify_aggregate(OWN_KEY, [PUBLIC], made, srs, insecure_key=True)
    with pytest.raises(InputError, match="the SRS: anyone can forge aggregates"):
        prover.verify_aggregate(OWN_KEY, [PUBLIC], made, srs)


def test_an_srs_that_holds_no_powers_gives_no_aggregate():
    srs = patched(SRS.read_bytes(), 4 + 2 * 48, (5 * G1.generator).to_bytes(compressed=True))
    with pytest.raises(ProofError, match="the SRS may not hold powers"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 2, PROOFS[:2], srs)


def test_unusable_inputs_are_named(pair):
    srs, outsider = SRS.read_bytes(), b"\x80" + bytes(47)  # (0, 2) has order 3
    given = {"key": OWN_KEY, "publics": [PUBLIC] * 2, "proof": pair, "srs": srs}
    for change, message in [
        ({"proof": pair[:-1]}, "has 5,235 bytes, but an aggregate of 2 proofs has 5,236"),
        ({"publics": [PUBLIC] * 3}, "an aggregate of 3 proofs has 8,212"),
        ({"proof": patched(pair, 1488, b"\xff" * 4)}, "claims 4,294,967,295 proofs"),
        ({"proof": patched(pair, 288, b"\1\2")}, "at byte 288, the value is outside the subgroup"),
        ({"proof": patched(pair, 1440, outsider)}, "at byte 1,440, the point is outside"),
        ({"proof": 5}, "cannot be of type int"),
        ({"publics": []}, "from 1 to 524,288 proofs, not 0"),
        ({"publics": [PUBLIC, PUBLIC[:1]]}, "takes 2 public signals, but 1"),
        ({"srs": srs[:-1]}, "is truncated, or is not a SnarkPack SRS"),
        ({"srs": KEY}, "is not a SnarkPack SRS"),
        ({"srs": patched(srs, 52, outsider)}, "in list 0, the point is outside"),
        ({"key": replace(OWN_KEY, gamma_g2=OWN_KEY.delta_g2)}, "anyone can forge proofs"),
        ({"key": data_file("arkworks/bn128.vk.bin"), "insecure_key": True}, "on BLS12-381 only"),
        ({"srs": patched(srs, 4, srs[52:100])}, "start differently"),
        ({"context": b""}, "context is bytes that determine"),
    ]:
        with pytest.raises(InputError, match=message), warnings.catch_warnings(action="ignore"):
            prover.verify_aggregate(**given | change)
    with pytest.raises(InputError, match="serves at most 16 proofs, but this aggregate needs 32"):
        prover.aggregate(OWN_KEY, [PUBLIC] * 17, PROOFS[:1] * 17, srs)
