"""Curio's load on a daemon: several sectors at once over gRPC, and WinningPoSts in their midst.

The keys follow from a seed, so the daemon is started by running this module rather than `groth16 serve`.
"""

import base64
import contextlib
import functools
import json
import logging
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import grpc

from field.device import Device, DeviceError, get_device
from prover import filecoin
from prover.bench.filecoin import development_key
from prover.bench.measurement import BenchOptions, Measurement, timed
from prover.bench.processes import Process
from prover.filecoin import Shape, Statement
from prover.filecoin.circuits import circuit_for
from prover.filecoin.keys import key_path
from prover.filecoin.parameters import SIZE_NAMES, Kind, sector_size_named
from prover.formats.bellman.params import verifying_key_to_bytes
from prover.pipeline.keyring import KeyFiles, OpenedKey
from prover.service.filecoin import KEY_SHAPES
from prover.service.provers import Settings
from prover.service.server.cuzk.address import free_address
from prover.service.server.cuzk.calls import KINDS
from prover.service.server.cuzk.schema import caller
from prover.service.server.daemon import DaemonOptions, serve

_SECTORS = 3
_START_SECONDS = 300
_CALL_SECONDS = 24 * 3600
_WINNING_PAUSE_SECONDS = 5.0

Given = tuple[Statement, list[bytes]]


def request_of(statement: Statement, vanilla: list[bytes], request_id: str = "") -> dict[str, Any]:
    """The fields of a SubmitProofRequest, as Curio fills them."""
    request = {
        "request_id": request_id,
        "proof_kind": next(number for number, kind in KINDS.items() if kind == statement.kind),
        "sector_size": statement.sector_size,
        "registered_proof": statement.registered_proof,
        "sector_number": statement.sector,
        "miner_id": statement.miner,
        "partition_index": statement.partition,
        **{name: getattr(statement, name) for name in ("randomness", "comm_r_old", "comm_r_new", "comm_d_new")},
    }
    if statement.kind != "porep":
        return request | {"vanilla_proofs": vanilla}
    c1 = base64.b64encode(vanilla[0]).decode()
    wrapped = {"SectorNum": statement.sector, "Phase1Out": c1, "SectorSize": statement.sector_size}
    return request | {"vanilla_proof": json.dumps(wrapped).encode()}


def _open_seeded_key(device: str, files: KeyFiles) -> OpenedKey:
    """In the prover's process. It leaves the .vk beside the empty .params."""
    shape = KEY_SHAPES[files.name]
    key = development_key(shape, get_device(device))
    files.key.path.with_suffix(".vk").write_bytes(verifying_key_to_bytes(key.shape.header))
    return OpenedKey(key, circuit_for(shape.kind, shape.sector_size))


def _start_daemon(folder: Path, device: Device, options: BenchOptions) -> Process:
    open_key = functools.partial(_open_seeded_key, device.name)
    budgets = options.host_memory, options.gpu_memory
    settings = Settings(device.name, *budgets, options.transfer, options.overlap, open_key=open_key)
    chosen = DaemonOptions(str(folder), str(folder / "state"), settings, grpc=free_address(f"unix:{folder}/grpc"))
    (folder / "options").write_bytes(pickle.dumps(chosen))
    return Process(folder / "daemon.log", __name__, folder / "options")


def _contest(
    prove: grpc.UnaryUnaryMultiCallable, sectors: list[Given], winning: Given
) -> tuple[float, list[Any], list[tuple[float, Any]]]:
    """The seconds until the last sector is back, the sectors' results, and each WinningPoSt's seconds and result."""
    requests = [{"submit": request_of(*given)} for given in sectors]
    ends: list[float] = []
    winnings: list[tuple[float, Any]] = []
    began = time.perf_counter()
    calls = [prove.future(request, _CALL_SECONDS) for request in requests]
    for call in calls:
        call.add_done_callback(lambda _: ends.append(time.perf_counter()))
    while not winnings or len(ends) < len(calls):
        with contextlib.suppress(StopIteration, grpc.FutureTimeoutError):
            next(call for call in calls if not call.done()).result(_WINNING_PAUSE_SECONDS)
        winnings.append(timed(lambda: prove({"submit": request_of(*winning)}, _CALL_SECONDS).result))
    return max(ends) - began, [call.result().result for call in calls], winnings


def bench_curio(name: str, device: Device, options: BenchOptions, kind: Kind = "porep") -> Measurement:
    """Its time is a sector's share of the whole, to compare with that of `filecoin-porep`."""
    shape, winning_shape = (Shape(each, sector_size_named(options.sector_size)) for each in (kind, "winning"))
    with contextlib.ExitStack() as stack:
        keys = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="groth16-", ignore_cleanup_errors=True)))
        for each in (shape, winning_shape):
            key_path(each, keys).touch()
        server = stack.enter_context(contextlib.closing(_start_daemon(keys, device, options)))
        address = server.expect(r"gRPC at (.+)\n", _START_SECONDS)
        channel = stack.enter_context(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        load = caller(channel, "PreloadSRS").future
        loads = [load({"circuit_id": each.key_name}, _CALL_SECONDS) for each in (winning_shape, shape)]
        sectors = [filecoin.fabricate(shape, seed, device=device) for seed in range(_SECTORS)]
        winning = filecoin.fabricate(winning_shape, device=device)
        structure = circuit_for(shape.kind, shape.sector_size).structure
        try:
            loading = max(each.result().load_time_ms for each in loads) / 1000
            caller(channel, "Prove")({"submit": request_of(*sectors[0])}, _CALL_SECONDS)  # which compiles the kernels
            seconds, results, winnings = _contest(caller(channel, "Prove"), sectors, winning)
        except grpc.RpcError as error:
            raise DeviceError(f"the daemon refused a call: {error.details()}") from None
        judged = [*zip(sectors, results, strict=True), *((winning, result) for _, result in winnings)]
        if reason := next((result.error_message for _, result in judged if result.error_message), None):
            raise DeviceError(f"the daemon failed a job: {reason}")
        verified = all(filecoin.verify(statement, result.proof, keys) for (statement, _), result in judged)
    details: dict[str, Any] = {
        "sector_size": SIZE_NAMES[shape.sector_size],
        "sectors": _SECTORS,
        "winning_posts": len(winnings),
        "slowest_winning_seconds": max(latency for latency, _ in winnings),
        "read_seconds": max(result.synthesis_ms for result in results) / 1000,
        "setup_seconds": loading,
    }
    log_size = (structure.constraint_count + structure.public_count).bit_length()
    return Measurement(name, log_size, [seconds / _SECTORS], verified, device, details)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    serve(pickle.loads(Path(sys.argv[1]).read_bytes()))
