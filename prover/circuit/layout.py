"""Where copies of a circuit lie among the wires of a larger one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Wires = NDArray[np.uint32]


@dataclass(frozen=True, eq=False)
class Layout:
    """A circuit's first wires are its ports: the constant, the inputs and the outputs. They may lie anywhere.

    Its other wires stay together and in order.
    """

    ports: Wires
    """Of shape [copies, ports]."""
    bases: Wires
    """The first of each copy's other wires."""

    @staticmethod
    def in_place(port_count: int) -> "Layout":
        return Layout(np.arange(port_count, dtype=np.uint32)[None], np.array([port_count], np.uint32))

    def locate(self, wires: Wires) -> Wires:
        """Where some wires of the circuit lie in each copy, with the copies along a new first axis."""
        located = np.empty((len(self.bases), wires.size), np.uint32)
        self.locate_into(located, wires.ravel())
        return located.reshape(len(self.bases), *wires.shape)

    def locate_into(self, out: Wires, wires: Wires) -> None:
        port_count = self.ports.shape[1]
        # A port's difference wraps around, and is then overwritten.
        np.add(self.bases[:, None], wires - np.uint32(port_count), out=out)
        at_ports = np.flatnonzero(wires < port_count)
        out[:, at_ports] = self.ports[:, wires[at_ports]]

    def within(self, outer: "Layout") -> "Layout":
        """Every copy within every copy of `outer`."""
        return Layout(outer.locate(self.ports).reshape(-1, self.ports.shape[1]), outer.locate(self.bases).ravel())
