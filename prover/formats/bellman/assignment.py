"""bellman's ProvingAssignment as a NumPy archive (.npz): a witness with its rows already evaluated."""

from dataclasses import dataclass, field

import numpy as np

from field.parameters import BLS12_381, SCALAR_LIMBS, Curve
from prover.files.output import open_outputs
from prover.files.source import AnyPath, Readable, Source
from prover.formats.bellman.npz import Member, read_array, read_members
from prover.formats.data import Densities, Limbs
from prover.formats.detect import Kind, open_as
from prover.formats.scalars import check_side, check_witness, require_shape

_SCALARS, _FLAGS = ("<u8",), ("|b1", "|u1")
_TYPES = {
    **dict.fromkeys(("a", "b", "c", "inputs", "aux"), _SCALARS),
    **dict.fromkeys(("a_aux_density", "b_input_density", "b_aux_density"), _FLAGS),
}
_EXPORT_AGAIN = "export the assignment again, as docs/formats.md describes"


@dataclass(frozen=True)
class AssignmentFile:
    row_count: int
    """With the rows appended for the inputs, without padding."""
    input_count: int
    """With the constant ONE."""
    wire_count: int
    source: Source = field(repr=False)
    members: dict[str, Member] = field(repr=False)
    curve: Curve = BLS12_381

    def read_densities(self) -> Densities:
        # The appended rows put every input in A.
        a, b = np.ones((2, self.wire_count), np.uint8)
        self._read("a_aux_density", a[self.input_count :])
        self._read("b_input_density", b[: self.input_count])
        self._read("b_aux_density", b[self.input_count :])
        return Densities(a != 0, b != 0)

    def read_into(self, witness: Limbs, a: Limbs, b: Limbs, c: Limbs) -> None:
        """Fill exactly wire_count rows of `witness` and row_count rows of the others, and check their range."""
        require_shape(witness, self.wire_count)
        self._read("inputs", witness[: self.input_count])
        self._read("aux", witness[self.input_count :])
        check_witness(self.source.path, witness, self.curve)
        for name, out in (("a", a), ("b", b), ("c", c)):
            require_shape(out, self.row_count)
            self._read(name, out)
            check_side(self.source.path, name, out, self.curve)

    def _read(self, name: str, out: np.ndarray) -> None:
        read_array(self.source, self.members[name], out)


def open_assignment(given: Readable) -> AssignmentFile:
    """Read the arrays' headers alone, so that the caller can compare the counts with its key before any inflating."""
    source, _ = open_as(given, "an assignment (.npz)", Kind.ASSIGNMENT)
    members = read_members(source, _TYPES)
    rows, inputs, aux = ((*members[name].shape, 0)[0] for name in ("a", "inputs", "aux"))
    lengths = dict(zip(_TYPES, (rows, rows, rows, inputs, aux, aux, inputs, aux), strict=True))
    for name, member in members.items():
        shape = (lengths[name], SCALAR_LIMBS) if _TYPES[name] is _SCALARS else (lengths[name],)
        if member.shape != shape:
            raise source.error(f"array {name} has the shape {member.shape}, not {shape}", _EXPORT_AGAIN)
    if inputs == 0:
        raise source.error("array inputs is empty, but must start with the constant 1", _EXPORT_AGAIN)
    if rows < inputs:
        raise source.error(f"has {rows:,} rows, too few to end with one for each of {inputs:,} inputs", _EXPORT_AGAIN)
    return AssignmentFile(rows, inputs, inputs + aux, source, members)


def write_assignment(
    path: AnyPath, witness: Limbs, a: Limbs, b: Limbs, c: Limbs, input_count: int, densities: Densities
) -> None:
    """The arrays are stored, not deflated, so that they load at the speed of the disk."""
    arrays = {
        "a": a,
        "b": b,
        "c": c,
        "inputs": witness[:input_count],
        "aux": witness[input_count:],
        "a_aux_density": densities.a[input_count:],
        "b_input_density": densities.b[:input_count],
        "b_aux_density": densities.b[input_count:],
    }
    with open_outputs([path], private=True) as (file,):
        np.savez(file, **{name: np.ascontiguousarray(array) for name, array in arrays.items()})  # type: ignore[arg-type]
