"""A GPU as a value: what planning needs to know of it, with or without that GPU at hand."""

import math
import re
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import Path

_WIDE_PRODUCTS_A_CYCLE = 32
"""Of 32 by 32 bits, on one multiprocessor. It is the same from Turing to Blackwell."""
_PCIE_4, _PCIE_5 = 31.5, 63.0
"""GB/s in one direction, on 16 lanes."""
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_FIGURES = {
    "processors": Integral,
    "clock_ghz": Real,
    "memory_bytes": Integral,
    "memory_gb_per_second": Real,
    "bus_gb_per_second": Real,
}


@dataclass(frozen=True)
class Card:
    name: str
    processors: int
    """Streaming multiprocessors."""
    clock_ghz: float
    """The boost clock."""
    memory_bytes: int
    memory_gb_per_second: float
    bus_gb_per_second: float = _PCIE_4
    """From the host."""

    def __post_init__(self) -> None:
        for name, kind in _FIGURES.items():
            value, what = getattr(self, name), "integer" if kind is Integral else "number"
            if not (isinstance(value, kind) and 0 < getattr(self, name) < math.inf):
                raise ValueError(f"a card's {name} must be a positive {what}, not {value!r}")

    def __str__(self) -> str:
        return self.name

    @property
    def usable_bytes(self) -> int:
        """What is left beside the driver's own memory, roughly."""
        return self.memory_bytes * 97 // 100

    @property
    def word_products_per_second(self) -> float:
        return self.processors * self.clock_ghz * 1e9 * _WIDE_PRODUCTS_A_CYCLE


CARDS = {
    card.name: card
    for card in (
        Card("rtx-3090", 82, 1.695, 24 * 2**30, 936, _PCIE_4),
        Card("rtx-4090", 128, 2.52, 24 * 2**30, 1008, _PCIE_4),
        Card("rtx-5070-ti", 70, 2.452, 16 * 2**30, 896, _PCIE_5),
        Card("rtx-5090", 170, 2.407, 32 * 2**30, 1792, _PCIE_5),
        Card("l40s", 142, 2.52, 48 * 10**9, 864, _PCIE_4),
        Card("a100", 108, 1.41, 80 * 2**30, 2039, _PCIE_4),
        Card("h100", 132, 1.98, 80 * 2**30, 3350, _PCIE_5),
        Card("h200", 132, 1.98, 141 * 2**30, 4800, _PCIE_5),
    )
}
"""NVIDIA's specifications. The last three are the SXM modules, and the L40S has its error correction on."""


def card_named(card: Card | str) -> Card:
    """A name of the table, which changed figures may follow: "rtx-4090,bus_gb_per_second=15.75"."""
    if isinstance(card, Card):
        return card
    name, *changes = (part.strip() for part in str(card).lower().split(","))
    if (name := "-".join(name.split())) not in CARDS:
        raise ValueError(f"unknown card {name!r}: choose {', '.join(CARDS)}, and change the figures that differ")
    figures = {}
    for change in changes:
        figure, _, value = (part.strip() for part in change.partition("="))
        if figure not in _FIGURES or figure in figures or not re.fullmatch(r"[0-9]+(\.[0-9]+)?(e[0-9]{1,2})?", value):
            raise ValueError(f"{change!r} is not FIGURE=NUMBER, with each of {', '.join(_FIGURES)} at most once")
        figures[figure] = int(number) if (number := float(value)).is_integer() else number
    return replace(CARDS[name], name=",".join([name, *changes]), **figures)  # type: ignore[arg-type]


def bus_rate(address: str) -> float:
    """The most GB/s of a PCIe device's link, as Linux gives it, or else that of PCIe 4."""
    folder = _PCI_DEVICES / address
    try:
        transfers, lanes = (float((folder / f"max_link_{name}").read_text().split()[0]) for name in ("speed", "width"))
    except (OSError, ValueError):
        return _PCIE_4
    return transfers * lanes / 8 * 128 / 130 or _PCIE_4
