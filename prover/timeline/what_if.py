"""From a question about another machine to how much longer each span takes there."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from field.device import get_device
from field.device.card import Card, card_named
from field.groups import G1, G2, Group
from msm.cost import Work, seconds_of, seconds_on
from msm.plan import choose_plan
from prover.errors import InputError
from prover.timeline.replay import replay
from prover.timeline.span import Span, TimelineData, parts_of
from prover.timeline.summary import summarize

_BUS_SHARE = 0.8
"""Of a link's rate, what uploads from pinned memory reach."""
_LEAST_BUS_BOUND = 0.75
"""Uploads that reach less than this share of that were held back by the host."""
_MSM_POINTS = 2**24
_NTT_WORK = Work(products=1600, bytes=192)
"""For each of 2^24 values: twelve products, and three passes over memory."""
_MSM_NAMES = "MSM ", "shared pass "
_MSM_STAGES = "digits", "sort", "pairs", "accumulate", "reduce"
_NTT_NAMES = "NTT", "ntt", "a'b", "ab'"
Timeline = TypeVar("Timeline", bound=TimelineData)


def predict(
    timeline: Timeline,
    upload_gb_per_second: float | None,
    kernel_speed: float | Mapping[str, float],
    card: Card | str | None,
) -> Timeline:
    spans, recorded_on = timeline.spans, timeline.card
    names = {span.name for span in spans if span.kind == "kernel"}
    speeds = _speeds_by_name(names, kernel_speed)
    rate = recorded_rate = summarize(spans, (0.0, 0.0)).upload_gb_per_second
    texts = []
    if card is not None:
        card = _able_card(card, recorded_on, timeline.device_bytes)
        assert recorded_on
        planned_for = timeline.planned_for or recorded_on
        speeds = {name: speed * _speed_on(card, recorded_on, planned_for, name) for name, speed in speeds.items()}
        timeline = replace(timeline, card=card, planned_for=None)
        rate = _rate_on(card, recorded_on, recorded_rate)
        texts.append(card.name)
    if upload_gb_per_second is not None:
        rate = _positive("upload_gb_per_second", upload_gb_per_second)
    if rate != recorded_rate or upload_gb_per_second is not None:
        texts.append(f"uploads at {rate:.3g} GB/s")
    factors = kernel_speed if isinstance(kernel_speed, Mapping) else {"kernels": kernel_speed}
    texts += [f"{name} {factor:.3g} times as fast" for name, factor in factors.items() if factor != 1]

    def stretch(span: Span) -> float:
        if span.kind == "kernel":
            return 1 / speeds[span.name]
        return recorded_rate / rate if recorded_rate and span.kind in ("upload", "stage") else 1.0

    played, bounds = replay(spans, timeline.bounds, stretch)
    prediction = ", then ".join(filter(None, (timeline.prediction, ", ".join(texts) or "no change")))
    return replace(timeline, spans=played, bounds=bounds, prediction=prediction)


def _positive(argument: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 1e-9 < float(value) < 1e12:
        raise InputError(f"{argument} takes a positive number, not {value!r}")
    return float(value)


def _speeds_by_name(names: set[str], given: float | Mapping[str, float]) -> dict[str, float]:
    """A span named "MSM h: sort" takes the factors of that name, of "MSM h" and of "sort"."""
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, _positive("kernel_speed", given))
    keys = {name: {name, *parts_of(name)} for name in names}
    known = {part for name in names for part in parts_of(name)}
    if unknown := [key for key in given if key not in known | names]:
        raise InputError(f"no kernel span is named {unknown[0]!r}: choose from {', '.join(sorted(known))}")
    factors = {key: _positive("kernel_speed", factor) for key, factor in given.items()}
    return {name: math.prod(factors.get(key, 1.0) for key in keys[name]) for name in names}


def _able_card(named: Card | str, recorded_on: Card | None, device_bytes: int) -> Card:
    try:
        card = card_named(named)
    except ValueError as error:
        raise InputError(str(error)) from None
    if recorded_on is None:
        raise InputError("only a timeline that holds its own GPU's figures can be scaled to a card: use kernel_speed")
    if device_bytes > card.usable_bytes:
        raise InputError(
            f"this run held {device_bytes / 2**30:.1f} GiB, but {card} has room for {card.usable_bytes / 2**30:.1f}. "
            "A replay keeps the memory plan, so record a run with that card, or with its gpu_memory"
        )
    return card


def _speed_on(card: Card, recorded_on: Card, planned_for: Card, name: str) -> float:
    """MSMs and NTTs go as a large one does in the cost model. Any other kernel gets the worse of two ratios."""
    if name.startswith(_MSM_NAMES) or name in _MSM_STAGES:
        group = G2 if "b_g2" in name else G1
        return _msm_seconds(recorded_on, planned_for, group) / _msm_seconds(card, card, group)
    if name.startswith(_NTT_NAMES):
        return seconds_of(recorded_on, _NTT_WORK) / seconds_of(card, _NTT_WORK)
    of_multipliers = card.word_products_per_second / recorded_on.word_products_per_second
    return min(of_multipliers, card.memory_gb_per_second / recorded_on.memory_gb_per_second)


def _msm_seconds(card: Card, planned_for: Card, group: Group) -> float:
    plan = choose_plan(group, get_device("cpu"), _MSM_POINTS, card=planned_for)
    return seconds_on(card, group, plan.counts(_MSM_POINTS))


def _rate_on(card: Card, recorded_on: Card, recorded_rate: float) -> float:
    if card.bus_gb_per_second == recorded_on.bus_gb_per_second:
        return recorded_rate
    most = _BUS_SHARE * card.bus_gb_per_second
    was_bus_bound = recorded_rate >= _LEAST_BUS_BOUND * _BUS_SHARE * recorded_on.bus_gb_per_second
    return most if was_bus_bound else min(most, recorded_rate)
