"""`groth16 serve`."""

import logging
import math
import os
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from prover.cli import circom, options
from prover.errors import InputError
from prover.extras import require_extra


def serve(
    keys: Annotated[str, Option(metavar="DIR", help="Holds NAME.zkey or NAME.params, and NAME.r1cs, .wasm or .graph.")],
    state: Annotated[str, Option(metavar="DIR", help="Where jobs, waiting witnesses and proofs are kept.")],
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. All but loopback need a token and TLS.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any that is free.")] = 8016,
    token_file: Annotated[
        str | None, Option(metavar="FILE", help="Holds the token that clients must send. By default, $GROTH16_TOKEN.")
    ] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="The certificate's private key.")] = None,
    expose_token_and_witnesses: options.ExposeHttp = False,
    grpc: Annotated[
        str | None, Option(metavar="ADDRESS", help="Also answer Curio, as cuzk does, at unix:PATH or HOST:PORT.")
    ] = None,
    grpc_group: Annotated[
        str | None, Option(metavar="GROUP", help="Let this group use the socket file, which is otherwise private.")
    ] = None,
    grpc_expose_unauthenticated: Annotated[
        bool,
        Option(
            "--grpc-expose-unauthenticated",
            help="Allow --grpc over TCP, where anyone who reaches it can send and cancel jobs, and evict keys.",
        ),
    ] = False,
    device: options.Devices = "auto",
    cluster: options.Cluster = None,
    cluster_expose_unauthenticated: options.ExposeCluster = False,
    host_memory: options.HostMemory = None,
    gpu_memory: options.GpuMemory = None,
    time_limit: circom.TimeLimit = None,
    memory_limit: circom.MemoryLimit = None,
    idle_release: Annotated[
        float | None, Option(metavar="SECONDS", min=0, help="Free a device that has had no work for this long.")
    ] = None,
    max_queue: Annotated[int, Option(metavar="N", min=1, help="The most partitions that may wait or run.")] = 10_000,
    keep_finished: Annotated[
        float | None, Option(metavar="SECONDS", min=1, help="Forget a job this long after its end. By default, never.")
    ] = None,
) -> None:
    """Keep keys loaded, and prove the jobs that come over HTTP, or from Curio over gRPC."""
    if tls_key is not None and tls_cert is None:
        raise BadParameter("it needs --tls-cert", param_hint="'--tls-key'")
    if grpc is None and (grpc_group is not None or grpc_expose_unauthenticated):
        flag = "--grpc-expose-unauthenticated" if grpc_group is None else "--grpc-group"
        raise BadParameter("it needs --grpc", param_hint=f"'{flag}'")
    for flag, seconds in (("--idle-release", idle_release), ("--keep-finished", keep_finished)):
        if seconds is not None and math.isnan(seconds):
            raise BadParameter("expected a number of seconds", param_hint=f"'{flag}'")
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise BadParameter("expected a number of seconds above 0", param_hint="'--time-limit'")
    token = _read_token(token_file)
    require_extra("serve")

    from prover.memory.budget import parse_size
    from prover.service.exposure import require_private_cluster
    from prover.service.provers import Settings
    from prover.service.server import daemon
    from prover.service.server.cuzk.address import free_address

    require_private_cluster(cluster, cluster_expose_unauthenticated)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("groth16").setLevel(logging.INFO)
    tls = None if tls_cert is None else (tls_cert, tls_key)
    size = None if memory_limit is None else parse_size(memory_limit)
    settings = Settings(
        device, host_memory, gpu_memory, idle_release=idle_release, time_limit=time_limit, memory_limit=size
    )
    address = None if grpc is None else free_address(grpc, grpc_group, grpc_expose_unauthenticated)
    listening = host, port, token, tls, address, expose_token_and_witnesses
    daemon.serve(daemon.DaemonOptions(keys, state, settings, cluster, *listening, max_queue, keep_finished))


def _read_token(path: str | None) -> str | None:
    """Never an argument, which other users could read."""
    from prover.files.source import file_error

    if path is None and "GROTH16_TOKEN" not in os.environ:
        return None
    try:
        token = (os.environ["GROTH16_TOKEN"] if path is None else Path(path).read_text("latin-1")).strip()
    except OSError as error:
        raise file_error(str(path), f"cannot be read ({error.strerror})", "check the path") from None
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"{path or 'GROTH16_TOKEN'} does not hold a token: make one with `openssl rand -hex 32`")
    return token
