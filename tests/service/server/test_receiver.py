"""Accepting a job, without a prover."""

import asyncio
import contextlib
import errno
import os
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from prover.service.errors import StorageError
from prover.service.jobs import JobRecord
from prover.service.kinds import JobKind
from prover.service.server import receiver
from prover.service.server.spool import Spool
from prover.service.server.store import Store
from tests.traced_memory import traced_peak


def receiver_of(spool, store):
    queue = SimpleNamespace(partitions=0)
    dispatcher = SimpleNamespace(spool=spool, store=store, active={}, queue_of=lambda key: queue, add=lambda job: None)
    return receiver.Receiver(dispatcher, 10)


@pytest.fixture
def accept(tmp_path):
    def run(sizes, body):
        job = JobRecord("key", JobKind(tuple(sizes)), "normal")
        return asyncio.run(receiver_of(spool, store).accept(job, 2**62, body))

    with contextlib.closing(Spool(tmp_path)) as spool, contextlib.closing(Store(spool.store_path)) as store:
        yield run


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


def test_jobs_that_come_together_share_a_commit_after_each_is_synced(tmp_path, monkeypatch):
    async def body():
        yield b"witness"

    async def accept_all():
        return await asyncio.gather(*(taker.accept(job, 100, body()) for job in jobs), return_exceptions=True)

    def fsync(descriptor):
        steps.append(name := os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")))
        if name == f"{jobs[1].id}.0":
            raise OSError(errno.EIO, "a bad block")

    jobs, steps = [JobRecord("key", JobKind(), "normal") for _ in range(3)], []
    store = SimpleNamespace(add=steps.append)
    monkeypatch.setattr(os, "fsync", fsync)
    with contextlib.closing(Spool(tmp_path)) as spool:
        taker = receiver_of(spool, store)
        first, failure, third = asyncio.run(accept_all())
    assert steps == [*(f"{job.id}.0" for job in jobs), "witnesses", jobs[::2]]
    assert isinstance(failure, StorageError)
    assert {path.stem for path in (tmp_path / "witnesses").iterdir()} == {first, third}


def test_a_body_that_the_disk_cannot_hold_is_refused_unread(accept):
    with pytest.raises(StorageError, match="is full"):
        accept([2**60], None)


def test_a_trickling_upload_is_given_up(accept, tmp_path, monkeypatch):
    async def trickle():
        while True:
            yield b"x"
            await asyncio.sleep(0.01)

    monkeypatch.setattr(receiver, "_SLOWEST_SECONDS", 0.1)
    with pytest.raises(HTTPException) as refusal:
        accept([2**20], trickle())
    assert (refusal.value.status_code, list((tmp_path / "witnesses").iterdir())) == (408, [])
