"""Verification of circomlib's EdDSA with Poseidon."""

import functools
from collections.abc import Sequence

from field.parameters import Curve
from prover.circuit import plain
from prover.circuit.builder import ConstraintSystem, system_of
from prover.circuit.gadgets.arithmetic import choose
from prover.circuit.gadgets.bits import enforce_at_most, to_bits
from prover.circuit.gadgets.boolean import TRUE, Boolean, require_booleans
from prover.circuit.gadgets.edwards import EdwardsPoint, ladder
from prover.circuit.gadgets.poseidon_hash import poseidon
from prover.circuit.linear import LinearCombination, Operand, operands
from prover.circuit.plain.edwards import COFACTOR_BITS
from prover.circuit.tracing import template
from prover.errors import InputError


def eddsa_verify(
    public_key: Sequence[Operand] | EdwardsPoint,
    message: Operand,
    signature: Sequence[Operand],
    enabled: Boolean = TRUE,
) -> None:
    """Constrains (R.x, R.y, s) to sign the message under the key (x, y). Unless enabled, anything passes."""
    key = (public_key.x, public_key.y) if isinstance(public_key, EdwardsPoint) else public_key
    if not (isinstance(key, Sequence) and isinstance(signature, Sequence) and (len(key), len(signature)) == (2, 3)):
        raise InputError("a public key is (x, y), and a signature is (R.x, R.y, s)")
    require_booleans([enabled])
    values = operands(enabled, *key, message, *signature)[1:]
    if (system := system_of(enabled, *values)) is None:
        raise InputError("nothing here is a variable: check a constant signature with plain.eddsa_verify")
    if enabled.constant is not True:
        values = [choose(enabled, *pair) for pair in zip(values, _valid_example(system.curve), strict=True)]
    _eddsa(system, *values)


@functools.cache
def _valid_example(curve: Curve) -> tuple[int, ...]:
    return *plain.eddsa_public_key(bytes(32), curve), 0, *plain.eddsa_sign(bytes(32), 0, curve)


@template
def _eddsa(system: ConstraintSystem, *values: LinearCombination) -> None:
    key_x, key_y, message, r_x, r_y, s = (LinearCombination(system, {}) + value for value in values)
    with system.namespace("key"):
        cleared = EdwardsPoint(key_x, key_y)
        for _ in range(COFACTOR_BITS):
            cleared = cleared.double()
        system.inverse(cleared.x, "not of small order")
    with system.namespace("R"):
        commitment = EdwardsPoint(r_x, r_y)
    order = cleared.edwards.order
    s_bits = to_bits(s, order.bit_length(), "s")
    enforce_at_most(system, s_bits, order - 1, "s/below the order")
    challenge = to_bits(poseidon([r_x, r_y, key_x, key_y, message]), name="challenge")
    with system.namespace("multiple"):
        right = commitment + ladder(cleared, challenge, is_of_prime_order=True)
    (EdwardsPoint.base(system.curve) * s_bits).enforce_equal(right, "signature holds")
