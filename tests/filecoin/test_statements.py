import base64
import dataclasses
import hashlib
import json
import pickle
import shutil

import pytest

from prover import InputError, filecoin
from prover.filecoin import Shape, Statement, keys
from prover.filecoin.parameters import REGISTERED_PROOFS
from prover.filecoin.statement import FIELDS_OF
from prover.files.source import Source
from tests.cases import data_file
from tests.filecoin.cases import CASES, SMALL_CASES, case_json, statement_of

ZERO_COMM_D = "fc7e928296e516faade986b28f92d44a4f24b935485223376a799027bc18f833"
ZERO_COMM_D_CID = "baga6ea4seaqpy7usqklokfx2vxuynmupslkeutzexe2uqurdg5vhtebhxqmpqmy"
"""Of an empty 2 KiB sector, as Lotus prints it."""


@pytest.mark.parametrize("case", CASES)
def test_public_inputs_are_those_that_filecoins_verifier_derives(case):
    expected = [int(value, 0) for value in case_json(case, "public-0.json")]
    assert filecoin.public_inputs(statement_of(case))[0] == expected


@pytest.mark.parametrize("entry", REGISTERED_PROOFS, ids=lambda entry: f"{entry.shape.kind} {entry.name}")
def test_the_last_partitions_public_inputs_are_filecoins_for_every_registered_proof(entry):
    def named(name):
        return hashlib.sha256(name.encode()).digest()[:31] + b"\0"

    kind, names = entry.shape.kind, "randomness comm_r comm_d ticket seed comm_r_old comm_r_new comm_d_new"
    sectors = {7 + 3 * i: named(f"sector {i}") for i in range(1 if kind == "winning" else entry.shape.sectors + 1)}
    hashes = {name: named(name) for name in names.split()}
    fields = {"miner": 1234567, "sector": 987654321, "sectors": sectors, **hashes}
    given = Statement(kind, registered_proof=entry.number, **{name: fields.get(name) for name in FIELDS_OF[kind]})
    packed = b"".join(value.to_bytes(32, "little") for value in filecoin.public_inputs(given)[-1])
    expected = json.loads(data_file("filecoin/public_digests.json").read_text())
    assert hashlib.sha256(packed).hexdigest()[:16] == expected[f"{kind} {entry.name}"]


@pytest.mark.parametrize("case", SMALL_CASES)
def test_a_statement_survives_json_and_pickle(case):
    statement = statement_of(case)
    assert Statement.from_json(statement.to_json()) == pickle.loads(pickle.dumps(statement)) == statement


def test_hashes_and_miners_may_be_written_as_users_have_them():
    spellings = ZERO_COMM_D, f" 0x{ZERO_COMM_D.upper()}\n", ZERO_COMM_D_CID, bytes.fromhex(ZERO_COMM_D)
    miners = 1000, "f01000", " t01000 ", "1000"
    statements = {Statement("porep", comm_d=d, miner=miner) for d, miner in zip(spellings, miners, strict=True)}
    assert [statement.prover_id for statement in statements] == [b"\xe8\x07" + bytes(30)]


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("porep", {"comm_r": ZERO_COMM_D_CID}, "wrong CID"),
        ("porep", {"comm_d": ZERO_COMM_D[2:]}, "not 32 bytes"),
        ("porep", {"comm_d": "ff" * 32}, "little-endian"),
        ("porep", {"miner": "f1abjxfbp274xpdqcpuaykwkfb43omjotacm2p3za"}, "ID address"),
        ("porep", {"sector": -1}, "whole number"),
        ("porep", {"sector": 2**64}, "whole number"),
        ("porep", {"comm_x": ZERO_COMM_D}, "no field 'comm_x'"),
        ("porep", {"registered_proof": 8, "sector_size": "64GiB"}, "32GiB PoRep, not one of 64GiB"),
        ("window", {"sector_size": "32GB"}, "not a sector size"),
        ("window", {"sector_size": 2048, "api_version": "1.1"}, "choose 1.0.0 or 1.2.0"),
        ("window", {"randomness": "ff" * 32}, "top two bits"),
        ("window", {"sectors": [(1, ZERO_COMM_D), ("1", ZERO_COMM_D)]}, "sector 1 is given twice"),
        ("aggregate", {}, "a list of statements makes it an aggregate"),
        ("window", {"comm_r": ZERO_COMM_D}, "has no comm_r, so it would not be compared"),
        ("winning", {"partition": 0}, "has no partition"),
        ("snap", {"sector": 1}, "has no sector"),
    ],
)
def test_an_unusable_statement_is_refused_with_its_cause(kind, fields, message):
    with pytest.raises(InputError, match=message):
        Statement(kind, **fields)


@pytest.mark.parametrize(
    ("case", "change", "message"),
    [
        ("porep-2k", {"prover_id": "e907" + "00" * 30}, "prover_id gives miner 1001, but it also has 1000"),
        ("window-2k", {"miner_id": 1001}, "prover_id gives miner 1000, but it also has 1001"),
        ("porep-2k", {"prover_id": "6807" + "00" * 30}, "prover_id is no miner's"),
        ("porep-2k", {"miner": "f01001"}, "miner_id gives miner 1000, but it also has 1001"),
        ("porep-2k", {"sector": 2}, "sector_id gives sector 1, but it also has 2"),
        ("porep-2k", {"registered_proof": 0, "api_version": None}, "porep_id gives registered_proof 5, but"),
        ("snap-2k", {"porep_id": "03" + "00" * 31}, "32GiB SnapDeals, not one of 2KiB"),
        ("window-2k", {"seed": ZERO_COMM_D}, "has no seed"),
        ("window-2k", {"sectors": [{"id": 1, "comm_r": ZERO_COMM_D, "comm_d": ZERO_COMM_D}]}, "malformed"),
    ],
)
def test_a_part_of_a_file_that_contradicts_another_or_is_not_compared_is_refused(case, change, message):
    with pytest.raises(InputError, match=message):
        Statement.from_json(case_json(case, "job.json") | change)


def with_key(case, folder):
    statement = statement_of(case)
    shutil.copy(data_file(f"filecoin/{case}/development.vk"), keys.key_path(statement.shape, folder, ".vk"))
    return statement, data_file(f"filecoin/{case}/accepted.proof")


@pytest.mark.parametrize("case", [*SMALL_CASES, "winning-32g"])
def test_filecoins_own_proofs_verify_for_their_statement_alone(case, tmp_path):
    statement, proof = with_key(case, tmp_path)
    assert filecoin.verify(statement, proof, tmp_path)
    name = {"porep": "seed", "snap": "comm_d_new"}.get(statement.kind, "randomness")
    assert not filecoin.verify(dataclasses.replace(statement, **{name: ZERO_COMM_D}), proof, tmp_path)
    with pytest.raises(InputError, match="has 384 bytes"):
        filecoin.verify(statement, proof.read_bytes() * 2, tmp_path)


def test_a_snark_may_be_text_as_lotus_prints_it(tmp_path):
    statement, path = with_key("snap-2k", tmp_path)
    proof = path.read_bytes()
    text = base64.b64encode(proof)
    for form in text + b"\n", b"p: %b\n" % text, b'["%b"]' % text, f"proof: {proof.hex()}\n".encode(), proof + b"\n":
        assert filecoin.verify(statement, form, tmp_path)


def test_keys_are_sought_where_lotus_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setenv("FIL_PROOFS_PARAMETER_CACHE", str(tmp_path))
    statement, proof = with_key("window-2k", tmp_path)
    digest = hashlib.blake2b(data_file("filecoin/window-2k/development.vk").read_bytes()).hexdigest()[:32]
    monkeypatch.setitem(keys.MAINNET_DIGESTS, "wpost-2k", ("", digest))
    assert filecoin.verify(statement, proof)
    with pytest.raises(InputError, match=rf"no key for a 2KiB WindowPoSt, {statement.shape.parameter_id}\.params"):
        filecoin.find_key(statement.shape)


def test_the_mainnet_digests_are_the_published_ones():
    published = case_json("published", "parameters.json")
    for shape in filecoin.SHAPES:
        digests = tuple(published[shape.parameter_id + suffix]["digest"] for suffix in (".params", ".vk"))
        assert keys.MAINNET_DIGESTS[shape.key_name] == digests


def test_a_mainnet_key_is_hashed_once_for_each_change_to_it(tmp_path, monkeypatch):
    shape, key = Shape("window", 2048), shutil.copy(data_file("bellman/mimc/circuit.params"), tmp_path / "key.params")
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path / "cache"))
    reads, hash_file = [], Source.blake2b
    monkeypatch.setattr(Source, "blake2b", lambda *arguments: reads.append(1) or hash_file(*arguments))
    assert (filecoin.key_origin(shape, key), len(reads)) == ("other", 0)

    vk = data_file("bellman/mimc/circuit.vk")
    digests = [hashlib.blake2b(path.read_bytes()).hexdigest()[:32] for path in (key, vk)]
    monkeypatch.setitem(keys.MAINNET_DIGESTS, shape.key_name, digests)
    assert ([filecoin.key_origin(shape, path) for path in (key, key, vk)], len(reads)) == (["mainnet"] * 3, 1)
    key.write_bytes(key.read_bytes()[:-1] + b"?")
    assert (filecoin.key_origin(shape, key), len(reads)) == ("damaged", 2)


def test_a_truncated_statement_says_how_to_get_a_whole_one(tmp_path):
    (path := tmp_path / "statement.json").write_bytes(statement_of("window-2k").to_bytes()[:-9])
    with pytest.raises(InputError, match=r"is truncated .*--save-statement$"):
        Statement.load(path)
