"""The order of the queue, and admission, without a prover."""

import asyncio
import tracemalloc
from types import SimpleNamespace

import pytest
from fastapi import HTTPException

from prover.service.jobs import Job
from prover.service.server import admission
from prover.service.server.admission import Admission, Submission
from prover.service.server.keys import KeyFolder
from prover.service.server.schedule import Schedule
from prover.service.server.spool import Spool
from prover.service.server.store import Store


def add(schedule, *names, priority="normal", partitions=1):
    """A job's key is the first letter of its name."""
    jobs = [Job(name, name[0], priority, [1] * partitions, 0.0) for name in names]
    for job in jobs:
        schedule.add(job)
    return jobs


def take(schedule, count=100, paused=()):
    names = []
    while len(names) < count and (partition := schedule.peek(paused)):
        schedule.take(partition)
        names.append(partition.job.id)
    return " ".join(names)


def test_waiting_jobs_of_a_key_are_batched_and_no_key_starves():
    add(schedule := Schedule(), "a1", "b1", "a2", "b2", "a3")
    assert take(schedule, 2) == "a1 a2"
    add(schedule, "a4", "b3")
    assert take(schedule) == "a3 b1 b2 b3 a4"


def test_priority_overtakes_between_partitions():
    add(schedule := Schedule(), "a", partitions=3)
    assert take(schedule, 1) == "a"
    for name, priority in (("al", "low"), ("bh", "high"), ("cc", "critical"), ("ah", "high")):
        add(schedule, name, priority=priority)
    assert take(schedule) == "cc bh ah a a al"


def test_cancelled_jobs_and_paused_keys_are_passed_over():
    _, second, _, _ = add(schedule := Schedule(), "a1", "a2", "b1", "a3", partitions=2)
    schedule.remove(second)
    assert take(schedule, paused={"a"}) == "b1 b1"
    assert take(schedule) == "a1 a1 a3 a3"


@pytest.fixture
def accept(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(admission, "largest_witness", lambda _: 2**62)
    spool, store = Spool(tmp_path), Store(tmp_path / "jobs.sqlite")
    door = Admission(SimpleNamespace(spool=spool, store=store, partitions=0, add=lambda job: None), 10)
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
    tracemalloc.start()
    try:
        job = accept(sizes, body())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < sum(sizes) // 5
    parts = [(tmp_path / "witnesses" / f"{job}.{part}").read_bytes() for part in range(3)]
    assert list(map(len, parts)) == sizes
    assert b"".join(parts) == b"".join(bytes([number]) * 2**18 for number in range(256))


def test_a_body_that_the_disk_cannot_hold_is_refused_unread(accept):
    with pytest.raises(HTTPException) as refusal:
        accept([2**60], None)
    assert refusal.value.status_code == 507
