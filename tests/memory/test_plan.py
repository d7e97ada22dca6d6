"""Plans for keys too large to load here."""

from dataclasses import replace

import pytest

from field.device import get_device
from field.parameters import BLS12_381
from prover.memory.budget import Budget
from prover.memory.plan import CHUNK_SLOTS, CircuitNeeds, plan_memory
from prover.protocol.key import KeyShape

POREP = replace(KeyShape.planned(BLS12_381, 130_278_869, 130_170_221, 327, 129_800_000, 33_100_000), derived="derived")
TEMPLATES = CircuitNeeds(table_bytes=60 << 20, packed_scalars=40_000)


def plan_in(gibibytes, key=POREP):
    budget = Budget(get_device("cpu"), None, None, "h200")
    budget.gpu.limit, budget.host.limit = int(gibibytes * 2**30), 2**50
    return plan_memory(budget, key, TEMPLATES)


@pytest.mark.parametrize("gibibytes", [15.5, 16, 18, 23, 48, 76])
def test_a_sector_fits_each_budget_and_shares_a_pass(gibibytes):
    plan = plan_in(gibibytes)
    assert plan.device_bytes <= gibibytes * 2**30
    assert plan.shared_pass > 1
    assert plan.classifies_quotient == (gibibytes == 76)


def test_only_a_derived_key_classifies_its_quotient():
    assert not plan_in(76, replace(POREP, derived=None)).classifies_quotient


def test_a_key_far_beyond_the_budget_gets_long_chunks():
    plan = plan_in(16)
    assert CHUNK_SLOTS * plan.chunk_bytes > plan.scratch_bytes / 2
