"""The circuit of each shape, and its inputs for a partition."""

import functools
from typing import Any

from prover.circuit.builder import ConstraintSystem
from prover.circuit.compiled import Circuit
from prover.filecoin.circuits.porep import porep_inputs, write_porep
from prover.filecoin.circuits.post import post_inputs, write_post
from prover.filecoin.circuits.snap import snap_inputs, write_snap
from prover.filecoin.parameters import CURVE, Kind, Shape
from prover.filecoin.vanilla.records import Scalars, Vanilla

_WRITERS = {"porep": write_porep, "window": write_post, "winning": write_post, "snap": write_snap}
_INPUTS: dict[str, Any] = {"porep": porep_inputs, "window": post_inputs, "winning": post_inputs, "snap": snap_inputs}


def circuit_for(kind: Kind, sector_size: int | str) -> Circuit:
    """Built on first use, in seconds, and then kept."""
    return _circuit_of(Shape(kind, sector_size))  # type: ignore[arg-type]


@functools.cache
def _circuit_of(shape: Shape) -> Circuit:
    system = ConstraintSystem(CURVE)
    _WRITERS[shape.kind](system, shape)
    return system.compile()


def inputs_of(shape: Shape, partition: Vanilla) -> dict[str, Scalars]:
    """What the shape's circuit takes in `witness` and `pack`."""
    signals = _circuit_of(shape).signals
    inputs = _INPUTS[shape.kind](shape, partition)
    return {name: values.reshape(*signals[name].wires.shape, values.shape[-1]) for name, values in inputs}
