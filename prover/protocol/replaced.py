"""The stages of a proof that a caller has replaced or tuned."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from msm.plan import MAX_WINDOW_BITS
from prover.errors import InputError
from prover.protocol.key import QUERIES

MsmFunction = Callable[[Any, Any], Any]
"""From a `G1Vector` or `G2Vector` and an `FrVector` to a point."""
MsmChoice = MsmFunction | Mapping[str, MsmFunction]
"""One for all queries, or one for each of some, by name."""
QuotientFunction = Callable[[Any, Any, Any], Any]
"""From the values of a, b and c on the domain of `ntt` to the coefficients of (a b - c) / (X^n - 1), as `FrVector`s."""


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)  # of a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


@dataclass(frozen=True)
class Replaced:
    msm: MsmChoice | None = None
    quotient: QuotientFunction | None = None
    window_bits: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.msm, Mapping):
            if unknown := [query for query in self.msm if query not in QUERIES]:
                raise InputError(f"msm= names the query {unknown[0]!r}: choose {', '.join(QUERIES)}")
            vars(self)["msm"] = dict(self.msm)
        for stage, function in self.functions.items():
            if not callable(function):
                raise InputError(f"{stage.split()[0].lower()}= takes a function, not {type(function).__name__}")
        if (bits := self.window_bits) is not None:
            if not hasattr(bits, "__index__") or not 1 <= operator.index(bits) <= MAX_WINDOW_BITS:
                raise InputError(f"a window has 1 to {MAX_WINDOW_BITS} bits, not {bits!r}")
            if callable(self.msm):
                raise InputError("window_bits is for the built-in MSM, so it cannot go with msm=")
            vars(self)["window_bits"] = operator.index(bits)

    @property
    def functions(self) -> dict[str, Callable[..., Any]]:
        stages = {"MSM": self.msm, "quotient": self.quotient}
        given: dict[str, Any] = {stage: function for stage, function in stages.items() if function is not None}
        if isinstance(self.msm, Mapping):
            del given["MSM"]
            return {f"MSM of {query}": function for query, function in self.msm.items()} | given
        return given

    def msm_of(self, query: str) -> MsmFunction | None:
        return self.msm.get(query) if isinstance(self.msm, Mapping) else self.msm

    @property
    def suspects(self) -> str:
        """For a proof that does not verify. It is empty if no stage is replaced."""
        return " or ".join(f"the replaced {stage}, {name_of(function)}," for stage, function in self.functions.items())


BUILT_IN = Replaced()
