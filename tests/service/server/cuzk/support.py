"""Requests as Curio builds them."""

import functools

from prover import filecoin
from prover.bench.curio import request_of
from prover.filecoin import Shape

POREP, SNAP, WINDOW, WINNING = (Shape(kind, 2048) for kind in ("porep", "snap", "window", "winning"))
SHAPES = POREP, SNAP, WINDOW, WINNING
COMPLETED, FAILED, CANCELLED, TIMEOUT = 1, 2, 3, 4

fabricated = functools.cache(filecoin.fabricate)


def request_for(shape, seed=0, request_id=""):
    return request_of(*fabricated(shape, seed), request_id)


def is_proved(result, keys, shape, seed=0):
    assert result.status == COMPLETED, result.error_message
    return filecoin.verify(fabricated(shape, seed)[0], result.proof, keys)
