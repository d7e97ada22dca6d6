"""The order of the queue."""

from prover.service.jobs import JobRecord
from prover.service.kinds import JobKind
from prover.service.server.schedule import Schedule


def add(schedule, *names, priority="normal", partitions=1):
    """A job's key is the first letter of its name."""
    jobs = [JobRecord(name[0], JobKind(), priority, id=name) for name in names]
    for job in jobs:
        schedule.add(job, range(partitions))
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
