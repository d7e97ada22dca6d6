import functools
import hashlib
import random
import struct

import pytest

from prover.circuit import ConstraintSystem
from prover.circuit.gadgets import Word, bits_of_bytes, merkle_root, sha256, to_bits
from tests.circuit.support import outputs_of, undetermined_wires


def words_of(digest):
    return list(struct.unpack(">8I", digest))


@functools.cache
def hasher(length):
    system = ConstraintSystem()
    digest = sha256(bits_of_bytes(system.private_input("message", length) if length else []))
    system.public_output("out", [word.value for word in digest])
    return system.compile()


@pytest.mark.parametrize("length", [0, 1, 55, 56, 64, 120])
def test_digests_agree_with_hashlib(length):
    for message in (bytes(length), b"\xff" * length, random.Random(length).randbytes(length)):
        digest = outputs_of(hasher(length), **({"message": message} if length else {}))
        assert digest == words_of(hashlib.sha256(message).digest())


def test_constant_messages_cost_nothing():
    digest = sha256(bits_of_bytes(b"abc"))
    assert [word.value.constant for word in digest] == words_of(hashlib.sha256(b"abc").digest())


def test_flipping_any_private_bit_breaks_a_constraint():
    circuit, generator = hasher(55), random.Random(5)
    witness = circuit.witness({"message": generator.randbytes(55)})
    private = range(circuit.constraints.public_count + 1, len(witness))
    for wire in [*private[:55], *generator.sample(private[55:], 300)]:
        witness[wire, 0] ^= 1
        assert circuit.first_failure(witness), f"wire {wire} is free"
        witness[wire, 0] ^= 1
    assert circuit.first_failure(witness) is None


def test_the_message_determines_every_wire():
    assert not undetermined_wires(hasher(64))


def test_tiled_copies_hash_their_own_messages():
    messages = [random.Random(seed).randbytes(55) for seed in range(20)]
    digests = outputs_of(hasher(55).repeat(20), message=messages)
    assert digests == [words_of(hashlib.sha256(message).digest()) for message in messages]


def test_a_merkle_path_leads_to_the_root_only_from_its_own_index():
    system = ConstraintSystem()
    leaf, *siblings = ([*map(Word, node)] for node in system.private_input("nodes", (3, 8)))
    root = merkle_root(leaf, siblings, to_bits(system.private_input("index"), 2))
    system.public_output("out", [word.value for word in root])
    circuit, leaves = system.compile(), [random.Random(seed).randbytes(32) for seed in range(4)]
    parents = [hashlib.sha256(leaves[i] + leaves[i + 1]).digest() for i in (0, 2)]
    expected = words_of(hashlib.sha256(b"".join(parents)).digest())
    for place in range(4):
        nodes = [words_of(node) for node in (leaves[place], leaves[place ^ 1], parents[place // 2 ^ 1])]
        assert [index for index in range(4) if outputs_of(circuit, nodes=nodes, index=index) == expected] == [place]
    assert not undetermined_wires(circuit)
