"""`groth16 filecoin`, `groth16 bench filecoin-*`, and the functions under them."""

import dataclasses
import hashlib
import json
import shutil

import pytest

from prover import InputError, ProofError, filecoin
from prover.filecoin import Shape, Statement
from prover.filecoin.keys import key_path
from tests import command
from tests.cases import EXAMPLES, data_file
from tests.filecoin.cases import SMALL_CASES, case_json, statement_of, vanilla_of

groth16 = command.groth16

WINDOW = Shape("window", "2KiB")
VANILLA = sorted((EXAMPLES / "filecoin").glob("vanilla-*.bin"))
POST = "--sector-size", "2KiB", "--miner", "f01000", "--randomness", "03" * 32
OTHER_HASH = "01" * 32


@pytest.fixture(scope="module")
def keys(tmp_path_factory, device):
    return filecoin.setup(WINDOW, tmp_path_factory.mktemp("keys") / "new", device=device).parent


def flags_of(case):
    """The statement as a verifier types it."""
    job, flags = case_json(case, "job.json"), []
    for name, value in job.items():
        if name == "sectors":
            flags += [word for sector in value for word in ("--sector", f"{sector['id']}={sector['comm_r']}")]
        elif name not in ("kind", "prover_id", "porep_id"):
            flags += ["--" + name.removesuffix("_id").replace("_", "-"), value]
    return job["kind"], *flags


def test_a_window_post_is_proved_and_verifies_for_its_statement_alone(groth16, keys, tmp_path):
    outputs = "--out", "proof.bin", "--save-statement", "statement.json", "--timeline", "trace.json"
    outcome = groth16("filecoin", "prove", "window", *VANILLA, *POST, "--keys", keys, *outputs)
    assert outcome.code == 0 and "not mainnet's" in outcome.stderr
    assert (tmp_path / "proof.bin").stat().st_size == 192 and "synthesis" in (tmp_path / "trace.json").read_text()

    shutil.copy(key_path(WINDOW, keys, ".vk"), tmp_path)
    verify = "filecoin", "verify", "window", "proof.bin", "--statement", "statement.json", "--keys", "."
    assert groth16(*verify)[:2] == (0, "the proof is valid\n")
    assert "does not verify" in groth16(*verify, "--randomness", OTHER_HASH).error(1)
    assert "does not verify" in groth16(*verify, "--api-version", "1.0").error(1)


def test_partitions_come_in_order_and_each_is_bound_to_its_statement(keys, device):
    job = filecoin.read_job(*filecoin.fabricate(WINDOW, sectors=3))
    with filecoin.open_prover(WINDOW, keys, device=device) as prover:
        last = prover.prove(job.inputs(1))
        proof = filecoin.prove(job, prover, [0]) + job.snark(1, last)
        with pytest.raises(InputError, match="not for a 2KiB WinningPoSt"):
            filecoin.prove(filecoin.read_job(*filecoin.fabricate(Shape("winning", "2KiB"))), prover)
    assert filecoin.verify(job.statement, proof, keys)
    assert not filecoin.verify(job.statement, proof[192:] + proof[:192], keys)
    with pytest.raises(ProofError, match="not that of partition 0"):
        job.snark(0, last)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["winning-2k", "snap-2k", "porep-2k"])
def test_the_other_kinds_are_proved_under_a_new_key(groth16, case):
    kind, *flags = flags_of(case)
    assert "development only" in groth16("filecoin", "setup", kind, "--sector-size", "2KiB", "--keys", "keys").stderr
    assert groth16("filecoin", "prove", kind, *vanilla_of(case), *flags, "--keys", "keys", "--out", "proof").code == 0
    assert groth16("filecoin", "verify", kind, "proof", *flags, "--keys", "keys").code == 0


@pytest.mark.parametrize("case", SMALL_CASES)
def test_filecoins_own_proofs_verify_from_typed_statements(groth16, case, tmp_path):
    (kind, *flags), shape = flags_of(case), statement_of(case).shape
    shutil.copy(data_file(f"filecoin/{case}/development.vk"), key_path(shape, tmp_path, ".vk"))
    (tmp_path / "proof").write_text(data_file(f"filecoin/{case}/accepted.proof").read_bytes().hex() + "\n")
    assert groth16("filecoin", "verify", kind, "proof", *flags, "--keys", ".").code == 0
    changed = {"porep": "--seed", "snap": "--comm-r-new"}.get(kind, "--randomness")
    groth16("filecoin", "verify", kind, "proof", *flags, changed, OTHER_HASH, "--keys", ".").error(1)


@pytest.mark.parametrize("case", ["window-2k", pytest.param("snap-2k", marks=pytest.mark.slow)])
def test_digest_prints_filecoins_facts(groth16, case):
    (kind, *flags), expected = flags_of(case), case_json(case, "facts-0.json")
    del expected["zero_terms_dropped"]
    assert json.loads(groth16("filecoin", "digest", kind, *vanilla_of(case), *flags).stdout) == expected


def test_export_writes_filecoins_witness_and_a_circuit_that_it_satisfies(groth16, tmp_path):
    assert groth16("filecoin", "export", "window", *VANILLA, *POST, "--r1cs", "c.r1cs", "--wtns", "w.wtns").code == 0
    digest = hashlib.sha256((tmp_path / "w.wtns").read_bytes()[76:]).hexdigest()
    assert digest == case_json("window-2k", "facts-0.json")["sha256_assignment"]
    assert groth16("check", "c.r1cs", "w.wtns").code == 0


@pytest.mark.parametrize("suffix", [".params", ".vk"])
def test_setup_replaces_no_file(groth16, suffix, tmp_path):
    (present := key_path(WINDOW, tmp_path, suffix)).write_text("mainnet's")
    assert "never replaced" in groth16("filecoin", "setup", "window", "--sector-size", "2KiB", "--keys", ".").error(2)
    assert (list(tmp_path.iterdir()), present.read_text()) == ([present], "mainnet's")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("window", *VANILLA, *POST), 2, "has no key for a 2KiB WindowPoSt, v28-proof-of-spacetime"),
        (("window", *VANILLA, *POST, "--randomness", OTHER_HASH), 1, "sector 1, challenge"),
        (("window", *VANILLA, *POST, "--sector-size", "32GiB"), 2, "check the sector size"),
        (("window", *VANILLA, *POST[2:]), 2, "--sector-size"),
        (("window", *VANILLA, *POST, "--sector", "1"), 2, "NUMBER=COMM_R"),
        (("window", *VANILLA, *POST, "--comm-r", OTHER_HASH), 2, "has no comm_r, so it would not be compared"),
        (("window", "absent.bin", *POST), 2, "absent.bin: no such file"),
        (("window", *VANILLA, *POST, "--save-statement", VANILLA[0]), 2, "would overwrite the input"),
        (("window", *VANILLA, "--statement", VANILLA[0]), 2, "vanilla-0.bin: is truncated"),
        (("ni-porep", "c1.json"), 2, "'ni-porep' is of kind porep"),
        (("porep", "c1.json", "--sector", "1", "--sector", "2"), 2, "a PoRep is of one sector"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(groth16, arguments, code, message, tmp_path):
    assert message in groth16("filecoin", "prove", *arguments, "--keys", ".", "--out", "proof").error(code)
    assert list(tmp_path.iterdir()) == []


def test_another_circuits_key_under_filecoins_name_is_refused(groth16, tmp_path):
    shutil.copy(data_file("bellman/mimc/circuit.params"), key_path(WINDOW, tmp_path))
    outcome = groth16("filecoin", "prove", "window", *VANILLA, *POST, "--keys", ".", "--out", "proof")
    assert "is not the key of a 2KiB WindowPoSt" in outcome.error(2)


@pytest.mark.extended
def test_the_benchmark_saves_a_proof_that_verifies(groth16, tmp_path):
    arguments = "--sector-size", "2KiB", "--repeats", "1", "--json", "out.json", "--save", "saved"
    assert groth16("bench", "filecoin-window", *arguments).code == 0
    record = json.loads((tmp_path / "out.json").read_text())
    assert (record["log_size"], record["constraints"], record["verified"]) == (15, 21_866, True)
    assert (
        record["peak_host_bytes"] and record["setup_peak_host_bytes"] and 0 < record["read_seconds"] < record["seconds"]
    )
    statement = Statement.load("saved/wpost-2k.json")
    assert filecoin.verify(statement, "saved/wpost-2k.proof", "saved")
    assert not filecoin.verify(dataclasses.replace(statement, randomness=OTHER_HASH), "saved/wpost-2k.proof", "saved")


def test_a_wrong_api_version_is_suspected_though_one_sector_passes(groth16, keys):
    flags = *POST, "--api-version", "1.0", "--keys", keys, "--out", "proof.bin"
    assert "check the API version" in groth16("filecoin", "prove", "window", *VANILLA, *flags).error(1)


@pytest.fixture(params=["by the variable", "by default", "by default, with the variable elsewhere"])
def lotus(request, tmp_path, monkeypatch):
    """Lotus's folder, not made yet, and the --keys options that name it."""
    folder = tmp_path / "lotus"
    (tmp_path / "link").symlink_to(folder)
    names = [("--keys", name) for name in (folder, "lotus/", "link", "./lotus/../link/.")]
    monkeypatch.setenv(
        "FIL_PROOFS_PARAMETER_CACHE", {"by the variable": "link", "by default": ""}.get(request.param, "x")
    )
    if request.param != "by the variable":
        monkeypatch.setattr("prover.filecoin.keys._DEFAULT_FOLDER", str(folder))
    return folder, names if "elsewhere" in request.param else [*names, ("--keys", "")]


def test_no_development_key_is_written_to_lotus_folder(groth16, lotus):
    folder, names = lotus
    setup = "filecoin", "setup", "window", "--sector-size", "2KiB"
    assert "missing option '--keys'" in groth16(*setup).error(2)
    for name in names:
        assert "is Lotus's folder" in groth16(*setup, *name).error(2)
    assert "is Lotus's folder" in groth16("bench", "filecoin-window", "--sector-size", "2KiB", "--save", "link").error(
        2
    )
    assert not folder.exists()


def test_a_development_key_in_lotus_folder_is_refused(groth16, lotus, keys, tmp_path):
    folder, names = lotus
    shutil.copytree(keys, folder)
    (tmp_path / "linked").mkdir()
    for path in folder.iterdir():
        (tmp_path / "linked" / path.name).symlink_to(path)
    proof = data_file("filecoin/window-2k/accepted.proof")
    for name in [*names, ("--keys", "linked")]:
        for line in (
            ("prove", "window", *VANILLA, *POST, "--out", "proof"),
            ("verify", *flags_of("window-2k"), proof),
            ("derive", "window", "--sector-size", "2KiB"),
        ):
            assert "is in Lotus's folder, but" in groth16("filecoin", *line, *name).error(2)
    with pytest.raises(InputError, match="is in Lotus's folder, but"):
        filecoin.verify(statement_of("window-2k"), proof, folder)
    with pytest.raises(InputError, match="is in Lotus's folder, but"):
        filecoin.open_prover(WINDOW, folder)


@pytest.mark.parametrize(
    ("line", "files"),
    [
        (("setup", "window", "--sector-size", "2KiB", "--keys", "."), "v28-*.partial"),
        (("export", "window", *VANILLA, *POST, "--wtns", "w.wtns", "--r1cs", "c.r1cs"), "c.r1cs.*.partial"),
    ],
)
def test_sigterm_leaves_no_file(groth16, line, files, tmp_path):
    with command.signalled_once(lambda: any(tmp_path.glob(files))):
        assert groth16("filecoin", *line).code == 143
    assert list(tmp_path.iterdir()) == []
