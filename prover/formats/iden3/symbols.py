"""circom's names of signals (.sym). Each line is `label,wire,component,name`."""

import itertools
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
    for piece in itertools.chain(source.blocks(_PIECE_BYTES), [b"\n"]):
        text = text[-_LONGEST_LINE:] + piece
        for found in line.finditer(text):
            names[wires[int(found[0].partition(b",")[0])]] = found[1].decode()
        if len(names) == len(labels):
            break
    return names
