"""The `Prover`, and the threads and streams that keep its device busy."""

import importlib
import sys
from types import ModuleType

_MOVED = {
    "description": "prover.description",
    "memory_plan": "prover.memory.plan",
    "timeline": "prover.timeline.timeline",
    "timeline_span": "prover.timeline.span",
    "timeline_summary": "prover.timeline.summary",
}
"""The first release's pickles name these modules here."""


class _Moved(ModuleType):
    """Imports the module's new home only when a pickle asks for a class."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # tools that walk `sys.modules` ask for such names
            raise AttributeError(name)
        return getattr(importlib.import_module(_MOVED[self.__name__.rpartition(".")[2]]), name)


sys.modules.update({f"{__name__}.{old}": _Moved(f"{__name__}.{old}") for old in _MOVED})
