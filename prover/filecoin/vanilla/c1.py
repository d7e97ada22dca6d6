"""PoRep's vanilla proofs: the JSON that commit phase 1 writes, bare or wrapped as lotus-bench and Curio wrap it."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from prover.errors import InputError
from prover.filecoin.parameters import DRG_PARENTS, LABEL_PARENTS, PARENTS, SIZE_NAMES, Shape, registered_proof
from prover.filecoin.vanilla.json_hashes import RUN_LIMIT, dumps_with_hashes, split_hashes
from prover.filecoin.vanilla.records import (
    Indices,
    MerkleProofs,
    Scalars,
    SealVanilla,
    index_of,
    levels_of,
    limbs_of,
    positions_of,
)
from prover.files.source import Source, printable
from prover.formats.text import ascii_of

MAX_BYTES = 1 << 30
"""A 64 GiB sector's takes 40 MB, or nine times that once indented. A non-interactive one takes 700 MB, wrapped."""
_RUN_PARTITIONS = 9
"""They are parsed together. More would take more memory, and keep the GIL from a prover's threads for longer."""
_MAX_STRUCTURE_BYTES = 4 << 20
"""Of what is neither a hash nor indentation, in such a run. A 64 GiB sector's has under 3 MB."""
_MAX_FRAME_BYTES = 1 << 16
"""Of the text before the first partition, and of that after the last."""
_FIRST, _BETWEEN, _LAST = map(re.compile, (rb"\[\s*+\[\s*+\{", rb"\}\s*+\]\s*+,\s*+\[\s*+\{", rb"\}\s*+\]\s*+\]"))
"""Only the partitions are lists of objects within a list."""
_MAX_WRAPPER_BYTES = 4096
_WRAPPED = re.compile(rb'"Phase1Out"\s*:\s*"')
_GIVE_JSON = "give the whole c1.json (the binary file that batch sealing keeps is not read)"
_VARIANTS = "Single", "Sub", "Top"
_PARTS = ("path",), ("base_proof", "sub_proof"), ("base_proof", "sub_proof", "top_proof")
_HASHES = "comm_r", "comm_d", "replica_id", "seed", "ticket"


class C1:
    """The text of commit phase 1's output, and the SectorNum and SectorSize of its wrapper, if it has them."""

    def __init__(self, payload: Source) -> None:
        self.payload = payload
        self.wrapper: dict[str, Any] = {}
        if payload.size > MAX_BYTES:
            raise payload.error(f"is larger than any c1.json ({MAX_BYTES >> 20} MiB)", "check the path")
        self._text = text = ascii_of(payload.read(0, payload.size))
        if match := _WRAPPED.search(text, 0, _MAX_WRAPPER_BYTES):
            with self._parsing():
                start, end = match.end(), text.index(b'"', match.end())
                self.wrapper = {**json.loads(text[:start] + text[end : end + _MAX_WRAPPER_BYTES])}
                self._text = base64.b64decode(memoryview(text)[start:end])

    def runs(self) -> Iterator[SealVanilla]:
        """The first partition, and then the others a few at a time. Each run is read without a pass over the rest."""
        text = self._text
        first = _FIRST.search(text, 0, _MAX_FRAME_BYTES)
        ends = list(_LAST.finditer(text, max(0, len(text) - _MAX_FRAME_BYTES)))
        if not first or not ends or ends[-1].start() < first.end():
            yield self._read(text, 0, is_last=True)  # which says what is wrong
            return
        start, end = first.end(), ends[-1].start()
        head, tail = text[:start], text[end:]
        done = 0
        for count, between in enumerate(_BETWEEN.finditer(text, start, end), 1):
            if (count - 1) % _RUN_PARTITIONS == 0:
                yield (
                    run := self._read(b"".join([head, memoryview(text)[start : between.start()], tail]), done, False)
                )
                done += len(run.labels) // run.registered.shape.challenges
                start = between.end()
        yield self._read(b"".join([head, memoryview(text)[start:end], tail]), done, is_last=True)

    def _read(self, text: bytes, earlier: int, is_last: bool) -> SealVanilla:
        with self._parsing():
            rest, hashes = split_hashes(text, _MAX_STRUCTURE_BYTES)
            document = None if rest is None else json.loads(rest)
        if not isinstance(document, dict) or "registered_proof" not in document:
            raise self.payload.error("is truncated, or is not the output of commit phase 1", _GIVE_JSON)
        try:
            return _Reader(document, hashes).read(earlier, is_last)
        except InputError as error:
            raise InputError(f"{printable(self.payload.path)}: {error}") from None
        except KeyError as error:
            raise self.payload.error(f"is damaged: a part of it lacks {error}") from None
        except (TypeError, OverflowError):
            raise self.payload.error("is damaged: a hash, a number or a list is not where it should be") from None

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, RecursionError):
            raise self.payload.error("is truncated, or is not JSON", _GIVE_JSON) from None


class _Reader:
    """Walks the document a field at a time across all challenges, so that NumPy gathers the hashes."""

    def __init__(self, document: dict[str, Any], hashes: Scalars) -> None:
        self.document = document
        self.table = hashes
        self.registered = registered_proof("porep", document["registered_proof"])
        self.shape = self.registered.shape

    def read(self, earlier: int, is_last: bool) -> SealVanilla:
        """`earlier` partitions came before the document's, and others follow unless it `is_last`."""
        shape = self.shape
        by_size = self.document["vanilla_proofs"]
        if _tag(shape) not in by_size:
            raise InputError(f"its proofs are not a {shape}'s, as its registered_proof is; generate it again")
        partitions = by_size[_tag(shape)]
        seen, expected = earlier + len(partitions), self.registered.partitions()
        if seen != expected if is_last else seen >= expected:
            cause = (
                f"has {'' if is_last else 'more than '}{seen:,} partitions where {self.registered.name} has {expected}"
            )
            raise InputError(f"{cause}; generate it again")
        proofs = self.joined(partitions, shape.challenges)
        count = len(proofs)
        columns = []
        for group in (proof["replica_column_proofs"] for proof in proofs):
            columns += [group["c_x"], *self.joined([group["drg_parents"]], DRG_PARENTS, "DRG parents")]
            columns += self.joined([group["exp_parents"]], PARENTS - DRG_PARENTS, "expander parents")
        labels = self.hashes([column["column"]["rows"] for column in columns], shape.layers, "layers")
        labelings = self.joined(
            [[*p["labeling_proofs"], p["encoding_proof"]] for p in proofs], shape.layers + 1, "labels"
        )
        preimages = self.hashes([labeling["parents"] for labeling in labelings], LABEL_PARENTS, "parents")
        places = _integers([labeling[name] for labeling in labelings for name in ("layer_index", "node")])
        return SealVanilla(
            self.registered,
            {name: self.hashes([self.document[name]]).tobytes() for name in _HASHES},
            data=self.merkle([proof["comm_d_proofs"] for proof in proofs], shape.data_arities, 0, count),
            replica=self.merkle([proof["comm_r_last_proof"] for proof in proofs], shape.arities, shape.subtrees, count),
            columns=self.merkle([c["inclusion_proof"] for c in columns], shape.arities, shape.subtrees, count, -1),
            labels=labels.reshape(count, 1 + PARENTS, shape.layers, -1),
            preimages=preimages.reshape(count, shape.layers + 1, LABEL_PARENTS, -1),
            preimage_places=places.reshape(count, shape.layers + 1, 2),
        )

    def joined(self, lists: list[Any], length: int, what: str = "challenges") -> list[Any]:
        self.require_length(set(map(len, lists)), length, what)
        return [item for items in lists for item in items]

    def require_length(self, lengths: set[int], length: int, what: str) -> None:
        if wrong := lengths - {length}:
            cause = f"has a list of {min(wrong):,} {what} where a {self.shape} has {length}"
            raise InputError(f"{cause}; generate it again")

    def hashes(self, references: list[Any], length: int = 0, what: str = "") -> Scalars:
        """Of references to lists of this length, or by default to lone hashes."""
        first, lengths = np.divmod(-1 - _integers(references), RUN_LIMIT)
        if first.min() < 0 or ((lengths == 0) != (length == 0)).any():
            raise TypeError
        self.require_length(set(np.unique(lengths).tolist()), length, what)
        return self.table.take(first[:, None] + np.arange(length) if length else first, axis=0)

    def merkle(self, proofs: list[Any], arities: Sequence[int], subtrees: int, *leading: int) -> MerkleProofs:
        proofs = [proof["data"][_VARIANTS[subtrees]] for proof in proofs]
        levels: list[list[Any]] = []
        for part, length in zip(_PARTS[subtrees], (len(arities) - subtrees, 1, 1), strict=False):
            steps = self.joined([proof[part]["path"] for proof in proofs], length, "tree levels")
            levels += [steps[i::length] for i in range(length)]
        positions = np.column_stack([_integers([step["index"] for step in level]) for level in levels])
        index = index_of(positions, arities).reshape(leading)
        siblings = [
            self.hashes([step["hashes"] for step in level], arity - 1, "siblings")
            for level, arity in zip(levels, arities, strict=True)
        ]
        leaf, root = (
            self.hashes([proof[end] for proof in proofs]).reshape(*index.shape, -1) for end in ("leaf", "root")
        )
        by_level = [level.reshape(*index.shape, -1, leaf.shape[-1]) for level in siblings]
        return MerkleProofs(index, leaf, np.concatenate(by_level, axis=-2), root)


def _integers(values: list[Any]) -> Indices:
    if set(map(type, values)) != {int}:
        raise TypeError
    return np.array(values, np.int64)


def _tag(shape: Shape) -> str:
    return f"StackedDrg{SIZE_NAMES[shape.sector_size]}V1"


def write_c1(vanilla: SealVanilla) -> bytes:
    """Byte for byte as serde writes it."""
    shape = vanilla.registered.shape
    frame = {"registered_proof": vanilla.registered.name, "vanilla_proofs": {_tag(shape): [None]}}
    head, tail = dumps_with_hashes(frame | {name: limbs_of(vanilla.hashes[name]) for name in _HASHES}).split(b"null")
    rows = np.arange(len(vanilla.labels)).reshape(-1, shape.challenges).tolist()
    return head + b",".join(dumps_with_hashes([_challenge(vanilla, i) for i in own]) for own in rows) + tail


def _merkle(proofs: MerkleProofs, at: Any, arities: Sequence[int], subtrees: int) -> dict[str, Any]:
    levels = zip(levels_of(proofs.siblings[at], arities), positions_of(proofs.index[at], arities).tolist(), strict=True)
    steps = [{"hashes": siblings, "index": position} for siblings, position in levels]
    base = len(arities) - subtrees
    paths = zip(_PARTS[subtrees], [steps[:base], *([step] for step in steps[base:])], strict=True)
    parts: dict[str, Any] = {name: {"path": path} for name, path in paths}
    ends = {"root": proofs.root[at], "leaf": proofs.leaf[at]}
    return {"data": {_VARIANTS[subtrees]: parts | ends if subtrees else ends | parts}}


def _challenge(vanilla: SealVanilla, i: int) -> dict[str, Any]:
    shape = vanilla.registered.shape
    own, *parents = (
        {
            "column": {"index": int(vanilla.columns.index[i, j]), "rows": vanilla.labels[i, j], "_h": None},
            "inclusion_proof": _merkle(vanilla.columns, (i, j), shape.arities, shape.subtrees),
        }
        for j in range(1 + PARENTS)
    )
    *labelings, encoding = (
        {"parents": preimage, "layer_index": layer, "node": node}
        for preimage, (layer, node) in zip(vanilla.preimages[i], vanilla.preimage_places[i].tolist(), strict=True)
    )
    return {
        "comm_d_proofs": _merkle(vanilla.data, i, shape.data_arities, 0),
        "comm_r_last_proof": _merkle(vanilla.replica, i, shape.arities, shape.subtrees),
        "replica_column_proofs": {
            "c_x": own,
            "drg_parents": parents[:DRG_PARENTS],
            "exp_parents": parents[DRG_PARENTS:],
        },
        "labeling_proofs": labelings,
        "encoding_proof": encoding,
    }
