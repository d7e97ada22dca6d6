"""Admission, without a prover."""

import asyncio
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from prover.service.errors import StorageError
from prover.service.server import admission
from prover.service.server.admission import Admission, Submission
from prover.service.server.keys import KeyFolder
from prover.service.server.spool import Spool
from prover.service.server.store import Store
from tests.traced_memory import traced_peak


@pytest.fixture
def accept(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "largest_witness", lambda _: 2**62)
    spool, store = Spool(tmp_path), Store(tmp_path / "jobs.sqlite")
    door = Admission(
        SimpleNamespace(spool=spool, store=store, partitions_beside=lambda key: 0, add=lambda job: None), 10
    )
    yield lambda sizes, body: asyncio.run(
        door.accept(Submission(KeyFolder(keys).find("bare"), "normal", sizes, None), body)
    )
    store.close()
    spool.close()


def test_a_body_is_streamed_into_its_partitions(accept, tmp_path):
    async def body():
        for number in range(256):
            yield bytes([number]) * 2**18

    sizes = [2**25 + 5, 1, 2**25 - 6]
    with traced_peak() as peak:
        job = accept(sizes, body())
        assert peak() < sum(sizes) // 5
    parts = [(tmp_path / "witnesses" / f"{job}.{part}").read_bytes() for part in range(3)]
    assert list(map(len, parts)) == sizes
    assert b"".join(parts) == b"".join(bytes([number]) * 2**18 for number in range(256))


def test_a_body_that_the_disk_cannot_hold_is_refused_unread(accept):
    with pytest.raises(StorageError, match="is full"):
        accept([2**60], None)


def test_a_trickling_upload_is_given_up(accept, tmp_path, monkeypatch):
    async def trickle():
        while True:
            yield b"x"
            await asyncio.sleep(0.01)

    monkeypatch.setattr(admission, "_SLOWEST_SECONDS", 0.1)
    with pytest.raises(HTTPException) as refusal:
        accept([2**20], trickle())
    assert (refusal.value.status_code, list((tmp_path / "witnesses").iterdir())) == (408, [])
