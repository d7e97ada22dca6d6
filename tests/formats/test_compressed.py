"""Compressed points, against what arkworks wrote."""

import random

import pytest
from py_arkworks_bls12381 import G1Point, G2Point

from field.parameters import BLS12_381, CURVES
from field.values.point import point_type
from prover.formats.proofs import proof_to_bytes, read_proofs
from prover.formats.verifying_keys import read_verifying_key
from tests.cases import data_file
from tests.formats.support import patched, refused, saved

every_curve = pytest.mark.parametrize("curve", CURVES, ids=str)


@every_curve
def test_arkworks_files_are_read_and_written(curve):
    proof_file, key_file = (data_file(f"arkworks/{curve.snarkjs_name}.{part}.bin") for part in ("proof", "vk"))
    (proof,), key = read_proofs(proof_file), read_verifying_key(key_file)
    x, y = curve.g1_generator
    assert (proof.curve, proof.a, key.curve, key.ic[2:]) == (curve, (x, curve.p - y), curve, (point_type(curve, 1)(),))
    assert proof_to_bytes(proof) == proof_file.read_bytes()


@every_curve
@pytest.mark.parametrize("degree", [1, 2])
def test_whatever_decodes_is_on_the_curve_and_canonical(curve, degree):
    generator, decoded, size = random.Random(0), 0, curve.coordinate_bytes
    for _ in range(200):
        # Small values give the special cases: x in Fp, and infinity with stray bits.
        x = [
            generator.choice([0, generator.randrange(9), generator.randrange(curve.p * 9 // 8)]) for _ in range(degree)
        ]
        number = sum(value << 8 * size * index for index, value in enumerate(x))
        number |= generator.randrange(8) << 8 * size * degree - 3
        data = number.to_bytes(size * degree, "big" if curve == BLS12_381 else "little")
        try:
            point = point_type(curve, degree).decode(data)
        except ValueError:
            if curve == BLS12_381 and data[0] >> 6 == 2:
                with pytest.raises(ValueError, match="invalid"):
                    (G1Point, G2Point)[degree - 1].from_compressed_bytes_unchecked(data)
            continue
        decoded += 1
        assert point.is_on_curve and point.to_bytes(compressed=True) == data
    assert decoded > 10


@every_curve
def test_a_damaged_compressed_key(curve, tmp_path):
    data, path = data_file(f"arkworks/{curve.snarkjs_name}.vk.bin").read_bytes(), tmp_path / "key"
    size = curve.coordinate_bytes
    for content, words in [
        (data[:-1], "truncated"),
        (data + bytes(size), "no count of points where arkworks has it"),
        (patched(data, size, b"\xff" * 2 * size), "beta is not the canonical"),
        (patched(data, len(data) - size, b"\xff" * size), "point 2 of IC"),
        (patched(data, 5 * size, point_type(curve, 2)().to_bytes(compressed=True)), "delta is infinity"),
    ]:
        with refused(path, words):
            read_verifying_key(saved(path, content))


@pytest.mark.parametrize("first", [b"[", b"{", b"0", b" "])
def test_a_proof_whose_bytes_start_like_text_is_still_a_proof(first, tmp_path):
    """On BN254, the first byte is the lowest of A's x."""
    data = data_file("arkworks/bn128.proof.bin").read_bytes()
    (curve,) = (curve for curve in CURVES if curve.proof_bytes == len(data))
    for second in range(256):
        start = (first + bytes([second])).ljust(curve.coordinate_bytes, b"\1")
        try:
            a = point_type(curve, 1).decode(start)
        except ValueError:
            continue
        assert read_proofs(saved(tmp_path / "proof", patched(data, 0, start)))[0].a == a
