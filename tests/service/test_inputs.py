"""Jobs that are no witness file: Filecoin's vanilla proofs, and circom's input.json."""

import dataclasses

import pytest

from prover import InputError, ProofError, filecoin
from prover.filecoin import Shape
from tests.pipeline.support import PATIENCE

WINDOW = Shape("window", 2048)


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
    with pytest.raises(InputError, match=r"^vanilla proof 1: "):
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
