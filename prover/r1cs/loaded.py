"""A structured circuit on a device: its witnesses, its sparse products and their transposes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from field.device.base import DeviceArray, HostArray, Stream
from field.device.kernel import Kernel
from field.device.kinds import I64, U8, U32, Kind
from field.integers import round_up
from prover.r1cs.copy_kernels import SCALAR_WORDS, multiply_copies, place_inputs, spread_copies
from prover.r1cs.structure import Structure

_ALIGNMENT = 32


def _tables(structure: Structure) -> list[HostArray]:
    """Every array that its kernels read, once each."""
    arguments: list[Any] = [structure.input_wires]
    for launch in structure.program:
        arguments += launch.arguments
    for copies in structure.copies:
        arguments.append(copies.rows.table)
        arguments += (each for bands in copies.rows.bands.values() for band in bands for each in copies.arguments(band))
    return list({id(each): each for each in arguments if isinstance(each, np.ndarray)}.values())


def device_bytes(structure: Structure) -> int:
    return sum(round_up(table.nbytes, _ALIGNMENT) for table in _tables(structure))


def kernels_of(structure: Structure) -> list[Kernel]:
    """Those that a proof launches."""
    program = (launch.kernel for launch in structure.program)
    return list(dict.fromkeys([place_inputs[structure.field], multiply_copies[structure.field], *program]))


class LoadedStructure:
    """It only reads its device memory, so streams and threads may share it. All values are plain."""

    def __init__(self, structure: Structure, stream: Stream, allocate: Callable[[Kind, int], DeviceArray]) -> None:
        self.structure, self._on_device = structure, {}
        kinds = {np.dtype(np.uint32): U32, np.dtype(np.int64): I64, np.dtype(np.uint64): structure.field}
        memory = allocate(U8, device_bytes(structure))
        for table in _tables(structure):
            self._on_device[id(table)] = part = memory[: table.nbytes].view(kinds[table.dtype])
            stream.upload(part, table)
            memory = memory[round_up(table.nbytes, _ALIGNMENT) :]
        stream.synchronize()

    def _launch(self, stream: Stream, kernel: Kernel, blocks: int, *arguments: Any) -> None:
        located = (self._on_device[id(each)] if isinstance(each, np.ndarray) else each for each in arguments)
        stream.launch(kernel, blocks, *located)

    def place(self, stream: Stream, packed: DeviceArray, witness: DeviceArray) -> None:
        """Puts what `Circuit.pack` gave on its wires."""
        structure = self.structure
        packed, witness = packed[: structure.input_count], witness[: structure.wire_count]
        if structure.input_wires is None:
            stream.copy(witness, packed)
        else:
            wires = self._on_device[id(structure.input_wires)]
            stream.launch_over(place_inputs[structure.field], len(packed), witness, packed, wires, len(packed))

    def synthesize(self, stream: Stream, witness: DeviceArray) -> None:
        """Computes every other wire, after `place`."""
        witness = witness[: self.structure.wire_count]
        for launch in self.structure.program:
            self._launch(stream, launch.kernel, launch.blocks, witness, *launch.arguments)

    def evaluate(self, stream: Stream, side: str, witness: DeviceArray, out: DeviceArray, least_wire: int = 0) -> None:
        """A.w, B.w or C.w. What lies past the last constraint is left alone."""
        structure, run = self.structure, functools.partial(self._launch, stream)
        arrays = out, witness[: structure.wire_count], least_wire
        structure.over_rows(run, multiply_copies[structure.field], side, 0, len(out), *arrays)

    def spread(self, stream: Stream, side: str, weights: DeviceArray, columns: DeviceArray, first_row: int = 0) -> None:
        """Adds weights[i] times row first_row + i to the columns, which hold a sum for each word of each wire."""
        structure, run = self.structure, functools.partial(self._launch, stream)
        arrays = columns[: SCALAR_WORDS * structure.wire_count], weights
        structure.over_rows(run, spread_copies[structure.field], side, first_row, first_row + len(weights), *arrays)
