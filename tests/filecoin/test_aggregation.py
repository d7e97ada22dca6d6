"""Batches of PoReps and non-interactive PoRep, against what Filecoin's own code made."""

import base64
import json
import shutil
from dataclasses import replace

import pytest

from prover import InputError, filecoin
from prover.filecoin import FaultError, Shape, Statement, keys
from prover.filecoin.keys import SRS_NAME, key_path
from prover.filecoin.vanilla.fabricate import fabricate_for_timing
from prover.files.source import Source
from tests import command
from tests.cases import data_file
from tests.filecoin.test_vanilla import as_given, wrapped
from tests.service import stand_ins

groth16 = command.groth16

SHAPE = Shape("porep", "2KiB")
OTHER_HASH = "01" * 32
SRS = data_file("snarkpack/fake-16.srs")
C1 = data_file("snarkpack/non-interactive/c1.json")


def files_of(case):
    return [data_file(f"snarkpack/{case}/{name}") for name in ("statements.json", "proofs.bin", "aggregate-v2.bin")]


LIST, PROOFS, AGGREGATE = files_of("interactive-8")
BATCH = filecoin.load_statements(LIST)
SNARKS = [PROOFS.read_bytes()[192 * i : 192 * (i + 1)] for i in range(8)]
NI_LIST, NI_PROOFS, NI_AGGREGATE = files_of("non-interactive")
NI = Statement.load(NI_LIST)


@pytest.fixture
def folder(tmp_path):
    """The key and the SRS that Filecoin's aggregates were made with."""
    (folder := tmp_path / "keys").mkdir()
    shutil.copy(data_file("snarkpack/stand-in.vk"), key_path(SHAPE, folder, ".vk"))
    shutil.copy(SRS, folder / SRS_NAME)
    return folder


@pytest.fixture
def own_folder(tmp_path, monkeypatch, device):
    """A key of a stand-in circuit, under which vanilla proofs are proved at once."""
    circuit = stand_ins.circuit_with(len(filecoin.public_inputs(NI)[0]))
    for module in ("filecoin.proving", "bench.filecoin"):
        monkeypatch.setattr(f"prover.{module}.circuit_for", lambda *_: circuit)
    monkeypatch.setattr(filecoin.Job, "inputs", stand_ins.inputs_of)
    return filecoin.setup(SHAPE, tmp_path / "own", device=device).parent


@pytest.mark.parametrize("case", ["interactive-8", "non-interactive"])
def test_the_commands_write_and_accept_filecoins_bytes(groth16, case, folder, tmp_path):
    statements, proofs, expected = files_of(case)
    common = "--statement", statements, "--keys", folder
    outcome = groth16("filecoin", "aggregate", proofs, *common, "--out", "out.bin")
    assert "the SRS's digest is not mainnet's" in outcome.stderr
    assert (tmp_path / "out.bin").read_bytes() == expected.read_bytes()
    (tmp_path / "text").write_bytes(base64.encodebytes(expected.read_bytes()))
    assert groth16("filecoin", "verify", "porep", "text", *common, "--sector-size", "2KiB").code == 0
    assert "does not verify" in groth16("filecoin", "verify", "porep", "text", *common, "--miner", "1001").error(1)


def test_a_padded_batch_from_files_of_each_sector(groth16, folder, tmp_path):
    forms = bytes, lambda snark: snark + b"\n", lambda snark: snark.hex().encode(), base64.encodebytes, bytes
    for i, form in enumerate(forms):
        (tmp_path / f"{i}.proof").write_bytes(form(SNARKS[i]))
        (tmp_path / f"{i}.json").write_bytes(BATCH[i].to_bytes())
    flags = [word for i in range(5) for word in ("--statement", f"{i}.json")]
    proofs = [f"{i}.proof" for i in range(5)]
    assert groth16("filecoin", "aggregate", *proofs, *flags, "--keys", folder, "--out", "out.bin").code == 0
    assert groth16("filecoin", "verify", "porep", "out.bin", *flags, "--keys", folder).code == 0
    assert not filecoin.verify(BATCH[:6], tmp_path / "out.bin", folder)


def test_any_change_to_the_statements_is_refused(folder):
    changes = [{name: OTHER_HASH} for name in ("comm_r", "comm_d", "ticket", "seed")] + [{"sector": 9}]
    for batch in [*([*BATCH[:7], replace(BATCH[7], **change)] for change in changes), BATCH[::-1], BATCH[:7]]:
        assert not filecoin.verify(batch, AGGREGATE, folder)
    assert not filecoin.verify(replace(NI, comm_r=OTHER_HASH), NI_AGGREGATE, folder)
    assert filecoin.verify(replace(NI, seed=None), NI_AGGREGATE, folder)


def test_false_proofs_are_named_by_their_sectors(folder):
    with pytest.raises(FaultError, match=r"sector 2, partition 0: its proof does not verify \(also false: 3, 5\)") as e:
        filecoin.aggregate(BATCH[:5], [SNARKS[0], SNARKS[2], SNARKS[1], SNARKS[3], bytes(192)], folder)
    assert e.value.sectors == (2, 3, 5)
    with pytest.raises(FaultError, match="sector 1, partition 0"):
        filecoin.aggregate(BATCH[:1], bytes(192), folder)
    with pytest.raises(FaultError, match="sector 1, partition 12"):
        filecoin.aggregate(NI, NI_PROOFS.read_bytes()[:-192] + SNARKS[0], folder)


def test_fewer_sectors_than_the_chain_takes_get_a_warning(folder):
    with pytest.warns(UserWarning, match="fewer than 4"):
        assert filecoin.verify(BATCH[:1], filecoin.aggregate(BATCH[:1], SNARKS[0], folder), folder)


def test_what_no_message_could_hold_is_refused(folder):
    for statements, proofs, message in [
        ([], PROOFS, "at least one"),
        (BATCH[:7], PROOFS, "proofs of 8 sectors, but statements of 7"),
        ([BATCH[0], *BATCH[:7]], PROOFS, "sector 1 has 2 statements"),
        ([BATCH[0], replace(BATCH[1], miner=7)], SNARKS[:2], "sector 2 has miner 7, but sector 1 has 1000"),
        ([BATCH[1], NI], SNARKS[:2], "of one registered proof"),
        ([Statement("window", "2KiB")], SNARKS[0], "only PoReps"),
        ([BATCH[0]] * 820, PROOFS, "at most 819"),
        ([NI] * 66, PROOFS, "at most 65"),
        ([BATCH[0], replace(BATCH[1], seed=None)], SNARKS[:2], "statement 1 lacks its seed"),
        (BATCH, PROOFS.read_bytes()[:-4], "has 1,532 bytes, but a sector of"),
        (NI, NI_AGGREGATE, "aggregates cannot be joined"),
        ([NI, replace(NI, sector=2)], [NI_PROOFS] * 2, "serves at most 16 proofs"),
    ]:
        with pytest.raises(InputError, match=message):
            filecoin.aggregate(statements, proofs, folder)
    for statements, proof, message in [
        (BATCH[0], AGGREGATE, "an aggregate takes a list"),
        (BATCH[:4], AGGREGATE, "the aggregate of 4 sectors of StackedDrg2KiBV1_1 has 8,212"),
        (NI, NI_PROOFS, "has the length of plain proofs"),
        (BATCH, bytes(9 << 20), "larger than any proof"),
    ]:
        with pytest.raises(InputError, match=message):
            filecoin.verify(statements, proof, folder)


def test_lotus_folder_is_for_mainnets_srs_alone(groth16, folder, monkeypatch):
    monkeypatch.setenv("FIL_PROOFS_PARAMETER_CACHE", str(folder))
    assert "is Lotus's folder" in groth16("filecoin", "setup", "srs", "--keys", folder).error(2)
    vk_digest, srs_digest = (Source.at(path).blake2b().hex()[:32] for path in (key_path(SHAPE, folder, ".vk"), SRS))
    monkeypatch.setitem(keys.MAINNET_DIGESTS, "porep-2k", ("", vk_digest))
    verify = "filecoin", "verify", "porep", AGGREGATE, "--statement", LIST
    for line in (verify, ("filecoin", "aggregate", PROOFS, "--statement", LIST, "--out", "out.bin")):
        assert "is in Lotus's folder, but the SRS's digest" in groth16(*line).error(2)
    monkeypatch.setattr(keys, "MAINNET_SRS_DIGEST", srs_digest)
    outcome = groth16(*verify)
    assert outcome.code == 0 and "the SRS has mainnet's digest" in outcome.stderr


@pytest.mark.parametrize(
    "resave",
    [bytes, lambda text: wrapped(text).encode(), lambda text: json.dumps(json.loads(text), indent=1).encode()],
    ids=["as written", "wrapped", "indented"],
)
def test_filecoins_non_interactive_c1_gives_its_public_inputs(resave):
    job = filecoin.read_job(Statement("porep", miner=1000, sector=1, api_version="1.2"), resave(C1.read_bytes()))
    expected = json.loads(data_file("snarkpack/non-interactive/public.json").read_text())
    assert job.statement == NI
    assert [job.public_inputs(k) for k in range(13)] == [[int(value, 0) for value in each] for each in expected]
    assert [job.partition(k).data.index[0] for k in range(13)] == [int(each[3], 0) for each in expected]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda partitions: partitions.pop(), InputError, "has 12 partitions where"),
        (lambda partitions: partitions.extend(partitions), InputError, "more than 19 partitions"),
        (lambda partitions: partitions[11].reverse(), FaultError, "partition 11, challenge 0"),
    ],
)
def test_every_partition_is_read_and_checked(change, error, message):
    document = json.loads(C1.read_bytes())
    change(document["vanilla_proofs"]["StackedDrg2KiBV1"])
    with pytest.raises(error, match=message):
        filecoin.read_job(NI, json.dumps(document).encode())


def test_a_non_interactive_sector_is_proved_by_the_command(groth16, own_folder, tmp_path, monkeypatch):
    prove = "filecoin", "prove", "porep", C1, "--miner", "f01000", "--sector", "1", "--keys", own_folder, "--out", "out"
    assert "has no SRS for aggregates" in groth16(*prove).error(2)
    monkeypatch.setattr("prover.filecoin.aggregation.MOST_PROOFS", 16)
    assert "development only" in groth16("filecoin", "setup", "srs", "--keys", own_folder).stderr
    assert "exists" in groth16("filecoin", "setup", "srs", "--keys", own_folder).error(2)
    assert groth16(*prove, "--save-partitions", "plain", "--save-statement", "statement.json").code == 0
    assert groth16("filecoin", "verify", "porep", "out", "--statement", "statement.json", "--keys", "own").code == 0
    assert filecoin.aggregate(NI, tmp_path / "plain", own_folder) == (tmp_path / "out").read_bytes()


def test_a_prover_starts_on_several_partitions_and_finds_the_srs_beside_its_key(own_folder, device):
    shutil.copy(SRS, own_folder / SRS_NAME)
    with filecoin.open_prover(SHAPE, own_folder, device=device) as prover:
        job = filecoin.read_job(as_given(NI), C1, prover=prover)
        assert len(job.started[prover]) > 1
        assert filecoin.verify(NI, filecoin.prove(job, prover), own_folder)


@pytest.mark.extended
def test_the_benchmark_saves_an_aggregate_that_verifies(groth16, own_folder):
    bench = "bench", "filecoin-ni-porep", "--save", "saved", "--sector-size"
    assert "verifies nowhere else" in groth16(*bench, "8MiB").error(2)
    assert "proofs 13" in groth16(*bench, "2KiB").stdout
    assert filecoin.verify(Statement.load("saved/ni-porep-2k.json"), "saved/ni-porep-2k.proof", "saved")


def test_a_sector_fabricated_for_timing_passes_under_no_true_statement(device):
    statement, vanilla = fabricate_for_timing(Shape("porep", "8MiB"), 0, device=device)
    assert filecoin.read_job(as_given(statement), vanilla).partition_count == 13
    with pytest.raises(FaultError, match="not that of the challenged node"):
        filecoin.read_job(Statement.from_json(statement.to_json()), vanilla)
