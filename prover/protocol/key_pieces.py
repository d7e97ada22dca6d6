"""Passes a key through the device a piece at a time, so that it never has to fit in memory."""

from collections.abc import Callable, Iterator
from typing import BinaryIO

from field import encoding
from field.device.base import DeviceArray, HostArray, Stream
from field.device.kinds import U8
from prover.display import bytes_bar
from prover.formats.bellman.params import write_params
from prover.formats.iden3.zkey import write_zkey
from prover.protocol.key import KeySource

_PIECE_POINTS = {True: 2**19, False: 2**13}
"""On a GPU and on the CPU: enough to keep it busy, and few enough that Ctrl-C is answered within seconds."""


def query_pieces(stream: Stream, source: KeySource, query: str) -> Iterator[tuple[int, DeviceArray]]:
    """The index of each piece's first point, and its points. Each piece overwrites the one before."""
    device = stream.device
    length = source.shape.lengths[query]
    raw_size = source.raw_size(query)
    room = max(1, min(length, _PIECE_POINTS[device.is_gpu]))
    points = device.empty(source.shape.group_of(query).affine, room)
    raw = device.empty(U8, room * raw_size)
    staging = device.pinned(U8, room * raw_size)
    for first in range(0, length, room):
        count = min(room, length - first)
        size = count * raw_size
        source.read(query, first, staging[:size])
        stream.upload(raw[:size], staging[:size], pinned=True)
        try:
            source.decode(stream, query, first, points[:count], raw[:size])
            yield first, points[:count]
        finally:
            stream.synchronize()


def write_key(file: BinaryIO, stream: Stream, source: KeySource, progress: bool = False) -> None:
    """As a .zkey or a .params, by the source's convention."""
    shape = source.shape
    with bytes_bar("writing the key", shape.nbytes, progress) as bar:
        sections = {
            query: (count, _encoded(stream, source, query, bar.update)) for query, count in shape.lengths.items()
        }
        if not shape.header.convention.holds_matrices:
            write_params(file, shape.header, sections)
        else:
            constraints = source.constraints()
            assert constraints is not None
            write_zkey(file, shape.header, constraints, shape.domain_size, sections)


def _encoded(stream: Stream, source: KeySource, query: str, advance: Callable[[int], object]) -> Iterator[HostArray]:
    for _, points in query_pieces(stream, source, query):
        if source.shape.header.convention.big_endian:  # snarkjs stores points as the device does
            stream.launch_over(
                encoding.encode_big_endian[source.shape.group_of(query).field], len(points), points, len(points)
            )
        yield stream.to_host(points)
        advance(points.nbytes)
