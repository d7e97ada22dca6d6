"""The daemon's HTTP interface."""

import json
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from prover import InputError, ProofError
from prover.cli import main
from prover.formats.proofs import proof_from_bytes, read_proofs
from prover.service import Client, ServerError
from tests.pipeline.support import PATIENCE, eventually
from tests.service.support import (
    MIMC,
    MIXED,
    MULTIPLIER,
    SECRET,
    begin_post,
    numbers_proved,
    product_witness,
    secrets_in,
    short_of_disk,
    verifies,
)


def post(daemon, content, headers=None, **query):
    return daemon.http.post("/v1/jobs", params={"key": "multiplier", **query}, content=content, headers=headers)


def test_a_job_gives_both_forms_of_a_proof_that_verifies(daemon, tmp_path):
    accepted = post(daemon, MIXED.witness.read_bytes(), key="mixed")
    assert accepted.status_code == 202
    job = daemon.http.get(accepted.headers["Location"], params={"wait": PATIENCE}).json()
    assert (job["id"], job["state"], job["error"]) == (accepted.json()["id"], "done", None)
    assert job["public"] == json.loads(MIXED.public.read_text())
    assert job["timings"]["accepted"] <= job["timings"]["started"] < job["timings"]["finished"]
    (proof := tmp_path / "proof.json").write_text(json.dumps(job["proof"]))
    assert read_proofs(proof) == [proof_from_bytes(bytes.fromhex(job["proof_bytes"]))]
    assert main(["verify", str(MIXED.vk), str(MIXED.public), str(proof)]) == 0


def test_a_job_that_waits_is_answered_with_its_end(daemon, tmp_path):
    def prove(number):
        return post(daemon, product_witness(tmp_path, number).read_bytes(), wait=PATIENCE)

    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(prove, range(1, 25)))
    assert [(each.status_code, each.json()["public"]) for each in answers] == [
        (200, [str(number * SECRET)]) for number in range(1, 25)
    ]
    assert [daemon.client.job(each.json()["id"]) for each in answers] == [each.json() for each in answers], "stored"
    failed = post(daemon, product_witness(tmp_path, 3, error=1).read_bytes(), wait=PATIENCE)
    assert (failed.status_code, failed.json()["cause"], failed.json()["proof"]) == (200, "proof", None)

    body, headers = MULTIPLIER.witness.read_bytes(), {"Idempotency-Key": "impatient"}
    with daemon.faults.on("hold"):
        early = post(daemon, body, headers, wait=0.01)
    assert early.status_code == 202 and early.json()["state"] in ("queued", "running")
    again = post(daemon, body, headers, wait=PATIENCE).json()
    assert (again["id"], again["state"]) == (early.json()["id"], "done")
    assert post(daemon, body, {"Idempotency-Key": "x" * 256}).status_code == 422


def test_a_params_takes_a_witness_only_with_its_circuit(daemon):
    for key, witness in (("mimc", MIMC.witness), ("mimc", MIMC.assignment), ("bare", MIMC.assignment)):
        assert verifies(MIMC, daemon.client.prove(key, witness))
    with pytest.raises(InputError, match=r"^the witness: a witness alone is not enough, since bare.params does not"):
        daemon.client.prove("bare", MIMC.witness)


def test_partitions_come_back_in_order(daemon, tmp_path):
    job = daemon.client.submit("multiplier", [product_witness(tmp_path, number) for number in range(1, 8)])
    assert numbers_proved(daemon.client.wait(job)) == [1, 2, 3, 4, 5, 6, 7]
    view = daemon.client.job(job)
    assert (view["proof"], len(view["proofs"]), len(view["proof_bytes"])) == (None, 7, 7 * 2 * 192)


def test_a_bad_witness_fails_its_own_job_with_the_reason_and_no_secret(daemon, keys, tmp_path):
    good, false = product_witness(tmp_path, 2), product_witness(tmp_path, 3, error=1)
    (cut := tmp_path / "cut.wtns").write_bytes(good.read_bytes()[:-1])
    jobs = [daemon.client.submit("multiplier", given) for given in (good, false, good, [good, cut], good)]
    assert [numbers_proved(daemon.client.wait(job)) for job in jobs[::2]] == [[2]] * 3
    with pytest.raises(ProofError, match=r"^the witness does not satisfy constraint 0"):
        daemon.client.wait(jobs[1])
    with pytest.raises(InputError, match=r"^partition 1 is truncated"):
        daemon.client.wait(jobs[3])
    told = json.dumps(daemon.client.status())
    assert secrets_in(told + daemon.output) == []
    assert str(keys) not in told and str(daemon.state) not in told


def test_witnesses_are_private_and_go_when_their_job_ends(daemon, tmp_path):
    daemon.client.load("mimc")  # waits for the partitions of another test's failed job
    with daemon.faults.on("hold"):
        running, queued = (daemon.client.submit(name, MIMC.assignment) for name in ("mimc", "bare"))
        assert [daemon.client.job(job)["state"] for job in (running, queued)] == ["running", "queued"]
        assert {path.stem for path in daemon.spooled()} == {running, queued}
        assert [
            path for path in (daemon.state, *daemon.state.rglob("*")) if stat.S_IMODE(path.stat().st_mode) & 0o77
        ] == []
        with pytest.raises(TimeoutError, match="still queued"):
            daemon.client.wait(queued, timeout=0.01)
        assert [daemon.client.cancel(job)["state"] for job in (queued, running)] == ["cancelled"] * 2
        assert daemon.spooled() == []
    done = daemon.client.submit("multiplier", product_witness(tmp_path, 5))
    assert numbers_proved(daemon.client.wait(done)) == [5]
    assert daemon.spooled() == []
    assert daemon.client.cancel(done)["state"] == "done"
    assert queued not in {path.stem for path in daemon.faults.opened()}
    with pytest.raises(ServerError, match="was cancelled"):
        daemon.client.wait(running)


def test_an_idempotency_key_gives_one_job(daemon):
    body, headers = MULTIPLIER.witness.read_bytes(), {"Idempotency-Key": "sector 7"}
    with ThreadPoolExecutor(6) as pool:
        (job,) = set(pool.map(lambda _: post(daemon, body, headers).json()["id"], range(6)))
    daemon.client.wait(job)
    assert post(daemon, body, headers).json()["id"] == job
    assert post(daemon, body, headers, key="mixed").status_code == 409
    assert [path.stem for path in daemon.faults.opened()].count(job) == 1


@pytest.mark.parametrize(
    ("query", "body", "status", "reason"),
    [
        ({"key": "absent"}, b"x", 404, "no key named 'absent'"),
        ({"key": "./multiplier"}, b"x", 404, "no key named"),
        ({"key": "multiplier.zkey"}, b"x", 404, "no key named"),
        ({"priority": "urgent"}, b"x", 422, "priority: "),
        ({"wait": "nan"}, b"x", 422, "wait: "),
        ({"wiat": "1"}, b"x", 422, "wiat: unknown"),
        ({}, b"", 400, "empty"),
        ({"sizes": "1,0"}, b"x", 422, "sizes: "),
        ({"sizes": "1,2"}, b"x", 400, "add up to 3"),
        ({"sizes": "1,2"}, [b"xy"], 400, "3 bytes"),
        ({"sizes": "1,2"}, [b"wx", b"yz"], 400, "3 bytes"),
        ({"sizes": ",".join("1" * 41)}, b"x" * 41, 413, "never hold more than 40"),
        ({}, [bytes(4096)] * 8, 413, "at most"),
    ],
)
def test_a_refused_job_leaves_nothing(daemon, query, body, status, reason):
    answer = post(daemon, iter(body) if isinstance(body, list) else body, **query)
    assert answer.status_code == status
    assert reason in answer.json()["detail"]
    assert daemon.spooled() == []


def test_a_body_of_undeclared_length_is_taken(daemon):
    body = MULTIPLIER.witness.read_bytes()
    assert verifies(MULTIPLIER, *daemon.client.wait(post(daemon, iter([body[:50], body[50:]])).json()["id"]))


def test_too_large_a_body_is_refused_before_it_is_sent(daemon):
    connection = begin_post(daemon, "key=multiplier", 2**40)
    assert connection.getresponse().status == 413
    connection.close()


def test_a_broken_upload_leaves_nothing(daemon):
    connection = begin_post(daemon, f"key=bare&sizes={','.join(['120000'] * 40)}", 4_800_000)
    connection.send(bytes(4_700_000))
    assert eventually(daemon.spooled)
    assert post(daemon, b"").status_code == 429, "an upload keeps its room in the queue"
    assert daemon.client.status()["queue"]["uploading"] == 40
    connection.close()
    assert eventually(lambda: post(daemon, b"").status_code == 400)
    assert eventually(lambda: daemon.spooled() == [])
    assert "Traceback" not in daemon.output


def test_a_full_queue_answers_429_and_the_client_waits(daemon):
    with ThreadPoolExecutor(1) as pool, Client(daemon.address) as patient:
        with daemon.faults.on("hold"):
            job = daemon.client.submit("multiplier", [MULTIPLIER.witness] * 40)
            later = pool.submit(patient.prove, "multiplier", MULTIPLIER.witness)
            refused = post(daemon, b"x")
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
            assert daemon.names_problem("the queue is full")
        assert verifies(MULTIPLIER, later.result(PATIENCE))
    assert len(daemon.client.wait(job)) == 40


def test_a_write_that_finds_no_room_answers_507(daemon):
    with short_of_disk(daemon, MIMC.assignment.stat().st_size // 2):
        assert post(daemon, MIMC.assignment.read_bytes(), key="bare").status_code == 507
    assert daemon.spooled() == [] and daemon.names_problem("new jobs are refused, because the disk of --state is full")
    assert verifies(MIMC, daemon.client.prove("bare", MIMC.assignment))
    assert daemon.problems() == []


def test_keys_are_loaded_evicted_added_and_replaced(daemon, keys):
    daemon.client.load("mixed")
    assert daemon.places()["mixed"] == "device"
    daemon.client.evict("mixed")
    assert "mixed" not in daemon.places()
    try:
        for case in (MULTIPLIER, MIXED):
            (keys / "new key.zkey").write_bytes(case.key.read_bytes())
            assert verifies(case, daemon.client.prove("new key", case.witness))
        (keys / "new key.zkey").write_bytes(MIXED.key.read_bytes()[:1000])
        with pytest.raises(ServerError, match=r": new key.zkey: is truncated"):
            daemon.client.prove("new key", MIXED.witness)
    finally:
        (keys / "new key.zkey").unlink()


def test_a_loaded_key_whose_file_was_renamed_is_evicted(daemon, keys):
    daemon.client.load("mixed")
    (keys / "mixed.zkey").rename(keys / "away")
    try:
        (key,) = (key for key in daemon.client.status()["keys"] if key["name"] == "mixed")
        assert (key["place"], key["flaw"]) == ("device", "its file has left the folder")
        daemon.client.evict("mixed")
        assert "mixed" not in daemon.places()
        assert daemon.http.post("/v1/keys/mixed/evict").status_code == 404
    finally:
        (keys / "away").rename(keys / "mixed.zkey")


def test_a_folder_of_keys_that_cannot_be_read_is_not_taken_for_empty(daemon, keys):
    away = keys.rename(keys.with_name("unmounted"))
    try:
        assert post(daemon, b"x").status_code == 503
        assert "the folder of keys cannot be read" in daemon.client.status()["problems"][0]
    finally:
        away.rename(keys)


def test_jobs_are_listed_by_page_state_and_key(daemon):
    def listed(**query):
        page = daemon.http.get("/v1/jobs", params=query).json()
        return [job["id"] for job in page["jobs"]], page["next"]

    failed = post(daemon, b"no witness").json()["id"]
    daemon.client.wait(done := daemon.client.submit("multiplier", MULTIPLIER.witness), PATIENCE)
    assert daemon.client.job(failed, PATIENCE)["state"] == "failed"
    with daemon.faults.on("hold"):
        running, *queued = (daemon.client.submit(key, MIMC.assignment) for key in ("mimc", "bare", "bare", "bare"))
        first, cursor = listed(limit=4)
        assert first + listed(limit=2, before=cursor)[0] == [*queued[::-1], running, done, failed]
        first, cursor = listed(state="queued", limit=2)
        assert (first, listed(state="queued", before=cursor)) == (queued[:0:-1], (queued[:1], None))
        assert listed(state="running") == ([running], None)
        assert listed(state="queued", key="mimc") == listed(key="' OR 1=1 --") == ([], None)
        assert listed(key="multiplier", limit=2)[0] == [done, failed]
        assert next(daemon.client.jobs(state="failed", key="multiplier"))["id"] == failed
        assert [daemon.client.cancel(job)["state"] for job in (*queued, running)] == ["cancelled"] * 4
    assert len(list(daemon.client.jobs())) == sum(daemon.client.status()["queue"]["counts"].values())
    for wrong in ({"state": "lost"}, {"limit": 0}, {"before": 2**63}):
        assert daemon.http.get("/v1/jobs", params=wrong).status_code == 422


def test_a_timeline_and_the_metrics_show_the_work(daemon):
    daemon.client.wait(job := daemon.client.submit("mixed", MIXED.witness))
    assert {"read", "upload", "kernel", "host"} <= {span.kind for span in daemon.client.timeline(job).spans}
    assert daemon.http.get(f"/v1/jobs/{job}/timeline?format=png").content.startswith(b"\x89PNG")
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    values = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}
    assert 0 < values["groth16_gpu_busy_ratio", "local"] < 1
    assert values["groth16_transfer_bytes_per_second", "upload", "local"] > 0
    assert values["groth16_jobs", "done"] == daemon.client.status()["queue"]["counts"]["done"] > 0
    assert values["groth16_key_place", "mixed", "device"] == 1
    assert values["groth16_received_bytes_total",] >= MIXED.witness.stat().st_size


def test_openapi_describes_every_route(daemon):
    paths = daemon.http.get("/openapi.json").json()["paths"]
    jobs = {"/v1/jobs", "/v1/jobs/{job_id}", "/v1/jobs/{job_id}/timeline"}
    assert set(paths) == jobs | {
        "/v1/filecoin/jobs",
        "/v1/status",
        "/v1/timeline",
        "/metrics",
        "/v1/keys/{name}/load",
        "/v1/keys/{name}/evict",
    }
    assert "application/octet-stream" in paths["/v1/jobs"]["post"]["requestBody"]["content"]
    assert {"key", "wait", "Idempotency-Key"} < {each["name"] for each in paths["/v1/jobs"]["post"]["parameters"]}
    assert "/openapi.json" in daemon.http.get("/docs").text
    assert daemon.http.head("/").status_code == daemon.http.head("/metrics").status_code == 200
    assert daemon.http.get("/v1/jobs/absent").status_code == 404
