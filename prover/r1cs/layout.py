"""Where copies of a template lie among the wires of a larger circuit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Wires = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Layout:
    """A template's first wires are its ports, the constant first. They may lie anywhere. The rest stay together."""

    ports: Wires
    """Of shape [copies, ports]."""
    bases: Wires
    """The first of each copy's other wires."""

    @staticmethod
    def in_place(port_count: int) -> "Layout":
        return Layout(np.arange(port_count, dtype=np.uint32)[None], np.array([port_count], np.uint32))

    @staticmethod
    def joined(parts: Sequence["Layout"]) -> "Layout":
        if len(parts) == 1:
            return parts[0]
        return Layout(np.concatenate([part.ports for part in parts]), np.concatenate([part.bases for part in parts]))

    def __len__(self) -> int:
        return len(self.bases)

    def __getitem__(self, copies: slice | NDArray[np.intp]) -> "Layout":
        return Layout(self.ports[copies], self.bases[copies])

    @property
    def arguments(self) -> tuple[Wires, int, Wires]:
        """As kernels take it."""
        return self.ports, self.ports.shape[1], self.bases

    def locate(self, wires: Wires) -> Wires:
        """Where some wires of the template lie in each copy, with the copies along a new first axis."""
        flat, port_count = wires.ravel(), self.ports.shape[1]
        located = self.bases[:, None] + (flat - np.uint32(port_count))  # a port's wraps around, and is overwritten
        at_ports = np.flatnonzero(flat < port_count)
        located[:, at_ports] = self.ports[:, flat[at_ports]]
        return located.reshape(len(self), *wires.shape)

    def within(self, outer: "Layout") -> "Layout":
        """Every copy within every copy of `outer`."""
        return Layout(outer.locate(self.ports).reshape(-1, self.ports.shape[1]), outer.locate(self.bases).ravel())
