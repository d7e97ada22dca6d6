"""circomlib's Poseidon, and Merkle paths."""

import random

import pytest

from field.parameters import BN254
from prover import InputError
from prover.circuit import plain
from prover.circuit.gadgets import merkle_root, poseidon
from tests.circuit.gadgets.support import CIRCOMLIB, Gadget, every_curve


@every_curve
def test_hashes_are_circomlibs(curve):
    for count, expected in CIRCOMLIB["poseidon"][curve.name].items():
        assert plain.poseidon(range(1, int(count) + 1), curve) == int(expected)


@every_curve
@pytest.mark.parametrize(("count", "circomlibs_constraints"), [(2, 240), (5, 321)])
def test_the_gadget(curve, count, circomlibs_constraints):
    gadget, draw = Gadget(curve, poseidon, count), random.Random(count)
    assert gadget.count == circomlibs_constraints
    assert gadget(range(1, count + 1)) == int(CIRCOMLIB["poseidon"][curve.name][str(count)])
    for values in ([0] * count, [draw.randrange(curve.r) for _ in range(count)]):
        assert gadget(values) == plain.poseidon(values, curve)


@every_curve
def test_a_hash_of_constants_is_right_in_either_field(curve):
    gadget = Gadget(curve, lambda x: x * x + poseidon([1, 2]), ())
    assert (gadget(0), gadget.count) == (plain.poseidon([1, 2], curve), 1)


@every_curve
def test_a_merkle_path(curve):
    leaves, draw = [11, 12, 13, 14, 15], random.Random(1)
    tree, gadget = plain.MerkleTree(leaves, 3, curve=curve), Gadget(curve, merkle_root, (), 3, ())
    assert tree.root == plain.MerkleTree([*leaves, 0, 0, 0], curve=curve).root and gadget.count == 3 * 242 + 1
    for index, leaf in enumerate([*leaves, 0, 0, 0]):
        path = tree.siblings(index)
        assert gadget(leaf, path, index) == plain.merkle_root(leaf, path, index, curve=curve) == tree.root
    path = tree.siblings(2)
    for false in ((14, path, 2), (13, path, 3), (13, [*path[:2], draw.randrange(curve.r)], 2)):
        assert gadget(*false) != tree.root
    assert gadget.failure(13, path, 2 + 8) == "index/fits in 3 bits"


def test_a_path_over_another_hash():
    def mix(children):
        return children[0] ** 3 + 2 * children[1]

    tree, gadget = (
        plain.MerkleTree([1, 2, 3], hash=mix),
        Gadget(BN254, lambda *path: merkle_root(*path, mix), (), 2, ()),
    )
    assert gadget(2, tree.siblings(1), 1) == tree.root == 5**3 + 2 * 27


def test_misuse_is_explained():
    for misuse, cause in [
        (lambda: poseidon([]), "1 to 16 values, not 0"),
        (lambda: poseidon(5), "a list"),
        (lambda: plain.poseidon(range(17)), "not 17"),
        (lambda: plain.poseidon([1, BN254.r], BN254), "value 1 is outside"),
        (lambda: plain.poseidon(["1"]), "not str"),
        (lambda: plain.MerkleTree(range(5), 2), "at least 3"),
        (lambda: plain.MerkleTree([], 2).siblings(4), "0 to 3, not 4"),
    ]:
        with pytest.raises(InputError, match=cause):
            misuse()
