"""Work on vectors that may be too long for the device. Those lie on the host, and visit it a piece at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from field.arrays import rows
from field.arrays.elements import FieldVector, vector_over
from field.arrays.points import PointVector
from field.arrays.storage import allocate, copy_into, working_on
from field.arrays.vector import Vector
from field.device import Device, get_device
from field.device.workspace import workspace
from field.fields import FieldType
from ntt.one_call import ntt
from ntt.points import points_to_reversed

V = TypeVar("V", bound=Vector)
Factors = Callable[[slice], FieldVector]
"""Gives the scalars for a piece, on any device."""

PIECE = {True: 2**22, False: 2**14}
"""Values that a GPU, or the CPU, takes at a time."""
_SCRATCH_BYTES = 3 << 30


def store(target: Vector, source: Vector) -> None:
    """target[:] = source, wherever each lies. It does nothing where they are the same memory."""
    if target.device is source.device:
        if target._array.address != source._array.address:
            copy_into(target._array, source._array)
    elif target.device.is_gpu:
        with working_on(target.device, target._array) as stream:
            stream.upload(target._array, source.montgomery_limbs())
    else:
        with working_on(source.device, source._array) as stream:
            stream.download(target.montgomery_limbs(), source._array)


def moved(vector: V, device: Device) -> V:
    """The vector itself if it lies there, or else a copy."""
    if vector.device is device:
        return vector
    store(copy := vector._of(allocate(device, vector._kind, len(vector))), vector)
    return copy


@dataclass(frozen=True)
class Piecewise:
    device: Device
    advance: Callable[[float], object] = lambda share: None
    """Is told of each share of a long step that is done. A step's shares add up to about 1."""

    def weighted(self, weight: float) -> "Piecewise":
        return replace(self, advance=lambda share: self.advance(share * weight))

    def room(self) -> int:
        """The bytes that the device can spare for vectors."""
        kept = sum(each.nbytes for each in workspace.contents() if each.device == self.device.name)
        free = self.device.memory()[0] + kept
        return max(free - _SCRATCH_BYTES, free // 4)

    def home(self, nbytes: int) -> Device:
        """Where vectors of this size in all should lie."""
        return self.device if nbytes <= self.room() else get_device("cpu")

    def pieces(self, length: int) -> Iterator[slice]:
        step = PIECE[self.device.is_gpu]
        return (slice(first, min(length, first + step)) for first in range(0, length, step))

    def at(self, vector: V, piece: slice) -> Any:
        return moved(vector[piece], self.device)

    def powers(self, field: FieldType, base: int, scale: int = 1) -> Factors:
        """scale * base^i."""

        def of_piece(piece: slice) -> Any:
            powers = vector_over(field).powers(base, piece.stop - piece.start, device=self.device)
            return powers * (scale * pow(base, piece.start, field.modulus) % field.modulus)

        return of_piece

    def scale(self, vector: V, factors: Factors) -> V:
        """In place."""
        for piece in self.pieces(len(vector)):
            store(vector[piece], self.at(vector, piece) * moved(factors(piece), self.device))
        return vector

    def msm(self, points: PointVector, scalars: Factors) -> Any:
        from msm.one_call import msm  # only the checks need it

        total = points.group.infinity
        for piece in self.pieces(len(points)):
            total += msm(self.at(points, piece), moved(scalars(piece), self.device))
        return total

    def transform(self, vector: V, root: int, scale: int = 1) -> V:
        """The NTT times `scale`, in place."""
        if vector.device is not self.device and vector._array.nbytes > self.room():
            return self._transform_halves(vector, root, scale)
        visitor: Any = moved(vector, self.device)
        if isinstance(visitor, PointVector):
            with working_on(self.device, visitor._array) as stream:
                points_to_reversed(stream, visitor._array, root, scale, self.advance)
            rows.reverse_order(visitor._array)
        else:
            ntt(visitor, root=root, out=visitor)
            if scale != 1:
                self.scale(visitor, lambda _: type(visitor)([scale], device=self.device))
        store(vector, visitor)
        return vector

    def interpolate(self, vector: V, root: int, scale: int = 1) -> V:
        """The inverse NTT times `scale`, in place."""
        r = vector._prime.curve.r
        return self.transform(vector, pow(root, -1, r), scale * pow(len(vector), -1, r) % r)

    def _transform_halves(self, vector: V, root: int, scale: int) -> V:
        """One stage by pieces leaves two transforms of half the size: of the even places, and of the odd."""
        half = len(vector) // 2
        field = vector._prime.scalars
        twiddles = self.powers(field, root)
        low, high = vector[:half], vector[half:]
        for piece in self.pieces(half):
            p, q = self.at(low, piece), self.at(high, piece)
            store(low[piece], p + q)
            store(high[piece], (p - q) * twiddles(piece))
        for part in (low, high):
            self.weighted(1 / 2).transform(part, root * root % field.modulus, scale)
        limbs = vector.montgomery_limbs()
        limbs[:] = limbs.reshape(2, half, -1).swapaxes(0, 1).reshape(limbs.shape)
        return vector
