"""Files on BN254 that other projects published, and files of two curves."""

import io
import json

import numpy as np
import pytest

from field.parameters import BLS12_381, BN254
from prover.errors import InputError
from prover.formats.bellman.params import verifying_key_to_bytes
from prover.formats.curves import require_same_curve
from prover.formats.iden3.r1cs import read_r1cs, write_r1cs
from prover.formats.iden3.wtns import open_witness, write_witness
from prover.formats.iden3.zkey import read_constraints, write_zkey
from prover.formats.keys import open_key
from prover.formats.proofs import proof_from_bytes, proof_to_bytes, read_proofs, read_publics
from prover.formats.scalars import ints_from_limbs, limbs_from_ints
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.proof import Proof
from tests.cases import data_file
from tests.formats.support import load_query, load_witness, refused, rows_of, saved, sections_of


def poseidon(name):
    return data_file(f"bn254/taceo_poseidon/{name}")


@pytest.mark.parametrize("folder", ["ark_circom20", "ark_2025", "zerokit_rln", "taceo_poseidon"])
def test_a_zkey_holds_its_published_verifying_key(folder):
    key = open_key(data_file(f"bn254/{folder}/circuit.zkey"))
    assert key.curve is BN254
    assert key.header.verifying_key == read_verifying_key(data_file(f"bn254/{folder}/verification_key.json"))


def test_key_circuit_and_witness_agree():
    circuit, from_key = read_r1cs(poseidon("circuit.r1cs")), read_constraints(open_key(poseidon("circuit.zkey")))
    assert circuit.curve is from_key.curve is open_witness(poseidon("witness.wtns"), BLS12_381).curve is BN254
    assert all(rows_of(from_key, side) == rows_of(circuit, side) for side in "ab")
    assert ints_from_limbs(from_key.coefficients[:2]) == [1, BN254.r - 1]
    witness = ints_from_limbs(load_witness(poseidon("witness.wtns")))
    a, b, c = ([sum(witness[wire] * k for wire, k in row) for row in rows_of(circuit, side)] for side in "abc")
    assert any(c) and all((x * y - z) % BN254.r == 0 for x, y, z in zip(a, b, c, strict=True))


def test_files_are_written_back_as_published(tmp_path):
    write_witness(tmp_path / "wtns", load_witness(poseidon("witness.wtns")), BN254)
    assert (tmp_path / "wtns").read_bytes() == poseidon("witness.wtns").read_bytes()

    circuit, key = read_r1cs(poseidon("circuit.r1cs")), open_key(poseidon("circuit.zkey"))
    write_r1cs(tmp_path / "r1cs", circuit)
    assert read_r1cs(tmp_path / "r1cs").curve is BN254
    assert sections_of(tmp_path / "r1cs")[2] == sections_of(poseidon("circuit.r1cs"))[2]

    queries, file = {name: (part.count, [load_query(part)]) for name, part in key.sections.items()}, io.BytesIO()
    write_zkey(file, key.header, circuit, key.domain_size, queries)
    ours, theirs = sections_of(saved(tmp_path / "zkey", file.getvalue())), sections_of(poseidon("circuit.zkey"))
    for sections in (ours, theirs):
        del sections[10]
        sections[4] = sorted(np.frombuffer(sections[4][4:], "V44").tolist())
    assert ours == theirs

    path = poseidon("derived/proof.json")
    assert Proof(*read_proofs(path), ()).to_json() == path.read_text()


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_binary_proofs_tell_their_curve_even_where_the_length_does_not(count, tmp_path):
    for name in ("bn254/taceo_poseidon/proof.json", "snarkjs/mixed/proof.json"):
        (proof,) = read_proofs(data_file(name))
        assert proof_from_bytes(proof_to_bytes(proof)) == proof
        for expected in (BLS12_381, BN254):
            assert read_proofs(saved(tmp_path / "proofs", proof_to_bytes(proof) * count), expected) == [proof] * count


@pytest.mark.parametrize("spelling", [None, "bn128", "BN254", "alt_bn128"])
@pytest.mark.parametrize(("read", "name"), [(read_proofs, "proof.json"), (read_verifying_key, "verification_key.json")])
def test_json_names_its_curve_or_shows_it_by_its_points(read, name, spelling, tmp_path):
    document = json.loads(poseidon(name).read_text()) | {"curve": spelling}
    assert read(saved(tmp_path / name, json.dumps(document).encode())) == read(poseidon(name))


def test_scalars_are_checked_against_their_own_modulus(tmp_path):
    path, values = tmp_path / "file", limbs_from_ints([1, BN254.r - 1, BN254.r])
    write_witness(path, values, BLS12_381)
    assert (load_witness(path) == values).all()
    write_witness(path, values, BN254)
    with refused(path, "wire 2 is not below", "BN254"):
        load_witness(path)
    assert read_publics(saved(path, b"[%d]" % BN254.r), BLS12_381) == [[BN254.r]]
    with refused(path, "public signal 0 is not below", "BN254"):
        read_publics(path, BN254)


def test_mixed_curves_are_both_named():
    require_same_curve("witness.wtns", BN254, "circuit.zkey", BN254)
    with refused("witness.wtns", "for the curve BN254, but circuit.zkey is for BLS12-381", "--prime bls12381"):
        require_same_curve("witness.wtns", BN254, "circuit.zkey", BLS12_381)
    with pytest.raises(InputError, match="are for BLS12-381, and this key is for BN254"):
        verifying_key_to_bytes(open_key(poseidon("circuit.zkey")).header)
