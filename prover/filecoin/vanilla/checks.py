"""Finds what is wrong with a vanilla proof, and where, before a GPU spends seconds on a SNARK that cannot verify."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from prover.display import listed
from prover.filecoin.errors import FaultError
from prover.filecoin.parameters import DRG_PARENTS, PARENTS, Shape
from prover.filecoin.poseidon import Poseidon
from prover.filecoin.statement import Statement
from prover.filecoin.vanilla import hashing
from prover.filecoin.vanilla.hashing import is_scalar, pairs_of, sha_pairs, sha_roots
from prover.filecoin.vanilla.records import (
    MAKE_AGAIN,
    Indices,
    MerkleProofs,
    Paths,
    PostVanilla,
    Scalars,
    SealVanilla,
    UpdateVanilla,
    limbs_of,
)

Mask = NDArray[np.bool_]
Findings = Iterator[tuple[Mask, str]]
"""Each test's failures, by sector or partition and perhaps by challenge, with what they mean. Causes come first."""


def _differ(left: Scalars, right: Scalars) -> Mask:
    return np.asarray((left != right).any(axis=-1))


def _misses_root(proofs: MerkleProofs, root: Scalars, reached: Scalars) -> Mask:
    unreduced = ~(is_scalar(proofs.leaf) & is_scalar(proofs.siblings).all(axis=-1))
    return unreduced | _differ(proofs.root, root) | _differ(reached, root)


def _misses_comm_r(comm_r: Scalars, comm_c: Scalars, root: Scalars, poseidon: Poseidon) -> Mask:
    return ~(is_scalar(comm_c) & is_scalar(root)) | _differ(poseidon(pairs_of(comm_c, root)), comm_r)


def _most_common(hashes: Scalars) -> Scalars:
    """The hash that most of the rows hold, so that an error names the row that differs."""
    distinct, counts = np.unique(hashes.reshape(-1, hashes.shape[-1]), axis=0, return_counts=True)
    return np.asarray(distinct[counts.argmax()])


def check_post(
    statement: Statement, vanilla: PostVanilla, challenges: Indices, reached: Scalars, poseidon: Poseidon
) -> None:
    """Reports every faulty sector, so that one more try without them succeeds. The paths' hashes end in `reached`."""
    numbers = vanilla.numbers.tolist()
    paths = vanilla.paths
    misplaced = paths.index != challenges
    if misplaced.mean() > 0.5 and misplaced.any(axis=1).all():
        cause = "the vanilla proof answers other challenges; check the randomness and the API version"
        raise FaultError(f"sector {numbers[0]}, challenge {misplaced[0].argmax()}: {cause}", numbers)
    stated = limbs_of(b"".join(comm_r for _, comm_r in statement.needs("sectors")))
    findings = [
        (_differ(vanilla.comm_r, stated), "its comm_r is not the statement's"),
        (
            _misses_comm_r(vanilla.comm_r, vanilla.comm_c, vanilla.comm_r_last, poseidon),
            "comm_c and comm_r_last do not hash to comm_r",
        ),
        (misplaced, "the path is not the challenged node's"),
        (_misses_root(paths, vanilla.comm_r_last[:, None], reached), "the path does not lead to comm_r_last"),
    ]
    by_sector = np.array([wrong.reshape(len(numbers), -1).any(axis=1) for wrong, _ in findings])
    if not (rows := np.flatnonzero(by_sector.any(axis=0)).tolist()):
        return
    faulty = [numbers[row] for row in rows]
    wrong, cause = findings[by_sector[:, rows[0]].argmax()]
    place = f"sector {faulty[0]}" + (f", challenge {wrong[rows[0]].argmax()}" if wrong.ndim > 1 else "")
    others = listed(faulty[1:])
    remedy = "skip the faulty sectors and try again" if statement.kind == "window" else MAKE_AGAIN
    if wrong is misplaced:  # two API versions may agree on the first sector's challenges alone
        remedy = f"check the API version, or else {remedy}"
    raise FaultError(f"{place}: {cause}{f' (also faulty: {others})' if others else ''}; {remedy}", faulty)


def check_seal(statement: Statement, vanilla: SealVanilla, first: int, challenges: Indices, poseidon: Poseidon) -> None:
    """`vanilla` has some partitions, from the one numbered `first`. `challenges` are those of all."""
    sector = statement.needs("sector")
    shape = statement.shape
    challenges = challenges[first * shape.challenges :][: len(vanilla.labels)]
    comm_c, comm_r_last = _most_common(vanilla.columns.root), _most_common(vanilla.replica.root)
    for wrong, cause in _seal_findings(shape, vanilla, challenges, comm_c, comm_r_last, poseidon):
        if wrong.any():
            row, *column = np.argwhere(wrong)[0].tolist()
            partition, challenge = divmod(first * shape.challenges + row, shape.challenges)
            cause = cause.format(node=_node_name(*column), layer=1 + sum(column)) if column else cause
            place = f"sector {sector}, partition {partition}, challenge {challenge}"
            raise FaultError(f"{place}: {cause}; {MAKE_AGAIN}", [sector], partition)
    if _misses_comm_r(limbs_of(vanilla.hashes["comm_r"]), comm_c, comm_r_last, poseidon):
        raise FaultError(f"sector {sector}: comm_c and comm_r_last do not hash to comm_r; {MAKE_AGAIN}", [sector])


def _node_name(column: int) -> str:
    if column == 0:
        return "the challenged node"
    return f"DRG parent {column - 1}" if column <= DRG_PARENTS else f"expander parent {column - 1 - DRG_PARENTS}"


def _seal_findings(
    shape: Shape, vanilla: SealVanilla, challenges: Indices, comm_c: Scalars, comm_r_last: Scalars, poseidon: Poseidon
) -> Findings:
    data, replica, columns, labels = vanilla.data, vanilla.replica, vanilla.columns, vanilla.labels
    nodes = challenges[:, 0]
    layers = range(shape.layers)
    yield (data.index != nodes) | (replica.index != nodes), "a path is not that of the challenged node"
    yield columns.index != challenges, "the column's path is not that of {node}"
    comm_d = limbs_of(vanilla.hashes["comm_d"])
    yield _misses_root(data, comm_d, sha_roots(data)), "the data's path does not lead to comm_d"
    for proofs, root, cause in (
        (replica, comm_r_last, "the replica's path does not lead to comm_r_last"),
        (columns, comm_c, "the path of {node} does not lead to comm_c"),
    ):
        yield _misses_root(proofs, root, poseidon.roots(proofs, shape.arities)), cause
    unhashed = ~is_scalar(labels).all(axis=-1) | _differ(poseidon(labels), columns.leaf)
    yield unhashed, "the labels of {node} do not hash to its column's leaf"

    preimages = np.stack([hashing.label_preimage(labels[:, 1 : 1 + PARENTS], layer) for layer in layers], axis=1)
    own_labels = [
        [hashing.label_of(vanilla.hashes["replica_id"], layer, node, rows[layer]) for layer in layers]
        for node, rows in zip(nodes.tolist(), preimages, strict=True)
    ]
    yield _differ(np.array(own_labels), labels[:, 0]), "the label of layer {layer} is not the hash of its parents'"
    repeated = np.array([*layers, layers[-1]])  # the encoding proof repeats the last layer's
    misquoted = _differ(vanilla.preimages, preimages[:, repeated]).any(axis=-1)
    misquoted |= (vanilla.preimage_places != np.stack(np.broadcast_arrays(1 + repeated, nodes[:, None]), -1)).any(-1)
    yield misquoted[:, :-1], "the labeling proof of layer {layer} disagrees with the columns"
    yield misquoted[:, -1], "the encoding proof disagrees with the columns"
    sealed = hashing.encoded(labels[:, 0, -1], data.leaf)
    yield _differ(sealed, replica.leaf), "the replica's node is not the data plus the last label"


def check_update(statement: Statement, vanilla: UpdateVanilla, poseidon: Poseidon) -> None:
    for wrong, cause in _update_findings(statement, vanilla, poseidon):
        if wrong.any():
            partition, *challenge = np.argwhere(wrong)[0].tolist()
            place = f"partition {partition}" + "".join(f", challenge {number}" for number in challenge)
            raise FaultError(f"{place}: {cause}; check the statement, or {MAKE_AGAIN}", partition=partition)


def _update_findings(statement: Statement, vanilla: UpdateVanilla, poseidon: Poseidon) -> Findings:
    shape = statement.shape
    old = vanilla.old
    data = vanilla.data
    new = vanilla.new
    comm_r_old, comm_r_new, comm_d_new = (limbs_of(statement.needs(f"comm_{x}")) for x in ("r_old", "r_new", "d_new"))
    for proofs, comm_r, age in (old, comm_r_old, "old"), (new, comm_r_new, "new"):
        root = _most_common(proofs.root)
        reached = poseidon.roots(proofs, shape.arities)
        yield _misses_root(proofs, root, reached), f"the {age} replica's path does not lead to its root"
        wrong = _misses_comm_r(comm_r, vanilla.comm_c, root, poseidon)
        yield wrong, f"comm_c and the {age} replica's root do not hash to comm_r_{age}"
    yield _misses_root(data, comm_d_new, sha_roots(data)), "the data's path does not lead to comm_d_new"
    nodes = hashing.update_challenges(shape, comm_r_new)
    yield (old.index != nodes) | (data.index != nodes) | (new.index != nodes), "a path is not the challenged node's"
    factors = hashing.update_factors(comm_d_new, comm_r_old, nodes >> shape.node_bits - shape.h)
    updated = hashing.encoded(old.leaf, data.leaf, factors)
    yield _differ(updated, new.leaf), "the new replica's node does not encode the data into the old one"

    apex = vanilla.apex_leaves
    while apex.shape[1] > 1:
        apex = sha_pairs(apex.reshape(len(apex), -1, 2, apex.shape[-1]))
    above = Paths(np.arange(len(apex)), apex[:, 0], data.siblings[:, 0, shape.node_bits - shape.partition_bits :])
    yield _differ(sha_roots(above), comm_d_new), "the apex leaves do not lead to comm_d_new"
