"""Which inputs a module takes. It knows them only by the hashes of their names, so a missing one's is looked up."""

import collections
import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from prover.circom.inputs import quoted
from prover.errors import InputError
from prover.files.source import Source

_FNV_START, _FNV_PRIME, _FNV_MODULUS = 0xCBF29CE484222325, 0x100000001B3, 2**64
_SOURCE_BYTES = 4 << 20
"""Of a .sym, which lists the inputs near its top."""
_MOST_LISTED = 5

_ENTRY = np.dtype([("hash", "<u8"), ("first", "<u4"), ("size", "<u4")])
_ENTRY_WITHOUT_SIZE = np.dtype([("hash", "<u8"), ("first", "<u4")])


def name_hash(name: str) -> int:
    """FNV-1a."""
    state = _FNV_START
    for byte in name.encode(errors="replace"):
        state = (state ^ byte) * _FNV_PRIME % _FNV_MODULUS
    return state


@dataclass(frozen=True)
class Signals:
    spans: Mapping[int, range]
    """For each name's hash, the places of its values among all the inputs. A bus's span holds those of its fields."""
    count: int
    module: Path
    first: int = 0
    """The circuit's signal at place 0."""
    may_be_empty: frozenset[int] = frozenset()
    """In a table without sizes, the names that share a start. All but one of them have no values."""
    names: Mapping[int, str] = field(default_factory=dict)
    """By their hashes, where the circuit has them."""

    @classmethod
    def from_table(cls, table: bytes, has_sizes: bool, count: int, module: Path) -> "Signals":
        """From the module's hash table. In the first versions it had no sizes, which then follow from the starts."""
        layout = _ENTRY if has_sizes else _ENTRY_WITHOUT_SIZE
        entries = np.frombuffer(table, layout, len(table) // layout.itemsize)
        entries = np.sort(entries[entries["hash"] != 0], order="first")
        first = int(entries["first"][0]) if len(entries) else 0
        starts = [start - first for start in entries["first"].tolist()]
        hashes = entries["hash"].tolist()
        if has_sizes:
            stops = [start + size for start, size in zip(starts, entries["size"].tolist(), strict=True)]
            return cls(dict(zip(hashes, map(range, starts, stops), strict=True)), count, module, first)
        sharing = collections.Counter(starts)
        following = dict(itertools.pairwise([*sharing, count]))
        spans = {key: range(start, following[start]) for key, start in zip(hashes, starts, strict=True)}
        may_be_empty = frozenset(key for key, span in spans.items() if sharing[span.start] > 1)
        return cls(spans, count, module, first, may_be_empty)

    def match(self, sizes: Mapping[str, int]) -> list[str]:
        """The names that have values, in the circuit's order. Fails unless they give every input once."""
        hashes, placed = {name: name_hash(name) for name in sizes}, []
        for name, size in sizes.items():
            if (span := self.spans.get(hashes[name])) is None:
                if size:  # snarkjs passes over an empty list
                    raise InputError(f"the circuit has no input {quoted(name)}; {self._instead_of(name, hashes)}")
            elif size != len(span) and (size or hashes[name] not in self.may_be_empty):
                raise InputError(f"the input {quoted(name)} has {_values(size)}, but the circuit takes {len(span):,}")
            elif size:
                placed.append((span.start, span.stop, name))
        placed.sort()
        for (_, stop, name), (start, _, other) in itertools.pairwise(placed):
            if start < stop:
                raise InputError(
                    f"the inputs {quoted(name)} and {quoted(other)} overlap; give a bus whole or by fields"
                )
        if sum(sizes.values()) != self.count:
            raise InputError(f"the inputs lack {self._missing(hashes) or 'values that the circuit takes'}")
        return [name for _, _, name in placed]

    def _instead_of(self, name: str, given: Mapping[str, int]) -> str:
        if name_hash(bare := name.removeprefix("main.").strip()) in self.spans:
            return f"write {quoted(bare)}"
        if name.endswith("]") and name_hash(whole := name.partition("[")[0]) in self.spans:
            return f"give all of {quoted(whole)} as one list"
        return f"the inputs lack {missing}" if (missing := self._missing(given)) else "remove it"

    def _missing(self, given: Mapping[str, int]) -> str:
        """In words: the widest signals of which no value is given. `given` has each name's hash."""
        taken = np.zeros(self.count, np.bool_)
        known = {name: span for name, key in given.items() if (span := self.spans.get(key))}
        for span in known.values():
            taken[span.start : span.stop] = True
        lacking = []
        for key, span in sorted(self.spans.items(), key=lambda item: (item[1].start, -len(item[1]))):
            if span and not taken[span.start : span.stop].any():
                taken[span.start : span.stop] = True
                lacking.append(key)
        listed, more = lacking[:_MOST_LISTED], len(lacking) - _MOST_LISTED
        prefixes = {""}  # a field of a bus is named like those beside it
        ends = {end for key in listed for end in (self.spans[key].start, self.spans[key].stop)}
        prefixes |= {name[: name.rfind(".") + 1] for name, span in known.items() if ends & {span.start, span.stop}}
        candidates = self.names.values() or (prefix + word for word in _words_near(self.module) for prefix in prefixes)
        names = {key: name for name in candidates if (key := name_hash(name)) in listed} if listed else {}
        words = [quoted(names[key]) if key in names else self._describe(key) for key in listed]
        text = ", ".join(words) + f" and {more:,} more" * (more > 0)
        unnamed = "; public inputs count first; for names, put the circuit's .sym (`circom --sym`) beside the .wasm"
        return text + unnamed * (len(names) < len(listed))

    def _describe(self, key: int) -> str:
        span = self.spans[key]
        number = 1 + len({other.start for other in self.spans.values() if other.start < span.start})
        return f"input {number:,} ({_values(len(span))})"


def _values(count: int) -> str:
    return f"{count:,} value{'s' * (count != 1)}"


def _words_near(module: Path) -> Iterator[str]:
    """Names from the circuit's .sym or source. circom puts NAME.wasm in a folder NAME_js beside them."""
    for folder in (module.parent, module.absolute().parent.parent):
        for suffix in (".sym", ".circom"):
            with contextlib.suppress(InputError):
                source = Source.at(folder / (module.stem + suffix))
                text = source.read(0, min(source.size, _SOURCE_BYTES)).decode(errors="replace")
                yield from set(re.findall(r"[\w$]+", text))
                yield from set(re.findall(r",main\.(\S+?)(?:\[\d+\])*$", text, re.MULTILINE))
