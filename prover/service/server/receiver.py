"""Accepts a job: refuses it before reading where it can, streams it to the spool, and makes it durable."""

import asyncio
import functools
import itertools
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from fastapi import HTTPException

from prover.errors import InputError
from prover.service.filecoin import is_resident
from prover.service.jobs import JobRecord
from prover.service.server.dispatcher import Dispatcher
from prover.service.server.spool import Upload, storage_error

_BLOCK_BYTES = 4 * 2**20
_SMALL_BYTES = 2**18
"""A larger job's files are synced in a thread of their own, so that they hold up no other job's commit."""
_SLOWEST_BYTES, _SLOWEST_SECONDS = 2**20, 60.0
"""An upload that brings less than this in that time is given up, since it holds a place in the queue."""
_REFUSAL_SECONDS = 60.0
"""How long a refusal by the disk counts as a problem, unless a later job is stored."""
_COME_BACK = {"Retry-After": "1"}


class Receiver:
    def __init__(self, dispatcher: Dispatcher, most_partitions: int) -> None:
        self._dispatcher = dispatcher
        self.most_partitions = most_partitions
        self.draining = False
        self.received_bytes = 0
        self.receiving_seconds = 0.0
        self.uploads: dict[JobRecord, Upload] = {}
        self._claimed: dict[str, asyncio.Event] = {}
        self._committing = asyncio.Lock()
        self._batch: dict[JobRecord, Callable[[], None]] = {}
        self._disk_refusal: tuple[str, float] | None = None
        """Why the latest job could not be stored, and when. A quota, say, shows only then."""

    @property
    def uploading_partitions(self) -> int:
        return sum(job.kind.partitions for job in self.uploads)

    def problems(self) -> list[str]:
        """Why a new job would be refused, whatever its key."""
        problems = []
        try:
            self._dispatcher.spool.require_room(1)
            if self._disk_refusal and time.monotonic() - self._disk_refusal[1] < _REFUSAL_SECONDS:
                problems.append(self._disk_refusal[0])
        except OSError as error:
            problems.append(str(storage_error(error)))
        if self._dispatcher.partitions + self.uploading_partitions >= self.most_partitions:
            problems.append(f"the queue is full, at {self.most_partitions:,} partitions; wait, or raise --max-queue")
        return [f"new jobs are refused, because {problem}" for problem in problems]

    async def accept(self, job: JobRecord, largest_file: int, body: AsyncIterator[bytes] | None) -> str | None:
        """The job's id. A repeated job gets the first one's, once that one's upload has ended.

        Without a body, it only raises what can be known without one. Only the daemon's stop may cancel it.
        """
        claim = job.digest or job.idempotency_key or job.id
        while body and claim in self._claimed:
            await self._claimed[claim].wait()
        if earlier := self._earlier(job):
            return earlier.id
        try:
            upload = Upload(self._dispatcher.spool, job.id, job.kind.spooled_sizes or (largest_file,))
            too_large = f"a file for {job.key} has at most {largest_file:,} bytes; is it of another circuit?"
            if max(job.kind.spooled_sizes, default=0) > largest_file:
                raise HTTPException(413, too_large)
            self._require_room(job, upload.size)
            if body is None:
                return None
            self._claimed[claim] = asyncio.Event()
            try:
                await self._receive(job, upload, body, too_large)
            finally:
                self._claimed.pop(claim).set()
        except OSError as error:
            error.__traceback__ = None  # a cycle through its frames would keep the body in memory
            self._disk_refusal = str(storage_error(error)), time.monotonic()
            raise storage_error(error) from None
        self._disk_refusal = None
        self._dispatcher.add(job)
        return job.id

    def _earlier(self, job: JobRecord) -> JobRecord | None:
        earlier = self._dispatcher.store.repeated_by(job) if job.idempotency_key or job.digest else None
        if earlier and job.idempotency_key:
            kind = replace(job.kind, sizes=job.kind.sizes or earlier.kind.sizes)
            if (job.key, job.priority, kind) != (earlier.key, earlier.priority, earlier.kind):
                raise HTTPException(409, "this Idempotency-Key was used for another key, priority, statement or size")
        return earlier

    def _require_room(self, job: JobRecord, size: int) -> None:
        """A WinningPoSt is never turned away for the sake of other work, and Curio sends it only once."""
        dispatcher = self._dispatcher
        resident = is_resident(job.key)
        has_others = (not is_resident(other.key) for other in itertools.chain(dispatcher.active.values(), self.uploads))
        if self.draining and not (resident and any(has_others)):
            raise HTTPException(503, "the daemon is stopping, and takes no new job", _COME_BACK)
        if job.kind.partitions > self.most_partitions:
            raise HTTPException(413, f"the queue can never hold more than {self.most_partitions:,} partitions")
        uploading = sum(other.kind.partitions for other in self.uploads if is_resident(other.key) == resident)
        if dispatcher.queue_of(job.key).partitions + uploading + job.kind.partitions > self.most_partitions:
            detail = f", of which {uploading:,} are being uploaded" if uploading else ""
            raise HTTPException(429, f"the queue is full, at {self.most_partitions:,} partitions{detail}", _COME_BACK)
        dispatcher.spool.require_room(size + sum(upload.size - upload.written for upload in self.uploads.values()))

    async def _receive(self, job: JobRecord, upload: Upload, body: AsyncIterator[bytes], too_large: str) -> None:
        """One block is written while the next arrives, and no more than those two are in memory."""
        began = time.perf_counter()
        self.uploads[job] = upload
        try:
            block, received = await _next_block(body)
            size = received
            while size >= _BLOCK_BYTES and received <= upload.size:
                writing = asyncio.get_running_loop().run_in_executor(None, upload.write, block)
                try:
                    block, size = await _next_block(body)
                finally:
                    await writing
                received += size
            if not received:
                raise HTTPException(400, "the body is empty; send the file as it is")
            if job.kind.sizes and received != upload.size:
                raise HTTPException(400, f"the body does not have the {upload.size:,} bytes that the sizes add up to")
            if received > upload.size:
                raise HTTPException(413, too_large)
            job.kind = job.kind if job.kind.sizes else replace(job.kind, sizes=(received,))
            if received > _SMALL_BYTES:
                await asyncio.to_thread(upload.finish, block)
            await self._commit(job, functools.partial(upload.finish, block))
        except Exception:
            await asyncio.to_thread(upload.abandon)
            raise
        finally:
            del self.uploads[job]
        self.received_bytes += received
        self.receiving_seconds += time.perf_counter() - began

    async def _commit(self, job: JobRecord, finish: Callable[[], None]) -> None:
        """Jobs that arrive during one commit share the next."""

        async def commit_batch() -> dict[JobRecord, Exception]:
            async with self._committing:
                batch, self._batch = self._batch, {}
                return await asyncio.to_thread(self._store, batch)

        if not self._batch:
            self._next_commit = asyncio.create_task(commit_batch())
        self._batch[job] = finish
        if error := (await asyncio.shield(self._next_commit)).get(job):
            raise error

    def _store(self, batch: dict[JobRecord, Callable[[], None]]) -> dict[JobRecord, Exception]:
        """Gives the errors of the jobs whose own files could not be written."""
        spool = self._dispatcher.spool
        errors: dict[JobRecord, Exception] = {}
        for job, finish in batch.items():
            try:
                finish()
                job.kind = job.kind.received(functools.partial(spool.path, job.id))
                job.accepted = time.time()
            except (OSError, InputError) as error:
                errors[job] = error
        spool.sync()
        self._dispatcher.store.add([job for job in batch if job not in errors])
        return errors


async def _next_block(body: AsyncIterator[bytes]) -> tuple[list[bytes], int]:
    """Its chunks and its size, which is less than a block's only at the end."""
    chunks = []
    size = 0
    try:
        async with asyncio.timeout(_SLOWEST_SECONDS) as limit:
            while size < _BLOCK_BYTES and (chunk := await anext(body, None)) is not None:
                chunks.append(chunk)
                if size % _SLOWEST_BYTES + len(chunk) >= _SLOWEST_BYTES:
                    limit.reschedule(asyncio.get_running_loop().time() + _SLOWEST_SECONDS)
                size += len(chunk)
    except TimeoutError:
        raise HTTPException(408, f"less than 1 MiB of the body came in {_SLOWEST_SECONDS:g} seconds") from None
    return chunks, size
