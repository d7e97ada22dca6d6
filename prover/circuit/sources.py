"""The lines of a user's program that made a constraint or a hint."""

import itertools
import linecache
import os
import re
import sys
from types import CodeType, FrameType

Source = tuple[tuple[str, int], ...]
"""Files and line numbers, from the line itself out through its callers."""

_LIBRARY = os.path.dirname(__file__) + os.sep
_MOST_FRAMES = 16


def caller_code() -> CodeType | None:
    """The nearest running function that is not the builder's or a gadget's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_LIBRARY):
        frame = frame.f_back
    return frame and frame.f_code


def current_source(outermost: CodeType | None) -> Source:
    """The user's running lines, out to the function `outermost`, a script's top level or a notebook's cell.

    Where none of these is near, only the lines in the first one's file count.
    """
    frame: FrameType | None = sys._getframe(2)
    lines: Source = ()
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        code = frame.f_code
        if not code.co_filename.startswith(_LIBRARY):
            lines += ((code.co_filename, frame.f_lineno),)
        if code is outermost or code.co_name == "<module>":
            return lines
        frame = frame.f_back
    return tuple(itertools.takewhile(lambda line: line[0] == lines[0][0], lines))


def place_of(source: Source) -> str | None:
    """Such as "circuit.py:12", or "In[3]:12" in a notebook."""
    return f"{_name_of(source[0][0])}:{source[0][1]}" if source else None


def _name_of(file: str) -> str:
    """IPython runs a cell under a made-up file name, and knows which cell that was."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and hasattr(shell.compile, "format_code_name") and shell.compile.format_code_name(file)
    return cell[1] if cell else os.path.basename(file)


def words_in(source: Source) -> list[str]:
    """The identifiers on these lines."""
    return [word for line in source for word in re.findall(r"\w+", linecache.getline(*line))]


def quoted(source: Source) -> list[str]:
    """Each line's place and text."""
    lines = [f"{place_of((line,))}: {linecache.getline(*line).strip()}".rstrip(": ") for line in source]
    return [f"{'called from' if i else 'at'} {line}" for i, line in enumerate(lines)]
