"""No gadget reads an integer as another one."""

import pytest

from field import Fr
from field.parameters import BLS12_381, BN254
from prover import InputError
from prover.circuit import ConstraintSystem, plain
from prover.circuit.gadgets import (
    Boolean,
    EdwardsPoint,
    Word,
    bits_of_bytes,
    eddsa_verify,
    enforce_range,
    is_equal,
    is_zero,
    less_than,
    merkle_root,
    poseidon,
    select,
    to_bits,
)
from prover.filecoin import circuits as filecoin
from tests.circuit.gadgets.support import Gadget, every_curve

SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141

OF_INTEGERS = {
    "less_than, left": lambda x, c: less_than(c, x),
    "less_than, right": lambda x, c: less_than(x, c),
    "less_than, narrow": lambda x, c: less_than(x, c, 8),
    "poseidon": lambda x, c: poseidon([x, c]),
    "poseidon of constants": lambda x, c: x + poseidon([c]),
    "poseidon of constants, twice": lambda x, c: poseidon([x, poseidon([poseidon([c])])]),
    "poseidon of constants, published": lambda x, c: x.system.public_output("hash", poseidon([c])),
    "a leaf": lambda x, c: merkle_root(c, [1], x),
    "a sibling": lambda x, c: merkle_root(x, [c], x),
    "an index": lambda x, c: merkle_root(x, [1, 2, 3], c),
    "a message": lambda x, c: eddsa_verify((x, x), c, (x, x, x)),
    "a signature": lambda x, c: eddsa_verify((x, x), x, (x, x, c), Boolean(x)),
    "Boolean": lambda x, c: Boolean(c),
    "Word": lambda x, c: Word(c),
    "a byte": lambda x, c: bits_of_bytes([c]),
}
OF_FIELD_VALUES = {
    "is_equal": lambda x, c: is_equal(x, c),
    "enforce_range": lambda x, c: enforce_range(x, c, c + 16),
    "select": lambda x, c: select(Boolean(x), c, 1),
    "select of lists": lambda x, c: select(Boolean(x), [x], [c]),
    "select by a constant": lambda x, c: x * select(Boolean(1), c, 0),
    "a point": lambda x, c: EdwardsPoint(x, c),
    "a constant point": lambda x, c: EdwardsPoint(0, c, x.system.curve),
    "enforce": lambda x, c: x.system.enforce(x, c, x),
    "enforce_equal": lambda x, c: x.system.enforce_equal(x, c),
    "public_output": lambda x, c: x.system.public_output("out", c),
    "hint": lambda x, c: x.system.hint(abs, c),
}
FILECOIN = {
    "poseidon": lambda x, c: filecoin.poseidon([x, c]),
    "a tag": lambda x, c: filecoin.poseidon([x, x], tag=c),
    "sha256_node": lambda x, c: filecoin.sha256_node([x, c]),
    "tree_root": lambda x, c: filecoin.tree_root(x, [[c]], [Boolean(x)]),
}


def refuses(gadget, curve, constant):
    with pytest.raises(InputError, match=r"outside 0 \.\. r - 1|does not fit|must be 0 or 1"):
        gadget(ConstraintSystem(curve).private_input("x"), constant)


@every_curve
@pytest.mark.parametrize("name", [*OF_INTEGERS, *OF_FIELD_VALUES])
def test_a_constant_beyond_the_field_is_refused(curve, name):
    for constant in (curve.r + 1, SECP256K1_ORDER, 1 - curve.r, BLS12_381.r * BN254.r + 1):
        refuses((OF_INTEGERS | OF_FIELD_VALUES)[name], curve, constant)


@pytest.mark.parametrize("name", OF_INTEGERS)
def test_a_negative_constant_is_refused_where_its_digits_matter(name):
    refuses(OF_INTEGERS[name], BN254, -1)


@pytest.mark.parametrize("name", FILECOIN)
def test_filecoins_gadgets_refuse_them_too(name):
    for constant in (BLS12_381.r, -1):
        refuses(FILECOIN[name], BLS12_381, constant)


@every_curve
def test_the_fields_own_constants_keep_their_meaning(curve):
    last = curve.r - 1
    gadget = Gadget(
        curve, lambda x: [less_than(x, last), is_equal(x, -1), select(is_zero(x), -2, last), x + poseidon([last])], ()
    )
    assert gadget(0) == [1, 0, curve.r - 2, plain.poseidon([last], curve)]
    assert gadget(last)[:3] == [0, 1, last]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: to_bits(poseidon([1])),
        lambda x: less_than(poseidon([1]), 5),
        lambda x: is_zero(BN254.r),
        lambda x: EdwardsPoint.base(BN254) * poseidon([1]),
    ],
)
def test_a_constant_that_depends_on_the_curve_is_not_read_without_one(misuse):
    with pytest.raises(InputError, match="depends on the curve"):
        misuse(ConstraintSystem(BN254).private_input("x"))


def test_a_scalar_of_another_field_is_refused():
    with pytest.raises(InputError, match="but the circuit is over BN254"):
        select(Boolean(ConstraintSystem(BN254).private_input("x")), Fr(1), 0)
