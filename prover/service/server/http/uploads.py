"""The routes that take a job: of witnesses, or of Filecoin's vanilla proofs."""

from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from prover.filecoin.statement import Statement
from prover.service.filecoin import MOST_VANILLA_BYTES, VanillaProofs
from prover.service.jobs import JobRecord, Priority
from prover.service.kinds import JobKind
from prover.service.server.keys import largest_witness
from prover.service.server.operations import Operations
from prover.service.server.views import Accepted

_ANSWERS = {
    204: "With dry_run: the job would be taken.",
    404: "There is no such key.",
    409: "The Idempotency-Key was used for another job.",
    413: "A file is larger than the key can need.",
    429: "The queue is full.",
    503: "The daemon is stopping.",
    507: "The disk is full.",
}
_FILE_BODY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_UPLOAD: dict[str, Any] = {
    "status_code": 202,
    "response_model": Accepted,
    "responses": {code: {"description": text} for code, text in _ANSWERS.items()},
    "openapi_extra": {"requestBody": {"required": True, "content": _FILE_BODY}},
}

IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255)]


class _Upload(BaseModel):
    priority: Priority | None = None
    sizes: str | None = Field(None, description="For several files end to end: the bytes of each, with commas between.")
    dry_run: bool = Field(False, description="With sizes and no body: only ask whether it would be taken.")


class WitnessUpload(_Upload):
    key: str = Field(description="The key's name, without its suffix.")
    reduce_inputs: bool = Field(False, description="Take an input of r or more modulo r, rather than refuse it.")


class VanillaUpload(_Upload):
    """The fields of `filecoin.Statement`. A hash is 64 hexadecimal digits, and a commitment may be its CID."""

    kind: str = Field(description="porep, window, winning or snap.")
    sector_size: str | None = Field(None, description="Such as 32GiB. Give this, or registered_proof.")
    registered_proof: str | None = None
    api_version: str | None = None
    miner: str | None = None
    sector: str | None = None
    partition: str | None = Field(None, description="If the sectors are one partition of a larger WindowPoSt.")
    randomness: str | None = None
    comm_r: str | None = None
    comm_d: str | None = None
    ticket: str | None = None
    seed: str | None = None
    comm_r_old: str | None = None
    comm_r_new: str | None = None
    comm_d_new: str | None = None


def upload_routes(operations: Operations) -> APIRouter:
    routes = APIRouter(tags=["jobs"])
    keys = operations.dispatcher.keys

    async def answer(job: JobRecord, largest_file: int, upload: _Upload, request: Request) -> Response:
        job_id = await operations.receiver.accept(job, largest_file, None if upload.dry_run else request.stream())
        if job_id is None:
            return Response(status_code=204)
        return JSONResponse({"id": job_id}, 202, {"Location": f"/v1/jobs/{job_id}"})

    @routes.post("/v1/jobs", **_UPLOAD)
    async def submit(
        upload: Annotated[WitnessUpload, Query()], request: Request, idempotency_key: IdempotencyKey = None
    ) -> Response:
        """The body is the witness file, or an input.json. Once this has answered 202, the job survives a crash."""
        kind = JobKind(_declared_sizes(upload, request), upload.reduce_inputs)
        files = keys.find(upload.key)
        job = JobRecord(files.name, kind, upload.priority or "normal", idempotency_key)
        return await answer(job, largest_witness(files), upload, request)

    @routes.post("/v1/filecoin/jobs", **_UPLOAD)
    async def submit_filecoin(
        upload: Annotated[VanillaUpload, Query()], request: Request, idempotency_key: IdempotencyKey = None
    ) -> Response:
        """The body is the vanilla proofs. The job's `proof_bytes` is what Filecoin's verifier takes."""
        sizes = _declared_sizes(upload, request)
        kind = VanillaProofs.checked(Statement(**upload.model_dump(exclude=set(_Upload.model_fields))), sizes)
        job = JobRecord(keys.find(kind.shape.key_name).name, kind, kind.priority(upload.priority), idempotency_key)
        return await answer(job, MOST_VANILLA_BYTES, upload, request)

    return routes


def _declared_sizes(upload: _Upload, request: Request) -> tuple[int, ...]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file as the body itself, not in a form")
    known = type(upload).model_fields
    if unknown := request.query_params.keys() - known:
        raise HTTPException(422, f"{min(unknown)[:100]}: unknown; the parameters are {', '.join(sorted(known))}")
    length = None if upload.dry_run else request.headers.get("content-length")
    if upload.sizes is None:
        return (int(length),) if length and int(length) else ()
    parts = upload.sizes.split(",")
    if not all(part.isascii() and part.isdigit() and len(part) < 19 and int(part) for part in parts):
        raise HTTPException(422, "sizes: expected whole numbers above 0, with commas between them")
    declared = tuple(map(int, parts))
    if length and int(length) != sum(declared):
        raise HTTPException(400, f"the sizes add up to {sum(declared):,} bytes, but the body has {length}")
    return declared
