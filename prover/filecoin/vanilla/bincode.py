"""PoSt's and SnapDeals' vanilla proofs, in Rust's bincode.

The sector size fixes every length, so a proof is one NumPy record. A length in the file is compared, never followed.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from field.parameters import SCALAR_LIMBS
from prover.errors import InputError
from prover.filecoin.parameters import SHAPES, Shape
from prover.filecoin.text import without_newline
from prover.filecoin.vanilla.records import (
    MerkleProofs,
    PostVanilla,
    UpdateVanilla,
    index_of,
    levels_of,
    positions_of,
)
from prover.files.source import Source

Records = NDArray[np.void]
_HASH = np.dtype(("<u8", SCALAR_LIMBS))


def _constant(value: int, kind: str = "<u8") -> np.dtype[Any]:
    return np.dtype(kind, metadata={"value": value})


def _list(name: str, item: np.dtype[Any], length: int) -> list[Any]:
    return [(f"{name} length", _constant(length)), (name, item, (length,))]


def _merkle_layout(arities: Sequence[int], subtrees: int) -> np.dtype[Any]:
    """A tag says in how many lists the levels come. With one, the root and the leaf come first."""
    base = len(arities) - subtrees
    levels = []
    for i, arity in enumerate(arities):
        if i == 0 or i >= base:
            levels.append((f"path length {i}", _constant(base if i == 0 else 1)))
        levels += [*_list(f"siblings {i}", _HASH, arity - 1), (f"position {i}", np.dtype("<u8"))]
    ends = [("root", _HASH), ("leaf", _HASH)]
    return np.dtype([("tag", _constant(subtrees, "<u4")), *(levels + ends if subtrees else ends + levels)])


@functools.cache
def layout_of(shape: Shape) -> np.dtype[Any]:
    """Of one sector's PoSt, or one partition's update."""
    path = _merkle_layout(shape.arities, shape.subtrees)
    if shape.kind == "snap":
        challenge = np.dtype([("old", path), ("data", _merkle_layout(shape.data_arities, 0)), ("new", path)])
        apex = _list("apex", _HASH, shape.apex_leaves)
        return np.dtype([("comm_c", _HASH), *apex, *_list("challenges", challenge, shape.challenges)])
    head = [("number", "<u8"), ("comm_r", _HASH), ("sectors length", _constant(1))]
    return np.dtype([*head, *_list("paths", path, shape.paths), ("comm_c", _HASH), ("comm_r_last", _HASH)])


def _constants(records: Records) -> Iterator[tuple[Records, int]]:
    """A view of each length and tag, with the value that it must have."""
    for name in records.dtype.names or ():
        if metadata := records.dtype[name].metadata:
            yield records[name], metadata["value"]
        else:
            yield from _constants(records[name])


def _read(payloads: Sequence[Source], shape: Shape) -> Records:
    layout = layout_of(shape)
    payloads = [without_newline(payload, layout.itemsize) for payload in payloads]
    for payload in payloads:
        if payload.size != layout.itemsize:
            raise _wrong_size(payload, shape)
    raw = np.empty((len(payloads), layout.itemsize), np.uint8)
    for row, payload in zip(raw, payloads, strict=True):
        payload.read_into(0, row)
    records = raw.view(layout)[:, 0]
    for found, expected in _constants(records):
        if (wrong := found != expected).any():
            cause = f"has a length or tag of {int(found[wrong][0]):,} where a {shape}'s has {expected}"
            raise payloads[np.nonzero(wrong)[0][0]].error(f"is damaged: it {cause}")
    return records


def _wrong_size(payload: Source, shape: Shape) -> InputError:
    for other in SHAPES:
        if other.kind != "porep" and layout_of(other).itemsize == payload.size:
            remedy = "check the sector size" if other.kind == shape.kind else "check the kind of proof"
            return payload.error(f"has the length of a {other}'s vanilla proof, not a {shape}'s", remedy)
    size = layout_of(shape).itemsize
    cause = "is truncated" if payload.size < size else "is too long"
    return payload.error(f"{cause}: it has {payload.size:,} bytes, and a {shape}'s vanilla proof has {size:,}")


def _blank(shape: Shape, count: int) -> Records:
    records = np.zeros(count, layout_of(shape))
    for view, value in _constants(records):
        view[...] = value
    return records


def _read_merkle(records: Records, arities: Sequence[int]) -> MerkleProofs:
    levels = range(len(arities))
    index = index_of(np.stack([records[f"position {i}"] for i in levels], axis=-1), arities)
    siblings = np.concatenate([records[f"siblings {i}"] for i in levels], axis=-2)
    return MerkleProofs(index, records["leaf"].copy(), siblings, records["root"].copy())


def _write_merkle(records: Records, proofs: MerkleProofs, arities: Sequence[int]) -> None:
    records["root"] = proofs.root
    records["leaf"] = proofs.leaf
    positions = positions_of(proofs.index, arities)
    for i, siblings in enumerate(levels_of(proofs.siblings, arities)):
        records[f"siblings {i}"] = siblings
        records[f"position {i}"] = positions[..., i]


def read_post(payloads: Sequence[Source], shape: Shape) -> PostVanilla:
    """Sorted by sector number, as the verifier sorts them."""
    records = _read(payloads, shape)
    if (records["number"][1:] < records["number"][:-1]).any():
        records = _reordered(records, np.argsort(records["number"]))
    numbers, comm_r, comm_c, root = (records[name].copy() for name in ("number", "comm_r", "comm_c", "comm_r_last"))
    return PostVanilla(numbers, comm_r, comm_c, root, _read_merkle(records["paths"], shape.arities))


def _reordered(records: Records, order: NDArray[np.intp]) -> Records:
    """As whole runs of bytes, which NumPy moves much faster than nested fields."""
    return records.view(f"V{records.itemsize}")[order].view(records.dtype)


def write_post(vanilla: PostVanilla, shape: Shape) -> list[bytes]:
    records = _blank(shape, len(vanilla.numbers))
    records["number"], records["comm_r"] = vanilla.numbers, vanilla.comm_r
    records["comm_c"], records["comm_r_last"] = vanilla.comm_c, vanilla.comm_r_last
    _write_merkle(records["paths"], vanilla.paths, shape.arities)
    return [record.tobytes() for record in records]


def _trees(shape: Shape) -> dict[str, tuple[int, ...]]:
    return {"old": shape.arities, "data": shape.data_arities, "new": shape.arities}


def read_update(payloads: Sequence[Source], shape: Shape) -> UpdateVanilla:
    """Sorted by partition, which the challenges' top bits tell: a shell puts vanilla-10 before vanilla-2."""
    count = shape.partitions()
    if len(payloads) != count:
        raise InputError(f"a {shape} has {count} vanilla proofs, not {len(payloads):,}: give one for each partition")
    records = _read(payloads, shape)
    challenged = _read_merkle(records["challenges"]["old"], shape.arities).index
    partitions = np.sort(challenged, axis=1)[:, shape.challenges // 2] * count // shape.nodes
    if missing := set(range(count)) - set(partitions.tolist()):
        raise InputError(f"none of the vanilla proofs is partition {min(missing)}'s: give each partition's once")
    records = _reordered(records, np.argsort(partitions))
    trees = (_read_merkle(records["challenges"][name], arities) for name, arities in _trees(shape).items())
    return UpdateVanilla(records["comm_c"].copy(), records["apex"].copy(), *trees)


def write_update(vanilla: UpdateVanilla, shape: Shape) -> list[bytes]:
    records = _blank(shape, shape.partitions())
    records["comm_c"] = vanilla.comm_c
    records["apex"] = vanilla.apex_leaves
    for name, arities in _trees(shape).items():
        _write_merkle(records["challenges"][name], getattr(vanilla, name), arities)
    return [record.tobytes() for record in records]
