"""circom's names of signals (.sym). Each line is `label,wire,component,name`."""

import re
from collections.abc import Mapping

from prover.files.source import Source

_PIECE_BYTES = 1 << 22
_LONGEST_LINE = 4096


def find_names(source: Source, labels: Mapping[int, int]) -> dict[int, str]:
    """The names of some wires, given their labels. A line with another label is of another compilation."""
    starts = "|".join(f"{label},{wire}" for wire, label in labels.items())
    line = re.compile(rf"\n(?:{starts}),\d+,([!-~]+)(?=\r?\n)".encode())
    wires = {label: wire for wire, label in labels.items()}
    names: dict[int, str] = {}
    text = b"\n"
    for offset in range(0, source.size, _PIECE_BYTES):
        text = text[-_LONGEST_LINE:] + source.read(offset, min(_PIECE_BYTES, source.size - offset))
        if offset + _PIECE_BYTES >= source.size:
            text += b"\n"
        for found in line.finditer(text):
            names[wires[int(found[0].partition(b",")[0])]] = found[1].decode()
        if len(names) == len(labels):
            break
    return names
