"""Tests every point of a key for its curve and its subgroup. Loading a key to prove with tests only the curve."""

from collections.abc import Iterator

from field.arrays.points import PointVector, vector_of_points
from field.device import Device, get_device
from field.subgroup import outsiders
from prover.display import bytes_bar
from prover.files.source import AnyPath, file_error, printable
from prover.formats.data import KeyHeader
from prover.formats.detect import KEYS, KEYS_WITH_HEADER, PROVING_KEYS, open_as
from prover.formats.verifying_keys import read_key_header
from prover.protocol.key import KeyFileSource, KeySource
from prover.protocol.key_pieces import query_pieces
from prover.protocol.verification.given import load_verifying_key
from prover.protocol.verification.verifier import OUTSIDE_SUBGROUP, Verifier, arithmetic_on, first_flaw

_DISTRUST = "the key is damaged or dishonest, so get it again from a source that you trust"


def check_key(path: AnyPath, device: str | Device = "auto", progress: bool = False) -> int:
    """Raises InputError at the first fault of a proving or verifying key. Returns how many points it has."""
    _, kind = open_as(path, "a proving or verifying key", *KEYS)
    key = load_verifying_key(path, insecure_key=True)
    Verifier(key, printable(path))  # It tests alpha, beta, gamma, delta and IC.
    count = 4 + len(key.ic)
    if kind in KEYS_WITH_HEADER:
        _check_twins(path, read_key_header(path))
        count += 2
    if kind in PROVING_KEYS:
        source = KeyFileSource(path)
        chosen = get_device(device)
        source.constraints()  # Reading them tests every index and coefficient.
        with bytes_bar("checking the key", source.shape.nbytes, progress) as bar:
            for query in source.shape.lengths:
                for _, points in checked_pieces(source, query, chosen):
                    bar.update(points._array.nbytes)
        count += sum(source.shape.lengths.values())
    return count


def _check_twins(path: AnyPath, header: KeyHeader) -> None:
    """beta and delta are stored in both groups."""
    key = header.verifying_key
    arithmetic = arithmetic_on(header.curve)
    if flaw := first_flaw({"point beta_g1": header.beta_g1, "point delta_g1": header.delta_g1}):
        raise file_error(path, flaw, _DISTRUST)
    pairs = (header.beta_g1, key.delta_g2), (header.delta_g1, key.beta_g2)
    if len({arithmetic.product([arithmetic.factor([pair])]) for pair in pairs}) > 1:
        raise file_error(path, "its beta and delta in G1 do not match those in G2", _DISTRUST)


def checked_pieces(source: KeySource, query: str, device: Device) -> Iterator[tuple[slice, PointVector]]:
    """`query_pieces`, each once its points are seen to be in their group."""
    stream = device.stream()
    for first, points in query_pieces(stream, source, query):
        source.conclude(stream, query)
        if len(found := outsiders(stream, points)):
            raise file_error(
                source.shape.name, f"point {first + found[0]} of section {query} {OUTSIDE_SUBGROUP}", _DISTRUST
            )
        yield slice(first, first + len(points)), vector_of_points(source.shape.group_of(query))._of(points)
