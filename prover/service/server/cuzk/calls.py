"""cuzk's eight calls in the daemon's terms. Each takes its request, and returns the fields of its response."""

import asyncio
import collections
import hashlib
import json
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from fastapi import HTTPException

from prover.errors import InputError
from prover.filecoin.parameters import Kind
from prover.filecoin.statement import FIELDS_OF, Statement
from prover.service.filecoin import KEY_SHAPES, MOST_VANILLA_BYTES, VanillaProofs
from prover.service.jobs import PRIORITIES, JobRecord
from prover.service.provers import RESIDENT_SUFFIX, DeviceStatus
from prover.service.server.keys import UnknownKeyError
from prover.service.server.operations import Operations

Fields = dict[str, Any]

KINDS: dict[int, Kind] = {1: "porep", 2: "snap", 3: "window", 4: "winning"}
_QUEUES = {"porep": "porep-c2", "snap": "snap-update", "window": "window-post", "winning": "winning-post"}
_STATUSES = {"done": "COMPLETED", "failed": "FAILED", "cancelled": "CANCELLED"}
_TIERS = {"device": "HOT", "pinned": "WARM"}
_LONGEST_REQUEST_ID = 255


class Calls:
    """Each has its name in proving.proto. gRPC has no token, so these reach only Filecoin's jobs and keys."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._dispatcher = operations.dispatcher
        self.keys = operations.dispatcher.keys

    async def SubmitProof(self, request: Any) -> Fields:
        job_id = await self._accept(request)
        return {"job_id": job_id, "queue_position": self._dispatcher.jobs_before(self._job(job_id))}

    async def AwaitProof(self, request: Any) -> Fields:
        return await self._result(self._job(request.job_id).id, request.timeout_ms / 1000 or None)

    async def Prove(self, request: Any) -> Fields:
        job_id = await self._accept(request.submit)
        del request  # the spool has its vanilla proofs now
        return {"result": await self._result(job_id, None)}

    async def CancelProof(self, request: Any) -> Fields:
        was_running = self._job(request.job_id).state == "running"
        await self._dispatcher.cancel(request.job_id)
        return {"was_running": was_running}

    async def GetStatus(self, _: Any) -> Fields:
        """It reads no key's file, since Curio waits only 5 seconds."""
        devices = await self._operations.devices()
        jobs = [job for job in self._dispatcher.active.values() if isinstance(job.kind, VanillaProofs)]
        running = [job for job in jobs if job.state == "running"]
        counts = collections.Counter((_queue_of(job), job.state) for job in jobs)
        users = collections.Counter(job.key for job in running)
        ended = self._dispatcher.results.ended_counts
        return {
            "gpus": [_gpu(ordinal, own, running) for ordinal, own in enumerate(_by_device(devices))],
            "loaded_srs": [
                {"circuit_id": name, "tier": _TIERS[place], "size_bytes": size, "ref_count": users[name]}
                for name, (place, size) in self._operations.holdings(devices).items()
                if name in KEY_SHAPES and place in _TIERS
            ],
            "queues": [
                {"proof_kind": name, "pending": counts[name, "queued"], "in_progress": counts[name, "running"]}
                for name in _QUEUES.values()
            ],
            "total_proofs_completed": ended["done"],
            "total_proofs_failed": ended["failed"],
            "uptime_seconds": max(0, int(time.time() - self._operations.started)),
            "pinned_memory_bytes": sum(device.memory.host_used for device in devices),
            "pinned_memory_limit_bytes": sum(own[0].memory.host_limit for own in _by_device(devices)),
        }

    async def GetMetrics(self, _: Any) -> Fields:
        return {"prometheus_text": (await self._operations.metrics()).decode()}

    async def PreloadSRS(self, request: Any) -> Fields:
        began = time.monotonic()
        before = await self._operations.key(_key_named(request.circuit_id))
        await self._operations.load(before.name)
        return {"already_loaded": before.place == "device", "load_time_ms": _milliseconds(time.monotonic() - began)}

    async def EvictSRS(self, request: Any) -> Fields:
        before = await self._operations.key(_key_named(request.circuit_id))
        await self._operations.evict(before.name)
        return {"was_loaded": before.place != "disk", "freed_bytes": before.held_bytes}

    async def _accept(self, request: Any) -> str:
        if len(request.request_id) > _LONGEST_REQUEST_ID:
            raise InputError(f"request_id has more than {_LONGEST_REQUEST_ID} characters")
        if not 0 <= request.priority <= len(PRIORITIES):
            raise InputError(f"priority {request.priority} is unknown: give 0 to {len(PRIORITIES)}")
        vanilla = [*request.vanilla_proofs] or [request.vanilla_proof]
        subject = {"miner": request.miner_id, "sectors": [request.sector_number] if request.sector_number else []}
        kind = VanillaProofs.checked(_statement_of(request), tuple(map(len, vanilla)), **subject)
        priority = kind.priority(PRIORITIES[request.priority - 1] if request.priority else None)
        job = JobRecord(self.keys.find(kind.shape.key_name).name, kind, priority, request_id=request.request_id or None)
        if request.request_id:
            job.digest = await asyncio.to_thread(_digest_of, request.request_id, kind, vanilla)
        # gRPC cancels a call whose client leaves, which could leave the job in the store but not in the queue.
        accepting = self._operations.receiver.accept(job, MOST_VANILLA_BYTES, _streamed(vanilla))
        return await asyncio.shield(accepting) or job.id

    def _job(self, job_id: str) -> JobRecord:
        if not isinstance((job := self._operations.job(job_id)).kind, VanillaProofs):
            raise HTTPException(404, "there is no such job")
        return job

    async def _result(self, job_id: str, seconds: float | None) -> Fields:
        job = await self._operations.job_after(job_id, seconds)
        now = time.time()
        proofs = self._dispatcher.store.proofs(job_id)
        return {
            "job_id": job_id,
            "status": _STATUSES.get(job.state, "TIMEOUT"),
            "proof": b"".join(proof.packed for proof in proofs) if job.state == "done" else b"",
            "error_message": job.error if job.ended else self._dispatcher.obstacles.get(job.key),
            "queue_wait_ms": _milliseconds(job.seconds(now)[0]),
            "srs_load_ms": _milliseconds(sum(proof.spent.loading for proof in proofs)),
            "synthesis_ms": _milliseconds(sum(proof.spent.synthesis for proof in proofs)),
            "gpu_compute_ms": _milliseconds(sum(proof.spent.proving for proof in proofs)),
            "total_ms": _milliseconds((job.finished or now) - job.accepted),
        }


def _statement_of(request: Any) -> Statement:
    if (kind := KINDS.get(request.proof_kind)) is None:
        raise InputError(f"proof_kind {request.proof_kind} is no kind of proof: give 1 to {len(KINDS)}")
    # A field that was left out reads as 0. A seal's c1.json holds its own registered proof and sector.
    is_left_out = kind == "porep" and request.sector_size and not request.registered_proof
    fields = {name: getattr(request, name) for name in ("randomness", "comm_r_old", "comm_r_new", "comm_d_new")}
    fields |= {"miner": request.miner_id, "sector": request.sector_number or None, "partition": request.partition_index}
    used = {name: value for name, value in fields.items() if name in FIELDS_OF[kind]}
    return Statement(
        kind, request.sector_size, registered_proof=None if is_left_out else request.registered_proof, **used
    )


def _digest_of(request_id: str, kind: VanillaProofs, vanilla: list[bytes]) -> str:
    """Curio uses one id for different work, so a retry is known by all that it asks for."""
    digest = hashlib.sha256(json.dumps([request_id, kind.statement, kind.sizes], sort_keys=True).encode())
    for proof in vanilla:
        digest.update(proof)
    return digest.hexdigest()


async def _streamed(vanilla: list[bytes]) -> AsyncIterator[bytes]:
    for proof in vanilla:
        yield proof


def _key_named(circuit_id: str) -> str:
    if circuit_id not in KEY_SHAPES:
        raise UnknownKeyError(f"{circuit_id[:100]!r} is none of Filecoin's keys: write one such as porep-32g")
    return circuit_id


def _by_device(devices: list[DeviceStatus]) -> list[list[DeviceStatus]]:
    """Each device's main process, followed by that of its resident keys if it has one."""
    groups = collections.defaultdict(list)
    for device in devices:
        groups[device.worker.removesuffix(RESIDENT_SUFFIX)].append(device)
    return list(groups.values())


def _gpu(ordinal: int, processes: list[DeviceStatus], running: list[JobRecord]) -> Fields:
    held = {key.name for process in processes for key in process.keys if key.place == "device"}
    job = next((job for job in running if job.key in held), None)
    memory = processes[0].memory
    return {
        "ordinal": ordinal,
        "name": processes[0].device,
        "vram_total_bytes": memory.device_limit,
        "vram_free_bytes": min(memory.device_free, memory.device_limit),
        "current_job_id": job and job.id,
        "current_proof_kind": job and _queue_of(job),
    }


def _queue_of(job: JobRecord) -> str:
    return _QUEUES[KEY_SHAPES[job.key].kind]


def _milliseconds(seconds: float) -> int:
    return max(0, math.ceil(1000 * seconds))
