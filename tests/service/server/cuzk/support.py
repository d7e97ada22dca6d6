"""Requests as Curio builds them."""

import base64
import functools
import json

from prover import filecoin
from prover.filecoin import Shape

POREP, SNAP, WINDOW, WINNING = (Shape(kind, 2048) for kind in ("porep", "snap", "window", "winning"))
SHAPES = POREP, SNAP, WINDOW, WINNING
COMPLETED, FAILED, CANCELLED, TIMEOUT = 1, 2, 3, 4

fabricated = functools.cache(filecoin.fabricate)


def request_of(statement, vanilla, request_id=""):
    request = {
        "request_id": request_id,
        "proof_kind": ("porep", "snap", "window", "winning").index(statement.kind) + 1,
        "sector_size": statement.sector_size,
        "registered_proof": statement.registered_proof,
        "sector_number": statement.sector,
        "miner_id": statement.miner,
        "partition_index": statement.partition,
        **{name: getattr(statement, name) for name in ("randomness", "comm_r_old", "comm_r_new", "comm_d_new")},
    }
    if statement.kind != "porep":
        return request | {"vanilla_proofs": vanilla}
    c1 = base64.b64encode(*vanilla).decode()
    wrapped = {"SectorNum": statement.sector, "Phase1Out": c1, "SectorSize": statement.sector_size}
    return request | {"vanilla_proof": json.dumps(wrapped).encode()}


def request_for(shape, seed=0, request_id=""):
    return request_of(*fabricated(shape, seed), request_id)


def is_proved(result, keys, shape, seed=0):
    assert result.status == COMPLETED, result.error_message
    return filecoin.verify(fabricated(shape, seed)[0], result.proof, keys)
