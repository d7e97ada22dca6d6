"""Filecoin's gadgets as parts of a user's own circuit."""

import hashlib
import random
import re

import numpy as np
import pytest

from prover import InputError
from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import bits_of_bytes, from_bits, to_bits
from prover.filecoin.circuits import poseidon, sha256, sha256_node, tree_root
from tests.cases import data_file
from tests.circuit.support import R, outputs_of


def hash_of(values):
    """Constants fold away, so this runs on Python's integers and through no kernel."""
    return poseidon(values).constant


def test_poseidon_gives_neptunes_hashes():
    lines = data_file("filecoin/poseidon.txt").read_text().splitlines()
    for arity, line in zip((2, 4, 8, 11), lines, strict=True):
        system = ConstraintSystem()
        x = system.private_input("x", arity)
        # Plain wires take the hash's own kernel. Sums and constants take the traced program.
        system.public_output("out", [poseidon(x), poseidon([0, x[1], *(value + x[0] for value in x[2:])])])
        expected = int(re.search(r"0x\w+", line)[0], 16)
        assert outputs_of(system.compile(), x=range(arity)) == [expected] * 2 and hash_of(range(arity)) == expected


@pytest.mark.parametrize("length", [1, 56])
def test_sha256_agrees_with_hashlib(length):
    system, message = ConstraintSystem(), random.Random(length).randbytes(length)
    digest = sha256(bits_of_bytes(system.private_input("message", length)))
    system.public_output("out", [from_bits(digest[first : first + 8][::-1]) for first in range(0, 256, 8)])
    assert bytes(outputs_of(system.compile(), message=message)) == hashlib.sha256(message).digest()


def test_a_data_node_is_a_digest_cut_to_254_bits():
    system, children = ConstraintSystem(), [R - 1, 3**150]
    system.public_output("out", sha256_node(system.private_input("children", 2)))
    digest = hashlib.sha256(b"".join(child.to_bytes(32, "little") for child in children)).digest()
    assert outputs_of(system.compile(), children=children) == int.from_bytes(digest, "little") % 2**254


@pytest.mark.parametrize(("arity", "rows"), [(2, 2 + 311), (4, 8 + 377), (8, 22 + 505)])
def test_a_leaf_goes_to_each_place_among_its_siblings(arity, rows):
    system, others = ConstraintSystem(), list(range(10, 9 + arity))
    index = to_bits(system.private_input("index"), arity.bit_length() - 1)
    system.public_output(
        "out", tree_root(system.private_input("leaf"), [system.private_input("others", arity - 1)], index)
    )
    circuit = system.compile()
    assert circuit.counts()["tree root"] == rows
    inputs = {"index": np.arange(arity), "leaf": [7] * arity, "others": [others] * arity}
    assert outputs_of(circuit.repeat(arity), **inputs) == [hash_of([*others[:i], 7, *others[i:]]) for i in range(arity)]


def test_hashes_that_share_a_block_keep_apart(either_lane_order):
    system = ConstraintSystem()
    system.public_output("out", poseidon(system.private_input("x", 11)))
    outputs = outputs_of(system.compile().repeat(389), x=np.arange(389 * 11).reshape(-1, 11))
    assert outputs[-1] == hash_of(range(388 * 11, 389 * 11))


def test_every_wire_of_a_hash_is_bound():
    system = ConstraintSystem()
    system.public_output("out", poseidon(system.private_input("x", 2)))
    circuit = system.compile()
    witness = circuit.witness({"x": [1, 2]})
    for wire in range(1, len(witness)):
        witness[wire, 0] ^= 1
        assert list(circuit.structure.failing_rows(witness))
        witness[wire, 0] ^= 1


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda x: poseidon(x[:3]), "not 3"),
        (lambda x: poseidon(x[:2], x[2]), "tag must be an integer"),
        (lambda x: poseidon(ConstraintSystem("bn254").private_input("x", 2)), "over BLS12-381, not BN254"),
        (lambda x: tree_root(x[0], [x[1:3]], to_bits(x[3], 2)), "1, 3 or 7 siblings"),
        (lambda x: tree_root(x[0], [x[1:2]], to_bits(x[3], 2)), "needs 1 bits of index, not 2"),
        (lambda x: sha256(x), "expected a Boolean"),
    ],
)
def test_misuse_is_explained(misuse, cause):
    with pytest.raises(InputError, match=cause):
        misuse(ConstraintSystem().private_input("x", 4))
