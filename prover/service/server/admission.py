"""Accepts a job: refuses it before reading where it can, streams it to the spool, and makes it durable."""

import asyncio
import contextlib
import errno
import itertools
import os
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import BinaryIO

from fastapi import HTTPException

from prover.pipeline.keyring import KeyFiles
from prover.service.jobs import Job, Priority
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.keys import largest_witness
from prover.service.server.spool import Spool

_BLOCK_BYTES = 4 * 2**20
_STALL_SECONDS = 60.0
_COME_BACK = {"Retry-After": "1"}


@dataclass(frozen=True)
class Submission:
    files: KeyFiles
    priority: Priority
    sizes: list[int] | None
    """None for one partition whose length is not declared."""
    idempotency_key: str | None


class _Writer:
    """Cuts a body into its partitions' files. Threads take turns to call it."""

    def __init__(self, spool: Spool, job_id: str, sizes: list[int]) -> None:
        self._spool, self._job_id, self._ends = spool, job_id, list(itertools.accumulate(sizes))
        self._file: BinaryIO | None = None
        self._part = self.written = 0

    def write(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                self._file = self._file or self._spool.create(self._job_id, self._part)
                count = self._file.write(rest[: self._ends[self._part] - self.written])
                self.written, rest = self.written + count, rest[count:]
                if self.written == self._ends[self._part]:
                    self._end_file()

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
        self.uploads: dict[_Writer, list[int]] = {}
        """Those under way, with the sizes for which room is kept."""
        self._claimed: dict[str, asyncio.Event] = {}

    async def accept(self, submission: Submission, body: AsyncIterator[bytes]) -> str:
        """The job's id. A repeated idempotency key gives the first job's, once that one's upload has ended."""
        if (claim := submission.idempotency_key) is None:
            return await self._accept_new(submission, body)
        while claim in self._claimed:
            await self._claimed[claim].wait()
        if earlier := self._dispatcher.store.job_with(claim):
            same_job = (earlier.key, earlier.priority) == (submission.files.name, submission.priority)
            if not (same_job and submission.sizes in (None, earlier.sizes)):
                raise HTTPException(409, "this Idempotency-Key was used for another key, priority or size")
            return earlier.id
        self._claimed[claim] = asyncio.Event()
        try:
            return await self._accept_new(submission, body)
        finally:
            self._claimed.pop(claim).set()

    async def _accept_new(self, submission: Submission, body: AsyncIterator[bytes]) -> str:
        dispatcher, name, most = self._dispatcher, submission.files.name, largest_witness(submission.files.key)
        too_large = HTTPException(413, f"a witness for {name} has at most {most:,} bytes; is it of another circuit?")
        sizes = submission.sizes or [most]
        if max(sizes) > most:
            raise too_large
        self._check_room(sizes)
        job_id, began = secrets.token_hex(16), time.perf_counter()
        writer, job = _Writer(dispatcher.spool, job_id, sizes), None
        self.uploads[writer] = sizes
        try:
            mismatch = HTTPException(400, f"the body does not have the {sum(sizes):,} bytes that the sizes add up to")
            await _receive(body, writer, sum(sizes), mismatch if submission.sizes else too_large)
            if not writer.written:
                raise HTTPException(400, "the body is empty; send the witness file as it is")
            if submission.sizes and writer.written < sum(sizes):
                raise mismatch
            sizes = submission.sizes or [writer.written]
            job = Job(job_id, name, submission.priority, sizes, time.time(), submission.idempotency_key)
            await asyncio.to_thread(dispatcher.store.add, job)
        except (OSError, sqlite3.Error) as error:
            job = None
            is_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or "full" in str(error)
            reason = getattr(error, "strerror", None) or error
            raise HTTPException(507 if is_full else 500, f"the job cannot be stored: {reason}") from None
        finally:
            del self.uploads[writer]
            if job is None:  # if a stop interrupts the commit, the next start decides
                await asyncio.to_thread(writer.abandon)
        self.received_bytes += writer.written
        self.receiving_seconds += time.perf_counter() - began
        dispatcher.add(job)
        return job.id

    def _check_room(self, sizes: list[int]) -> None:
        if self.draining:
            raise HTTPException(503, "the daemon is stopping, and takes no new job", _COME_BACK)
        if len(sizes) > self.most_partitions:
            raise HTTPException(413, f"the queue can never hold more than {self.most_partitions:,} partitions")
        if self._dispatcher.partitions + sum(map(len, self.uploads.values())) + len(sizes) > self.most_partitions:
            raise HTTPException(429, f"the queue is full, at {self.most_partitions:,} partitions", _COME_BACK)
        promised = sum(sum(kept) - writer.written for writer, kept in self.uploads.items())
        if promised + sum(sizes) > self._dispatcher.spool.room():
            raise HTTPException(507, f"the daemon's disk has no room for {sum(sizes):,} more bytes")


async def _receive(body: AsyncIterator[bytes], writer: _Writer, most: int, too_long: HTTPException) -> None:
    """One block is written while the next arrives, and no more than those two are in memory."""
    chunks: list[bytes] = []
    received = handed_over = 0
    writing: asyncio.Future[None] | None = None
    try:
        while (chunk := await _next_chunk(body)) is not None:
            if (received := received + len(chunk)) > most:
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


async def _next_chunk(body: AsyncIterator[bytes]) -> bytes | None:
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            return await anext(body, None)
    except TimeoutError:
        raise HTTPException(408, f"no more of the body came for {_STALL_SECONDS:g} seconds") from None
