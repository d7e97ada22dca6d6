"""The routes that take a job: of witnesses, or of Filecoin's vanilla proofs."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from prover.filecoin.statement import Statement
from prover.service.filecoin import MOST_VANILLA_BYTES, VanillaProofs
from prover.service.jobs import JobRecord, Priority
from prover.service.kinds import JobKind
from prover.service.server.keys import largest_witness
from prover.service.server.operations import LONGEST_WAIT, Operations
from prover.service.server.views import Accepted, JobView, view_of

_ANSWERS = {
    200: "With wait: the job has ended. If it has not, the 202 holds the whole job too.",
    204: "With dry_run: the job would be taken.",
    404: "There is no such key.",
    409: "The Idempotency-Key was used for another job.",
    413: "A file is larger than the key can need.",
    429: "The queue is full.",
    503: "The daemon is stopping.",
    507: "The disk is full.",
}
_FILE_BODY = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

Model = TypeVar("Model", bound="_Upload")


class _Upload(BaseModel):
    priority: Priority | None = None
    sizes: str | None = Field(None, description="For several files end to end: the bytes of each, with commas between.")
    wait: float | None = Field(None, ge=0, le=LONGEST_WAIT, description="Seconds to wait for the job's proofs.")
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


def add_upload_routes(app: FastAPI, operations: Operations) -> dict[str, Callable[[Request], Awaitable[Response]]]:
    """Gives them by their paths."""
    keys = operations.dispatcher.keys

    async def answer(job: JobRecord, largest_file: int, upload: _Upload, request: Request) -> Response:
        job.idempotency_key = request.headers.get("idempotency-key")
        if job.idempotency_key is not None and not 0 < len(job.idempotency_key) <= 255:
            raise HTTPException(422, "Idempotency-Key: expected 1 to 255 characters")
        job_id = await operations.receiver.accept(job, largest_file, None if upload.dry_run else request.stream())
        if job_id is None:
            return Response(status_code=204)
        location = {"Location": f"/v1/jobs/{job_id}"}
        if upload.wait is None:
            return JSONResponse({"id": job_id}, 202, location)
        job = await operations.job_after(job_id, upload.wait)
        view = view_of(job, operations.dispatcher.store).model_dump_json()
        return Response(view, 200 if job.ended else 202, location, "application/json")

    @app.post("/v1/jobs", tags=["jobs"], **_described(WitnessUpload))
    async def submit(request: Request) -> Response:
        """The body is the witness file, or an input.json. Once this has answered, the job survives a crash."""
        upload = _parsed(WitnessUpload, request)
        kind = JobKind(_declared_sizes(upload, request), upload.reduce_inputs)
        files = keys.find(upload.key)
        job = JobRecord(files.name, kind, upload.priority or "normal")
        return await answer(job, largest_witness(files), upload, request)

    @app.post("/v1/filecoin/jobs", tags=["jobs"], **_described(VanillaUpload))
    async def submit_filecoin(request: Request) -> Response:
        """The body is the vanilla proofs. The job's `proof_bytes` is what Filecoin's verifier takes."""
        upload = _parsed(VanillaUpload, request)
        sizes = _declared_sizes(upload, request)
        kind = VanillaProofs.checked(Statement(**upload.model_dump(exclude=set(_Upload.model_fields))), sizes)
        job = JobRecord(keys.find(kind.shape.key_name).name, kind, kind.priority(upload.priority))
        return await answer(job, MOST_VANILLA_BYTES, upload, request)

    return {"/v1/jobs": submit, "/v1/filecoin/jobs": submit_filecoin}


def _described(model: type[_Upload]) -> dict[str, Any]:
    schema = model.model_json_schema()
    parameters = [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": own}
        for name, own in schema["properties"].items()
    ]
    parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 255}})
    answers: dict[int, dict[str, Any]] = {code: {"description": text} for code, text in _ANSWERS.items()}
    answers[200]["model"] = JobView
    extra = {"parameters": parameters, "requestBody": {"required": True, "content": _FILE_BODY}}
    return {"status_code": 202, "response_model": Accepted, "responses": answers, "openapi_extra": extra}


def _parsed(model: type[Model], request: Request) -> Model:
    query = dict(request.query_params)
    if unknown := query.keys() - (known := model.model_fields):
        raise HTTPException(422, f"{min(unknown)[:100]}: unknown; the parameters are {', '.join(sorted(known))}")
    try:
        return model.model_validate(query)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _declared_sizes(upload: _Upload, request: Request) -> tuple[int, ...]:
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(415, "send the file as the body itself, not in a form")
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
