"""The memory that a key will need, found by asking the planner, so that the two cannot disagree."""

import bisect
from collections.abc import Callable
from typing import NamedTuple

from field.device import Device
from field.device.card import Card
from prover.errors import InputError
from prover.formats.data import Constraints
from prover.memory.budget import Budget, format_size, parse_size
from prover.memory.circuit import CircuitFacts, prepare_flat
from prover.memory.plan import CircuitNeeds, MemoryPlan, plan_memory
from prover.protocol.key import KeyShape

_UNLIMITED = 2**50


class Need(NamedTuple):
    device: int
    host: int


class Needs(NamedTuple):
    """For one witness at a time."""

    at_full_speed: Need
    least: Need
    """With the least device memory."""
    on_the_card: MemoryPlan | None
    """If one is named, and the key fits it."""


def memory_needs(key: KeyShape, constraints: Constraints | None, device: Device, card: Card | None) -> Needs:
    circuit = prepare_flat(key, constraints, CircuitFacts()).needs if constraints else CircuitNeeds()
    budget = Budget(device, None, None, card)

    def plan(device_limit: int, host_limit: int) -> MemoryPlan | None:
        budget.gpu.limit, budget.host.limit = device_limit, host_limit
        try:
            return plan_memory(budget, key, circuit)
        except InputError:
            return None

    best = plan(_UNLIMITED, _UNLIMITED)
    assert best is not None
    # The host's share must fit the budget as a user reads and types it, which is rounded up.
    least = _least(lambda limit: plan(limit, _UNLIMITED))
    typed = parse_size(format_size(least))
    return Needs(
        Need(best.device_bytes, _least(lambda limit: plan(_UNLIMITED, limit))),
        Need(least, _least(lambda limit: plan(typed, limit))),
        plan(card.usable_bytes, _UNLIMITED) if card else None,
    )


def _least(plan: Callable[[int], MemoryPlan | None]) -> int:
    return bisect.bisect_left(range(_UNLIMITED), True, key=lambda limit: plan(limit) is not None)
