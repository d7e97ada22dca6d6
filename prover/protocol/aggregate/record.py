"""An aggregate, and its bytes as bellperson writes them."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from field.groups import G1, G2, Group
from field.pairing.gt import Gt
from field.values.point import GroupPoint
from prover.protocol.verification.verifier import first_flaw

_GT_BYTES = 6 * G1.curve.coordinate_bytes
_COUNT_BYTES = 4


class Products(NamedTuple):
    """The inner products that the argument is about. 1 and 2 stand for the two secrets of the SRS."""

    ab1: Gt
    """e(A, V1) e(W1, B), which commits to A and B."""
    ab2: Gt
    c1: Gt
    """e(C, V1), which commits to C."""
    c2: Gt
    z: Gt
    """e(A, B), once B is scaled by the powers of r."""
    s: GroupPoint
    """The sum of C times the powers of r."""


class Round(NamedTuple):
    """The products across a round's halves. `left` takes the high half of G1's vectors, and `right` the low one."""

    left: Products
    right: Products

    def items(self, *names: str) -> list[Any]:
        return [getattr(side, name) for side in self for name in names]


class Folded(NamedTuple):
    """What the last round leaves of each vector."""

    a: GroupPoint
    b: GroupPoint
    c: GroupPoint
    v1: GroupPoint
    v2: GroupPoint
    w1: GroupPoint
    w2: GroupPoint


_ROUND_SECTIONS = ("ab1", "ab2"), ("c1", "c2"), ("z",), ("s",)
"""Each of these is written for every round before the next one is."""


@dataclass(frozen=True)
class Aggregate:
    products: Products
    rounds: list[Round]
    folded: Folded
    openings: list[GroupPoint]
    """KZG's proofs that V1, V2, W1 and W2 were folded rightly."""

    def to_bytes(self) -> bytes:
        rounds = [item for names in _ROUND_SECTIONS for each in self.rounds for item in each.items(*names)]
        count = (2 ** len(self.rounds)).to_bytes(_COUNT_BYTES, "little")
        return _joined(*self.products) + count + _joined(*rounds, *self.folded, *self.openings)

    @classmethod
    def from_bytes(cls, data: bytes, round_count: int) -> Self:
        """For data of the length that `size_for` gives. Raises ValueError unless every element is in its group."""
        stream = io.BytesIO(data)

        def read(group: Any) -> Any:
            offset = stream.tell()
            try:
                if group is Gt:
                    return Gt.from_bytes(stream.read(_GT_BYTES))
                return point_in(group, stream.read(group.generator.size // 2))
            except ValueError as error:
                raise ValueError(f"at byte {offset:,}, {error}") from None

        count = int.from_bytes(data[_PRODUCTS_BYTES:][:_COUNT_BYTES], "little")
        if count != 2**round_count:
            raise ValueError(f"it claims {count:,} proofs, but has the length of {2**round_count:,}")
        products = Products(*map(read, (Gt, Gt, Gt, Gt, Gt, G1)))
        stream.read(_COUNT_BYTES)
        sides: list[dict[str, Any]] = [{} for _ in range(2 * round_count)]
        for names in _ROUND_SECTIONS:
            for side in sides:
                side.update({name: read(G1 if name == "s" else Gt) for name in names})
        rounds = [
            Round(Products(**left), Products(**right)) for left, right in zip(sides[::2], sides[1::2], strict=True)
        ]
        folded = Folded(*map(read, (G1, G2, G1, G2, G2, G1, G1)))
        return cls(products, rounds, folded, list(map(read, (G2, G2, G1, G1))))


_PRODUCTS_BYTES = 5 * _GT_BYTES + G1.generator.size // 2


def size_for(proofs: int) -> int:
    """The bytes of an aggregate of this many, before padding."""
    rounds = max(1, (proofs - 1).bit_length())
    return (1 + 2 * rounds) * _PRODUCTS_BYTES + _COUNT_BYTES + (6 * G1.generator.size + 5 * G2.generator.size) // 2


def point_in(group: Group, data: bytes) -> GroupPoint:
    """As `group.from_bytes`, with the verifier's test of the subgroup, which is many times faster."""
    try:
        point: GroupPoint = type(group.generator).decode(data)
    except ValueError as error:
        raise ValueError(f"the point {error}") from None
    if flaw := first_flaw({"the point": point}):
        raise ValueError(flaw)
    return point


def _joined(*items: Gt | GroupPoint) -> bytes:
    return b"".join(item.to_bytes(compressed=True) for item in items)
