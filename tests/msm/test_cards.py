import dataclasses
import json

import pytest

from field import G1, G2, Card, FrVector, G1Vector
from field.device.card import CARDS, card_named
from msm import msm
from msm.cost import stages
from msm.one_call import plan_for
from msm.plan import choose_plan, plan_ones
from prover import InputError, Prover, describe
from tests import command
from tests.cases import CASE, FIXED_R, FIXED_S

groth16 = command.groth16
MIMC = CASE["mimc"]
GIB = 2**30


def traffic(plan, count):
    return sum(work.bytes for work in stages(plan.group, plan.counts(count)).values())


def test_a_card_is_named_as_people_type_it():
    assert card_named(" RTX 4090") == CARDS["rtx-4090"]
    own = card_named("rtx-4090, processors=76, memory_bytes=16e9, bus_gb_per_second = 15.75")
    assert dataclasses.astuple(own)[1:] == (76, 2.52, 16 * 10**9, 1008, 15.75)
    assert own.name != "rtx-4090"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rtx-409", "unknown card 'rtx-409': choose rtx-3090"),
        ("h100,cores=3", "'cores=3' is not FIGURE=NUMBER"),
        ("h100,clock_ghz=1,5", "'5' is not FIGURE=NUMBER"),
        ("h100,clock_ghz=1,clock_ghz=2", "at most once"),
        ("h100,clock_ghz=nan", "is not FIGURE=NUMBER"),
        ("h100,processors=0", "processors must be a positive integer"),
        ("h100,processors=1.5", "processors must be a positive integer"),
    ],
)
def test_a_mistaken_card_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Prover(MIMC.key, card=text)


def test_a_card_with_less_bandwidth_moves_fewer_bytes(device):
    count = 2**24
    slow, fast = (choose_plan(G1, device, count, card=CARDS[name]) for name in ("rtx-4090", "h100"))
    assert slow.pair_rounds == 0 < fast.pair_rounds
    assert traffic(slow, count) < 60e9 < traffic(fast, count)
    assert plan_ones(slow, count, 8 * GIB).pair_rounds == 0 < plan_ones(fast, count, 8 * GIB).pair_rounds


@pytest.mark.parametrize("group", [G1, G2], ids=str)
@pytest.mark.parametrize("figure", ["processors", "clock_ghz", "memory_gb_per_second"])
def test_a_better_card_is_predicted_to_be_faster(device, group, figure):
    card = CARDS["rtx-3090"]
    better = dataclasses.replace(card, **{figure: 2 * getattr(card, figure)})
    before, after = (choose_plan(group, device, 2**22, card=each).cost(2**22) for each in (card, better))
    assert before / 2 < after < before


def test_an_msm_keeps_within_the_cards_memory(device):
    small = Card("mine", 4, 1.0, 2**20, 100)
    points, scalars = G1Vector.random(3000, seed=1, device=device), FrVector.random(3000, seed=2, device=device)
    assert msm(points, scalars, card=small) == msm(points, scalars, card="rtx-5090") == msm(points, scalars)
    assert plan_for(G1, device.name, 3000, card=small).scratch_bytes < 2**19
    with pytest.raises(ValueError, match="but mine has"):
        plan_for(G1, device, 9000, card=small)


def test_a_prover_plans_for_the_card(device):
    card = dataclasses.replace(CARDS["rtx-4090"], memory_bytes=GIB + 40 * 2**20)
    with Prover(MIMC.key, r1cs=MIMC.r1cs, device=device, card=card) as prover:
        assert prover.memory_plan.card == card
        assert GIB < prover.memory_plan.device_bytes <= card.usable_bytes
        assert (
            prover.prove(MIMC.witness, insecure_blinding=(FIXED_R, FIXED_S)).to_bytes() == MIMC.proof_fixed.read_bytes()
        )
    with pytest.raises(InputError, match="needs at least"):
        Prover(MIMC.key, device=device, card="rtx-4090,memory_bytes=1e9")


def test_a_keys_plan_needs_no_gpu(groth16):
    facts = describe(MIMC.key, device="cuda:99", card="rtx-5070-ti").facts
    assert facts["plan for"] == "rtx-5070-ti, with 15.52GiB to use"
    assert facts["  h"].endswith("resident") and "  multiples" in facts
    assert "which is too little" in groth16("info", MIMC.key, "--card", "h100,memory_bytes=1e9").stdout
    assert "128 multiprocessors at 2.52 GHz" in groth16("info", "--card", "rtx-4090").stdout


def test_a_benchmark_labels_its_prediction(groth16, tmp_path):
    groth16("bench", "msm-g1", "--log-size", 8, "--repeats", 1, "--card", "l40s", "--json", tmp_path / "runs.json")
    record = json.loads((tmp_path / "runs.json").read_text())
    assert record["verified"] and record["predicted_for"] == "l40s" and 0 < record["predicted_seconds"] < 0.01
    assert "but rtx-3090 has" in groth16("bench", "msm-g1", "--log-size", 28, "--card", "rtx-3090").error(2)
