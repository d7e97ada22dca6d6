"""Which inputs a module takes. It knows them only by the hashes of their names, so a missing one's must be found."""

import contextlib
import itertools
import re
import string
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from prover.circom.inputs import quoted
from prover.errors import InputError
from prover.files.source import Source

_FNV_START, _FNV_PRIME, _FNV_MODULUS = 0xCBF29CE484222325, 0x100000001B3, 2**64
_SEARCHES = (string.ascii_letters + string.digits + "_", 3), (string.ascii_lowercase, 4)
"""An alphabet, and how long each half of a name may be."""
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

    @classmethod
    def from_table(cls, table: bytes, has_sizes: bool, count: int, module: Path) -> "Signals":
        """From the module's hash table. In the first versions it had no sizes, which then follow from the starts."""
        layout = _ENTRY if has_sizes else _ENTRY_WITHOUT_SIZE
        entries = np.frombuffer(table, layout, len(table) // layout.itemsize)
        entries = np.sort(entries[entries["hash"] != 0], order="first")
        starts = [first - int(entries["first"][0]) for first in entries["first"].tolist()]
        sizes = entries["size"].tolist() if has_sizes else np.diff([*starts, count]).tolist()
        spans = (range(start, start + size) for start, size in zip(starts, sizes, strict=True))
        return cls(dict(zip(entries["hash"].tolist(), spans, strict=True)), count, module)

    def match(self, sizes: Mapping[str, int]) -> list[int]:
        """The names' hashes. Fails unless signals of these sizes give every input once."""
        hashes, placed = {name: name_hash(name) for name in sizes}, []
        for name, size in sizes.items():
            if (span := self.spans.get(hashes[name])) is None:
                if size:  # snarkjs passes over an empty list
                    raise InputError(f"the circuit has no input {quoted(name)}; {self._instead_of(name, hashes)}")
            elif size != len(span):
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
        return list(hashes.values())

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
        names = find_names(listed, _words_near(self.module)) if listed else {}
        for key in set(listed) - names.keys():  # a field of a bus is named like those beside it
            own = self.spans[key]
            for name, span in known.items():
                if "." in name and (span.stop == own.start or span.start == own.stop):
                    names |= find_names([key], [], prefix=name.rpartition(".")[0] + ".")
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


def find_names(hashes: list[int], candidates: Iterable[str], prefix: str = "") -> dict[int, str]:
    """Those that are among the candidates, or short enough after the prefix for a search that meets in the middle."""
    names = {key: word for word in candidates if (key := name_hash(word)) in hashes}
    for alphabet, half in _SEARCHES:
        letters = np.frombuffer(alphabet.encode(), np.uint8).astype(np.uint64)
        for key in set(hashes) - names.keys():
            ahead, behind = _states(name_hash(prefix), letters, half, True), _states(key, letters, half, False)
            _, heads, tails = np.intersect1d(ahead, behind, assume_unique=True, return_indices=True)
            for head, tail in zip(heads.tolist(), tails.tolist(), strict=True):
                if name_hash(name := prefix + _spelling(head, alphabet) + _spelling(tail, alphabet)[::-1]) == key:
                    names[key] = name
    return names


def _states(start: int, letters: NDArray[np.uint64], longest: int, forward: bool) -> NDArray[np.uint64]:
    """The hash's state after each word, shortest first; or before it, read backwards."""
    levels, inverse = [np.array([start], np.uint64)], np.uint64(pow(_FNV_PRIME, -1, _FNV_MODULUS))
    for _ in range(longest):
        last = levels[-1][:, None]
        levels.append(((last ^ letters) * np.uint64(_FNV_PRIME) if forward else last * inverse ^ letters).ravel())
    return np.concatenate(levels)


def _spelling(index: int, alphabet: str) -> str:
    """The word at this index of `_states`."""
    word = ""
    while index:
        index, letter = divmod(index - 1, len(alphabet))
        word = alphabet[letter] + word
    return word
