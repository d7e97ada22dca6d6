"""Fiat and Shamir's challenges, which hash what bellperson's hash, in its order."""

import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

from field.fields import Fr
from field.pairing.gt import Gt
from field.parameters import SCALAR_BYTES
from field.values.scalar import Scalar
from prover.protocol.aggregate.record import Folded, Products, Round


def first_challenges(commitments: Sequence[Any], context: bytes) -> tuple[Scalar, Scalar]:
    """The hash of the commitments, and r."""
    seed = _challenge("hcom", *commitments)
    return seed, _challenge("random-r", seed, context)


def before_rounds(seed: Scalar, products: Products, r: Scalar) -> Scalar:
    return _challenge("gipa-0", seed, products.z, products.s, r)


def round_challenge(number: int, previous: Scalar, terms: Round) -> Scalar:
    return _challenge(f"gipa-{number}", previous, *_hashed(terms))


def opening_challenge(last_y: Scalar, last_round: Round, folded: Folded) -> Scalar:
    link = _challenge("gipa-extra-link", 1 / last_y, *folded[:3], *_hashed(last_round))
    return _challenge("random-z", link, *folded[3:], *folded[:3])


def _hashed(terms: Round) -> list[Any]:
    return terms.items("z") + terms.items("s") + terms.items("ab1", "ab2") + terms.items("c1", "c2")


def _challenge(tag: str, *items: Any) -> Scalar:
    """Counters join the hash until it gives a scalar other than 0 and 1."""
    digest = hashlib.sha256(b"snarkpack-v1" + tag.encode() + b"".join(map(_encoded, items)))
    for counter in itertools.count(1):
        digest.update(counter.to_bytes(8, "big"))
        value = int.from_bytes(digest.digest(), "little") % 2**255
        if 1 < value < Fr.modulus:
            break
    challenge: Scalar = Fr(value)
    return challenge


def _encoded(item: Any) -> bytes:
    if isinstance(item, bytes):
        return len(item).to_bytes(8, "little") + item
    if isinstance(item, Scalar):
        return int(item).to_bytes(SCALAR_BYTES, "little")
    return bytes(item.to_bytes(compressed=not isinstance(item, Gt)))
