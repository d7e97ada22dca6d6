"""Accepts a job: refuses it before reading where it can, streams it to the spool, and makes it durable."""

import asyncio
import contextlib
import itertools
import os
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fastapi import HTTPException

from prover.errors import InputError
from prover.filecoin.statement import Statement
from prover.filecoin.vanilla.bincode import layout_of
from prover.pipeline.keyring import KeyFiles
from prover.service.errors import StorageError
from prover.service.jobs import FILECOIN_SHAPES, Job, Priority, is_resident
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.keys import KeyFolder, largest_witness
from prover.service.server.spool import Spool, storage_error

MOST_VANILLA_BYTES = 256 * 2**20
_INPUTS_BYTES = 16 * 2**20
"""Added for an input.json, which has names, and signals that circom's optimiser has left without a wire."""
_BLOCK_BYTES = 4 * 2**20
_SLOWEST_BYTES, _SLOWEST_SECONDS = 2**20, 60.0
"""An upload that brings less than this in that time is given up, since it holds a place in the queue."""
_REFUSAL_SECONDS = 60.0
"""How long a refusal by the disk counts as a problem, unless a later job is stored."""
_COME_BACK = {"Retry-After": "1"}
_NEEDED = {
    "porep": ("miner",),
    "window": ("miner", "randomness"),
    "winning": ("miner", "randomness"),
    "snap": ("comm_r_old", "comm_r_new", "comm_d_new"),
}
"""What no vanilla proof holds."""


class Submission(NamedTuple):
    files: KeyFiles
    priority: Priority
    sizes: list[int] | None
    """None for one partition whose length is not declared."""
    idempotency_key: str | None = None
    statement: dict[str, Any] | None = None
    request_id: str | None = None
    digest: str | None = None
    subject: dict[str, Any] | None = None
    reduce_inputs: bool = False
    """These five are as in `Job`."""

    @classmethod
    def of_filecoin(
        cls,
        keys: KeyFolder,
        statement: Statement,
        sizes: list[int] | None,
        priority: Priority | None,
        miner: int | None = None,
        sector: int | None = None,
    ) -> "Submission":
        """Refuses what the statement and the count of vanilla proofs show to be wrong. A prover reads the rest.

        `miner` and `sector` only name a SnapDeals job, whose statement has neither.
        """
        shape, count = statement.shape, len(sizes or [0])
        for name in _NEEDED[shape.kind]:
            statement.needs(name)
        if sizes and not all(sizes):
            raise InputError("a vanilla proof is missing or empty")
        if count != (expected := shape.partitions() if shape.kind == "snap" else 1) and shape.kind != "window":
            raise InputError(f"a {shape} takes {expected} vanilla proof{'s' * (expected > 1)}, not {count:,}")
        if statement.partition is not None and count > shape.sectors:
            raise InputError(f"one partition of a {shape} has at most {shape.sectors:,} sectors, not {count:,}")
        usual: Priority = "high" if shape.kind == "window" else "normal"
        priority = "critical" if is_resident(shape.key_name) else priority or usual
        sector = statement.sector if shape.kind == "porep" else sector
        subject = {"kind": shape.kind, "miner": statement.miner or miner, "sectors": [] if sector is None else [sector]}
        return cls(keys.find(shape.key_name), priority, sizes, statement=statement.to_json(), subject=subject)

    @property
    def partitions(self) -> int:
        count = len(self.sizes or [0])
        return FILECOIN_SHAPES[self.files.name].partitions(count) if self.statement else count


class _Writer:
    """Cuts a body into its partitions' files. Threads take turns to call it."""

    def __init__(self, spool: Spool, job_id: str, sizes: list[int]) -> None:
        self._spool, self._job_id, self._ends = spool, job_id, list(itertools.accumulate(sizes))
        self._file: BinaryIO | None = None
        self._part, self.written, self.size = 0, 0, sum(sizes)

    def write(self, chunks: list[bytes]) -> None:
        """Empties the list, since a pool's thread keeps its task's arguments until it next runs."""
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                self._file = self._file or self._spool.create(self._job_id, self._part)
                count = self._file.write(rest[: self._ends[self._part] - self.written])
                self.written, rest = self.written + count, rest[count:]
                if self.written == self._ends[self._part]:
                    self._end_file()
        chunks.clear()

    def finish(self, chunks: list[bytes]) -> None:
        self.write(chunks)
        self._end_file()
        self._spool.sync()

    def abandon(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # closing flushes, which fails again on a full disk
                self._file.close()
        self._spool.delete(self._job_id, len(self._ends))

    def _end_file(self) -> None:
        if self._file:
            with self._file as file:
                file.flush()
                os.fsync(file.fileno())
            self._file, self._part = None, self._part + 1


class Admission:
    def __init__(self, dispatcher: Dispatcher, most_partitions: int) -> None:
        self._dispatcher, self.most_partitions = dispatcher, most_partitions
        self.draining, self.received_bytes, self.receiving_seconds = False, 0, 0.0
        self.uploads: dict[_Writer, Submission] = {}
        self._claimed: dict[str, asyncio.Event] = {}
        self._disk_refusal: tuple[str, float] | None = None
        """Why the latest job could not be stored, and when."""

    @property
    def uploading_partitions(self) -> int:
        return sum(submission.partitions for submission in self.uploads.values())

    def problems(self) -> list[str]:
        """Why a new job would be refused, whatever its key."""
        problems = []
        try:
            self._require_disk(1)
            if self._disk_refusal and time.monotonic() - self._disk_refusal[1] < _REFUSAL_SECONDS:
                problems.append(self._disk_refusal[0])
        except StorageError as error:
            problems.append(str(error))
        if self._dispatcher.partitions + self.uploading_partitions >= self.most_partitions:
            problems.append(f"the queue is full, at {self.most_partitions:,} partitions; wait, or raise --max-queue")
        return [f"new jobs are refused, because {problem}" for problem in problems]

    def check(self, submission: Submission) -> str | None:
        """Raises whatever can be known without the body. If the submission repeats a job, gives that one's id."""
        store = self._dispatcher.store
        if submission.digest and (earlier := store.live_job_with(submission.digest)):
            return earlier.id
        if submission.idempotency_key and (earlier := store.job_with(submission.idempotency_key)):
            asked = submission.files.name, submission.priority, submission.statement, submission.sizes or earlier.sizes
            had = earlier.key, earlier.priority, earlier.statement, earlier.sizes
            if asked != had or submission.reduce_inputs != earlier.reduce_inputs:
                raise HTTPException(409, "this Idempotency-Key was used for another key, priority, statement or size")
            return earlier.id
        with self._noting_refusals():
            self._check_room(submission)
        return None

    async def accept(self, submission: Submission, body: AsyncIterator[bytes]) -> str:
        """The job's id. A repeated submission gives the first job's, once that one's upload has ended."""
        claim = submission.digest or submission.idempotency_key or secrets.token_hex(16)
        while claim in self._claimed:
            await self._claimed[claim].wait()
        self._claimed[claim] = asyncio.Event()
        try:
            with self._noting_refusals():
                return self.check(submission) or await self._accept_new(submission, body)
        finally:
            self._claimed.pop(claim).set()

    @contextlib.contextmanager
    def _noting_refusals(self) -> Iterator[None]:
        """A quota, or a disk that is read-only, shows only when it is written to."""
        try:
            yield
        except StorageError as error:
            self._disk_refusal = str(error), time.monotonic()
            raise

    async def _accept_new(self, submission: Submission, body: AsyncIterator[bytes]) -> str:
        dispatcher, job_id, began = self._dispatcher, secrets.token_hex(16), time.perf_counter()
        writer, job = _Writer(dispatcher.spool, job_id, _file_sizes(submission)), None
        self.uploads[writer] = submission
        try:
            mismatch = HTTPException(400, f"the body does not have the {writer.size:,} bytes that the sizes add up to")
            await _receive(body, writer, mismatch if submission.sizes else _too_large(submission))
            if not writer.written:
                raise HTTPException(400, "the body is empty; send the file as it is")
            if submission.sizes and writer.written < writer.size:
                raise mismatch
            job = Job(
                *(job_id, submission.files.name, submission.priority, submission.sizes or [writer.written]),
                accepted=time.time(),
                idempotency_key=submission.idempotency_key,
                statement=submission.statement,
                request_id=submission.request_id,
                digest=submission.digest,
                subject=submission.subject,
                reduce_inputs=submission.reduce_inputs,
            )
            if job.subject and job.subject["kind"] != "snap":
                job.subject["sectors"] = await asyncio.to_thread(_sectors_in, dispatcher.spool.path(job_id, 0), job)
            await asyncio.to_thread(dispatcher.store.add, job)
        except (OSError, InputError) as error:
            job = None
            raise storage_error(error) if isinstance(error, OSError) else error from None
        finally:
            del self.uploads[writer]
            if job is None:  # if a stop interrupts the commit, the next start decides
                await asyncio.to_thread(writer.abandon)
        self._disk_refusal = None
        self.received_bytes += writer.written
        self.receiving_seconds += time.perf_counter() - began
        dispatcher.add(job)
        return job.id

    def _has_other_work(self) -> bool:
        """While it lasts, a drain takes WinningPoSt, which Curio sends only once."""
        keys = [job.key for job in self._dispatcher.active.values()] + [
            each.files.name for each in self.uploads.values()
        ]
        return not all(map(is_resident, keys))

    def _check_room(self, submission: Submission) -> None:
        partitions, size = submission.partitions, sum(_file_sizes(submission))
        if self.draining and not (is_resident(submission.files.name) and self._has_other_work()):
            raise HTTPException(503, "the daemon is stopping, and takes no new job", _COME_BACK)
        if partitions > self.most_partitions:
            raise HTTPException(413, f"the queue can never hold more than {self.most_partitions:,} partitions")
        # A WinningPoSt is never turned away for the sake of other work.
        rivals = self._dispatcher.partitions_beside(submission.files.name) + sum(
            other.partitions
            for other in self.uploads.values()
            if is_resident(other.files.name) == is_resident(submission.files.name)
        )
        if rivals + partitions > self.most_partitions:
            uploading = f", of which {count:,} are being uploaded" if (count := self.uploading_partitions) else ""
            raise HTTPException(
                429, f"the queue is full, at {self.most_partitions:,} partitions{uploading}", _COME_BACK
            )
        self._require_disk(size)

    def _require_disk(self, size: int) -> None:
        try:
            room = self._dispatcher.spool.room()
        except OSError as error:
            raise storage_error(error) from None
        if sum(writer.size - writer.written for writer in self.uploads) + size > room:
            raise StorageError("it has no room for a job's files", is_full=True)


def _sectors_in(path: Path, job: Job) -> list[int]:
    """A PoSt's vanilla proof starts with its sector's number, and Lotus's wrapper of a c1.json names it."""
    assert job.subject
    with path.open("rb", buffering=0) as file:
        if job.subject["kind"] == "porep":
            return job.subject["sectors"] or list(
                map(int, re.findall(rb'"SectorNum"\s*:\s*([0-9]{1,20})', file.read(256)))
            )
        if max(job.sizes) > layout_of(FILECOIN_SHAPES[job.key]).itemsize + len(b"\r\n"):  # they are in a text form
            return []
        starts = itertools.accumulate(job.sizes[:-1], initial=0)
        return sorted(int.from_bytes(os.pread(file.fileno(), 8, start), "little") for start in starts)


def _largest_file(submission: Submission) -> int:
    if submission.statement:
        return MOST_VANILLA_BYTES
    return largest_witness(submission.files.key) + (_INPUTS_BYTES if submission.files.wasm else 0)


def _too_large(submission: Submission) -> HTTPException:
    what = "the vanilla proofs of a job have" if submission.statement else f"a witness for {submission.files.name} has"
    return HTTPException(413, f"{what} at most {_largest_file(submission):,} bytes; is it of another circuit?")


def _file_sizes(submission: Submission) -> list[int]:
    """What the spool will hold. An undeclared size counts as the largest."""
    sizes = submission.sizes or [_largest_file(submission)]
    sizes = [sum(sizes)] if submission.statement else sizes
    if max(sizes) > _largest_file(submission):
        raise _too_large(submission)
    return sizes


async def _receive(body: AsyncIterator[bytes], writer: _Writer, too_long: HTTPException) -> None:
    """One block is written while the next arrives, and no more than those two are in memory."""
    chunks: list[bytes] = []
    received = handed_over = 0
    writing: asyncio.Future[None] | None = None
    try:
        async for chunk in _at_a_fair_pace(body):
            if (received := received + len(chunk)) > writer.size:
                raise too_long
            chunks.append(chunk)
            if received - handed_over >= _BLOCK_BYTES:
                if writing:
                    await writing
                writing = asyncio.ensure_future(asyncio.to_thread(writer.write, chunks))
                chunks, handed_over = [], received
    finally:
        if writing:
            await writing
    await asyncio.to_thread(writer.finish, chunks)


async def _at_a_fair_pace(body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Only the time spent waiting for the client counts, not that spent writing."""
    seconds_left, bytes_owed = _SLOWEST_SECONDS, _SLOWEST_BYTES
    while True:
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds_left):
                chunk = await anext(body, None)
        except TimeoutError:
            raise HTTPException(408, f"less than 1 MiB of the body came in {_SLOWEST_SECONDS:g} seconds") from None
        if chunk is None:
            return
        seconds_left, bytes_owed = seconds_left - (time.monotonic() - began), bytes_owed - len(chunk)
        if bytes_owed <= 0:
            seconds_left, bytes_owed = _SLOWEST_SECONDS, _SLOWEST_BYTES
        yield chunk
