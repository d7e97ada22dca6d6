"""Jobs that are no witness file: Filecoin's vanilla proofs, and circom's input.json."""

import dataclasses
import json
import shutil
import time

import psutil
import pytest

from field.device.host import core_count
from field.parameters import BLS12_381, BN254
from prover import InputError, ProofError, filecoin, setup
from prover.circom.calculator import BASE_SECONDS
from prover.cli import main
from prover.filecoin import Shape
from prover.formats.keys import open_key
from prover.protocol.verification.verifier import Verifier
from tests.circom.support import compile_circuit, graph, node
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import MULTIPLIER, SECRET, frozen, secrets_in, verifies

WINDOW = Shape("window", 2048)
CHATTY = """template Chatty() {
    signal input secret, factor;
    log("whisper", secret);
    assert(factor != 0);
    var steps = 0;
    while (factor == 666 && steps >= 0) steps++;
    signal output product <== secret * factor;
}
component main = Chatty();
"""


@pytest.fixture(params=["daemon", "cluster_daemon"])
def either(request):
    return request.getfixturevalue(request.param)


def test_a_whole_window_post_is_proved_over_http(either, keys):
    statement, vanilla = filecoin.fabricate(WINDOW, sectors=5)
    proof = either.client.prove_filecoin(statement, vanilla[::-1])
    assert len(proof) == 3 * 192 and filecoin.verify(statement, proof, keys)
    with pytest.raises(InputError, match="not of the statement's sectors"):
        either.client.prove_filecoin(statement, vanilla[:4])
    with pytest.raises(ProofError, match="sector"):
        either.client.prove_filecoin(dataclasses.replace(statement, randomness=bytes(32)), vanilla)
    with pytest.raises(InputError, match=r"^vanilla proof 1 is truncated"):
        either.client.prove_filecoin(statement, [vanilla[0], vanilla[1][:-1]])


def test_a_filecoin_job_as_curl_sends_it(daemon, keys):
    def post(**change):
        query = {"kind": "window", "sector_size": "2KiB", "miner": "f01000", "randomness": statement.randomness.hex()}
        return daemon.http.post("/v1/filecoin/jobs", params=query | change, content=vanilla)

    statement, (vanilla,) = filecoin.fabricate(WINDOW, sectors=1)
    job = daemon.client.job(post().json()["id"], PATIENCE)
    assert job["statement"]["miner_id"] == 1000 and filecoin.verify(statement, bytes.fromhex(job["proof_bytes"]), keys)
    for change, status, reason in (
        ({"sector_size": "32GiB"}, 404, "no key named 'wpost-32g'"),
        ({"kind": "seal"}, 422, "not a kind of proof"),
        ({"minor": "1"}, 422, "minor: unknown"),
        ({"miner": "f1abc"}, 422, "ID address"),
    ):
        answer = post(**change)
        assert answer.status_code == status and reason in answer.json()["detail"]


@pytest.fixture(scope="module")
def chatty(keys, tmp_path_factory):
    """A key on BN254 with its .wasm, which logs the secret. `mute` is the same key alone, and `drawn` has a graph."""
    folder = tmp_path_factory.mktemp("chatty")
    wasm = compile_circuit(folder, CHATTY, "--r1cs")
    key = setup(folder / "circuit.r1cs", folder / "circuit.zkey", device="cpu")
    files = {"chatty.zkey": key, "chatty.wasm": wasm, "mute.zkey": key, "drawn.zkey": key}
    nodes = node(1, 0), node(1, 1), node(1, 2), node(4, 0, 1, 2)
    files["drawn.graph"] = folder / "graph.bin"
    files["drawn.graph"].write_bytes(graph(nodes, [0, 3, 1, 2], {"secret": (1, 1), "factor": (2, 1)}))
    for name, path in files.items():
        shutil.copy(path, keys / name)
    yield Verifier(open_key(key).header.verifying_key)
    for name in files:
        (keys / name).unlink()


def inputs_file(folder, **inputs):
    (path := folder / "input.json").write_text(json.dumps({name: str(value) for name, value in inputs.items()}))
    return path


def test_an_input_json_is_proved_on_bn254_and_its_log_is_dropped(either, chatty, request, tmp_path):
    proof = either.client.prove("chatty", inputs_file(tmp_path, secret=SECRET, factor=3))
    assert proof.public == (3 * SECRET,) and chatty.verify(proof.points, proof.public)
    assert len(proof.to_bytes()) == 128
    with pytest.raises(ProofError, match="template Chatty, line 5") as failure:
        either.client.prove("chatty", inputs_file(tmp_path, secret=SECRET, factor=0))
    with pytest.raises(InputError, match="the inputs lack") as refusal:
        either.client.prove("chatty", inputs_file(tmp_path, secret=SECRET))
    told = f"{failure.value} {refusal.value} {either.output}"
    if "cluster_daemon" in request.fixturenames:
        told += request.getfixturevalue("lab").lasting.output
    assert secrets_in(told) == [] and "whisper" not in told and str(either.state) not in str(refusal.value)


@pytest.mark.parametrize("key", ["chatty", "drawn"])
def test_every_core_plays_a_witness_program_from_the_first_job_on(daemon, chatty, key, tmp_path):
    def players():
        return list(daemon.faults.folder.glob("player *"))

    daemon.client.evict(key)
    inputs, count = inputs_file(tmp_path, secret=7, factor=6), 2 * core_count()
    with daemon.faults.on("count players"), daemon.faults.on("hold player"):
        jobs = [daemon.client.submit(key, inputs) for _ in range(count)]
        assert eventually(lambda: len(players()) >= core_count())
    proofs = [proof for job in jobs for proof in daemon.client.wait(job, PATIENCE)]
    assert all(proof.public == (42,) and chatty.verify(proof.points, proof.public) for proof in proofs)
    for path in players():
        path.unlink()


def test_an_input_is_never_changed_unless_the_job_asks(daemon, chatty, tmp_path):
    for secret, reason in ((BN254.r + SECRET, "'secret' is not below the modulus"), ("", "'secret' is an empty")):
        with pytest.raises(InputError, match=reason) as refusal:
            daemon.client.prove("chatty", inputs_file(tmp_path, secret=secret, factor=1))
        assert secrets_in(str(refusal.value)) == [] and str(BN254.r + SECRET) not in str(refusal.value)
    (tmp_path / "twice.json").write_text('{"secret": "1", "factor": "1", "secret": "2"}')
    with pytest.raises(InputError, match=r"more than once|two different"):
        daemon.client.prove("chatty", tmp_path / "twice.json")
    beyond = inputs_file(tmp_path, secret=BN254.r + 5, factor=-1)
    assert daemon.client.prove("chatty", beyond, reduce_inputs=True).public == (BN254.r - 5,)


def test_a_cancelled_job_stops_its_witnesses(either, chatty, tmp_path):
    """Each would run to its time limit. The next job is for another key, and waits for them."""

    def cpu_seconds():
        return sum(prover.cpu_times()[:2])

    for key in ("multiplier", "chatty"):
        either.client.load(key)
    either.client.prove("chatty", inputs_file(tmp_path, secret=1, factor=1))
    prover = psutil.Process(either.device()["pid"])
    before, endless = cpu_seconds(), inputs_file(tmp_path, secret=1, factor=666)
    jobs = [either.client.submit("chatty", [endless] * 2, priority="low") for _ in range(6)]
    assert eventually(lambda: cpu_seconds() > before + 0.3)
    assert [either.client.cancel(job)["state"] for job in jobs] == ["cancelled"] * 6
    assert verifies(MULTIPLIER, either.client.prove("multiplier", MULTIPLIER.witness, priority="critical"))
    assert cpu_seconds() - before < BASE_SECONDS, "not even one ran to its limit"


def test_a_pause_does_not_count_against_the_time_limit(start_daemon, chatty, tmp_path):
    def cpu_seconds():
        return sum(prover.cpu_times()[:2])

    daemon = start_daemon("--time-limit", 1)
    prover = psutil.Process(daemon.device()["pid"])
    daemon.client.prove("chatty", inputs_file(tmp_path, secret=1, factor=1))
    before = cpu_seconds()
    job = daemon.client.submit("chatty", inputs_file(tmp_path, secret=1, factor=666))
    assert eventually(lambda: cpu_seconds() > before + 0.2)
    with frozen(prover):
        time.sleep(1)
    with pytest.raises(InputError, match="no witness within 1 s of CPU time"):
        daemon.client.wait(job, PATIENCE)
    assert cpu_seconds() - before > 0.95


def test_what_a_key_cannot_compute_is_explained(daemon, keys, chatty, tmp_path):
    inputs = inputs_file(tmp_path, secret=1, factor=1)
    with pytest.raises(InputError, match=r"with mute\.wasm beside the key"):
        daemon.client.prove("mute", inputs)
    with pytest.raises(InputError, match=r"BLS12-381.*BN254|BN254.*BLS12-381"):
        daemon.client.prove("mute", MULTIPLIER.witness)
    try:
        shutil.copy(keys / "chatty.wasm", keys / "multiplier.wasm")
        with pytest.raises(InputError, match=r"multiplier\.wasm computes no witness for its key"):
            daemon.client.prove("multiplier", inputs)
        assert verifies(MULTIPLIER, daemon.client.prove("multiplier", MULTIPLIER.witness))
        assert daemon.names_problem("multiplier.wasm computes no witness")
    finally:
        (keys / "multiplier.wasm").unlink()
    daemon.client.load("multiplier")
    assert daemon.problems() == []


def test_a_graph_beside_a_key_computes_its_witnesses(daemon, keys, tmp_path):
    nodes = [node(1, 0), node(1, 1), node(1, 2), node(4, 0, 1, 2)]
    content = graph(nodes, [0, 3, 1, 2], {"a": (1, 1), "b": (2, 1)}, prime=BLS12_381.r)
    try:
        (keys / "multiplier.graph").write_bytes(content)
        assert daemon.client.prove("multiplier", inputs_file(tmp_path, a=6, b=7)).public == (42,)
    finally:
        (keys / "multiplier.graph").unlink()


def test_a_batch_of_inputs_on_a_cluster(lab, keys, chatty, tmp_path):
    files = keys / "chatty.zkey", inputs_file(tmp_path, secret=BN254.r + 5, factor=3)
    flags = "--calculator", keys / "chatty.wasm", "--reduce-inputs", "--device", "cpu", "--out", tmp_path / "out"
    assert main(["batch", *map(str, (*files, *flags, *lab.flags))]) == 0
    assert json.loads((tmp_path / "out" / "input.public.json").read_text()) == ["15"]


def test_prove_sends_an_input_json_to_a_server(daemon, chatty, tmp_path):
    files = inputs_file(tmp_path, secret=BN254.r + 5, factor=3), tmp_path / "proof.json", tmp_path / "public.json"
    command = ["prove", "--server", daemon.address, "chatty", *map(str, files)]
    assert (main(command), main([*command, "--reduce-inputs"])) == (2, 0)
    assert json.loads(files[-1].read_text()) == ["15"]
