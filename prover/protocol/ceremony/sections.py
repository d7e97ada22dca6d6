"""A file's sections of points on their way to the device and back."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from field.arrays.points import PointVector, vector_of_points
from field.arrays.storage import download, upload, working_on
from field.encoding import Decoder
from field.groups import groups_of
from field.parameters import Curve
from field.subgroup import outsiders
from prover.files.background import Background
from prover.files.output import open_outputs
from prover.files.source import AnyPath, bytes_of, file_error
from prover.formats.detect import Kind, kind_of
from prover.formats.key_file import PointSection
from prover.protocol.keygen.piecewise import Piecewise, store
from prover.protocol.verification.verifier import OUTSIDE_SUBGROUP

VECTORS_AT_ONCE = 3
"""A vector lies on the device if that has room for this many like it."""
_DISTRUST = "the file is damaged or dishonest, so get it again from a source that you trust"


def vector_type(section: PointSection, curve: Curve) -> type[PointVector]:
    return vector_of_points(groups_of(curve)[section.point_bytes == curve.g2_bytes])


def checked_pieces(
    work: Piecewise, section: PointSection, curve: Curve, places: range | None = None
) -> Iterator[tuple[slice, PointVector]]:
    """All points, or those at some places, on the device. Each is seen to be on its curve and in its subgroup."""
    vector = vector_type(section, curve)
    places = range(section.count) if places is None else places
    for piece in work.pieces(len(places)):
        here = places[piece]
        limbs = np.empty((here[-1] + 1 - here[0], section.point_bytes // 8), np.uint64)
        section.read_into(here[0], limbs)
        points = upload(work.device, vector.group.affine, limbs)
        with working_on(work.device) as stream:
            decoder = Decoder(big_endian=False)
            decoder.decode(stream, points, here[0])
            try:
                decoder.check(stream, f" of section {section.name}")
            except ValueError as error:
                raise section.source.error(str(error), _DISTRUST) from None
            chosen = vector._of(points)[:: here.step]
            if len(found := outsiders(stream, chosen._array)):
                fault = f"point {here[found[0]]} of section {section.name} {OUTSIDE_SUBGROUP}"
                raise section.source.error(fault, _DISTRUST)
        yield piece, chosen


def new_vector(work: Piecewise, vector: type[PointVector], length: int) -> PointVector:
    """Points at infinity."""
    nbytes = length * vector.group.generator.size
    return vector.zeros(length, device=work.home(VECTORS_AT_ONCE * nbytes))


def read_points(work: Piecewise, section: PointSection, curve: Curve, places: range) -> PointVector:
    """A place past the section's end gives infinity."""
    points = new_vector(work, vector_type(section, curve), len(places))
    within = range(places.start, min(places.stop, section.count), places.step)
    for piece, part in checked_pieces(work, section, curve, within):
        store(points[piece], part)
    return points


def stored_chunks(work: Piecewise, points: PointVector) -> Iterator[memoryview]:
    """Copies of the points' bytes, which are the same in a file as on the device."""
    return (bytes_of(download(points[piece]._array)) for piece in work.pieces(len(points)))


@contextmanager
def writing_in_background(path: AnyPath, kind: Kind, inputs: Iterable[object]) -> Iterator[Background]:
    """The path may hold an earlier file of this kind, but no other that we know, since arguments get swapped."""
    with open_outputs([path], inputs) as (file,):
        present = kind_of(path) if os.path.isfile(path) else kind
        if present not in (kind, Kind.EMPTY, Kind.TEXT, Kind.UNKNOWN):
            remedy = "check the order of the arguments, or remove the file first"
            raise file_error(path, f"is named as an output, but is {present.value}", remedy)
        with Background(file.write) as output:
            yield output
