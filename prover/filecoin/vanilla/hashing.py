"""The hashes of sealing and updating, over many nodes at once. Checking and fabricating share them."""

from collections.abc import Callable
from hashlib import sha256

import numpy as np
from numpy.typing import NDArray

from field.device import get_device
from field.fields import Fr
from field.integers import ceil_div
from prover.filecoin.challenges import sha254
from prover.filecoin.parameters import CURVE, DRG_PARENTS, LABEL_PARENTS, NODE_BYTES, PARENTS, Shape
from prover.filecoin.poseidon import poseidon_on
from prover.filecoin.poseidon_constants import PRF_TAG
from prover.filecoin.vanilla.records import Indices, Paths, Scalars, limbs_of
from prover.formats.scalars import limbs_from_words, unreduced

Hasher = Callable[[Scalars], Scalars]
"""From (..., arity, 4) to (..., 4)."""


def sha_pairs(pairs: Scalars) -> Scalars:
    """`sha254` of each."""
    preimages = np.ascontiguousarray(pairs).reshape(-1, 2 * Fr.limbs).view(f"V{2 * NODE_BYTES}").ravel().tolist()
    hashes = np.frombuffer(bytearray().join([sha256(preimage).digest() for preimage in preimages]), np.uint64)
    hashes[Fr.limbs - 1 :: Fr.limbs] &= 2**62 - 1
    return hashes.reshape(*pairs.shape[:-2], -1)


def pairs_of(left: Scalars, right: Scalars) -> Scalars:
    return np.stack(np.broadcast_arrays(left, right), axis=-2)


def is_scalar(limbs: Scalars) -> NDArray[np.bool_]:
    return ~unreduced(limbs, CURVE)


def sha_roots(paths: Paths) -> Scalars:
    """Of paths in a binary tree."""
    node = paths.leaf
    for level in range(paths.siblings.shape[-2]):
        pairs = pairs_of(node, paths.siblings[..., level, :])
        on_the_right = paths.index >> level & 1 == 1
        node = sha_pairs(np.where(on_the_right[..., None, None], pairs[..., ::-1, :], pairs))
    return node


def label_preimage(parent_labels: Scalars, layer: int) -> Scalars:
    """From (..., 14, layers, 4) to the (..., 37, 4) that a layer's label hashes. Layers count from 0 here."""
    parents = np.arange(LABEL_PARENTS) % (PARENTS if layer else DRG_PARENTS)
    return parent_labels[..., parents, np.where(parents < DRG_PARENTS, layer, layer - 1), :]


def label_of(replica_id: bytes, layer: int, node: int, preimage: Scalars) -> Scalars:
    place = ((layer + 1).to_bytes(4, "big") + node.to_bytes(8, "big")).ljust(NODE_BYTES, b"\0")
    return limbs_of(sha254(replica_id + place + preimage.tobytes()))


def encoded(keys: Scalars, data: Scalars, factors: Scalars | None = None) -> Scalars:
    """key + data * factor: a replica's node, from its last label when sealed, or from its old node when updated."""
    terms = Fr.unpack(np.broadcast_to(data, keys.shape), montgomery=False)
    if factors is not None:
        terms = [term * factor for term, factor in zip(terms, Fr.unpack(factors, montgomery=False), strict=True)]
    sums = (key + term for key, term in zip(Fr.unpack(keys, montgomery=False), terms, strict=True))
    return Fr.pack(sums, montgomery=False).reshape(keys.shape)


def _prf(key: Scalars, values: Scalars) -> Scalars:
    return poseidon_on(get_device("cpu"))(pairs_of(key, values), PRF_TAG)


def update_factors(comm_d_new: Scalars, comm_r_old: Scalars, regions: Indices) -> Scalars:
    """SnapDeals' rho, for the nodes whose top h bits are `regions`."""
    return _prf(_prf(comm_d_new, comm_r_old), limbs_from_words(regions))


def update_challenges(shape: Shape, comm_r_new: Scalars) -> Indices:
    """A row for each partition: its number, above bits cut from hashes of comm_r_new. The circuit derives them too."""
    bits = shape.node_bits - shape.partition_bits
    partitions = shape.partitions()
    in_digest = (CURVE.r.bit_length() - 1) // bits
    counters = np.arange(partitions * ceil_div(shape.challenges, in_digest))
    digests = Fr.unpack(_prf(comm_r_new, limbs_from_words(counters)), montgomery=False)
    cut = np.array([(digest >> bits * i) % (1 << bits) for digest in digests for i in range(in_digest)])
    return cut.reshape(partitions, -1)[:, : shape.challenges] | np.arange(partitions)[:, None] << bits
