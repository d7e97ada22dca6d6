"""circomlib's EdDSA with Poseidon: on Baby Jubjub for BN254, and the same scheme on Jubjub for BLS12-381."""

from collections.abc import Sequence
from typing import NamedTuple

from field.parameters import DEFAULT_CURVE, SCALAR_BYTES, Curve, Pair
from prover.circuit.plain.blake import blake512
from prover.circuit.plain.edwards import COFACTOR_BITS, IDENTITY, edwards_over
from prover.circuit.plain.poseidon_hash import poseidon, reduced
from prover.errors import InputError

_KEY_BYTES = 32


class Signature(NamedTuple):
    """It holds if s base = R + 8 poseidon([R.x, R.y, key.x, key.y, message]) key. circomlib calls R `R8`."""

    r_x: int
    r_y: int
    s: int


def _secrets(private_key: bytes) -> tuple[int, bytes]:
    """Eight times the public key's logarithm, and the seed of the nonces."""
    if not isinstance(private_key, bytes | bytearray) or len(private_key) != _KEY_BYTES:
        raise InputError(f"a private key is {_KEY_BYTES} bytes, such as secrets.token_bytes({_KEY_BYTES})")
    digest = blake512(bytes(private_key))
    return int.from_bytes(digest[:_KEY_BYTES], "little") & 2**254 - 8 | 2**254, digest[_KEY_BYTES:]


def eddsa_public_key(private_key: bytes, curve: Curve | str = DEFAULT_CURVE) -> Pair:
    return edwards_over(curve).multiply(_secrets(private_key)[0] >> COFACTOR_BITS)


def eddsa_sign(private_key: bytes, message: int, curve: Curve | str = DEFAULT_CURVE) -> Signature:
    """The message is one integer below r."""
    edwards = edwards_over(curve)
    secret, seed = _secrets(private_key)
    message = reduced(message, edwards.curve.r, "the message")
    nonce = int.from_bytes(blake512(seed + message.to_bytes(SCALAR_BYTES, "little")), "little") % edwards.order
    commitment = edwards.multiply(nonce)
    challenge = poseidon([*commitment, *eddsa_public_key(private_key, curve), message], curve)
    return Signature(*commitment, (nonce + challenge * secret) % edwards.order)


def eddsa_verify(
    public_key: Sequence[int], message: int, signature: Sequence[int], curve: Curve | str = DEFAULT_CURVE
) -> bool:
    """As the gadget does, it refuses a key of small order, for which anyone can sign."""
    edwards = edwards_over(curve)
    if (len(public_key), len(signature)) != (2, 3):
        raise InputError("a public key is (x, y), and a signature is (R.x, R.y, s)")
    key = (public_key[0], public_key[1])
    commitment = (signature[0], signature[1])
    s = signature[2]
    if not (edwards.contains(key) and edwards.contains(commitment) and 0 <= s < edwards.order):
        return False
    cleared = edwards.multiply(1 << COFACTOR_BITS, key)
    challenge = poseidon([*commitment, *key, message], curve)
    return cleared != IDENTITY and edwards.multiply(s) == edwards.add(commitment, edwards.multiply(challenge, cleared))
