"""From `--device` and `--cluster` to what proves."""

import dataclasses
from typing import TYPE_CHECKING

from prover.errors import InputError
from prover.extras import require_extra
from prover.memory.budget import parse_size
from prover.service.process.supervisor import Supervisor, log
from prover.service.provers import Provers, Settings

if TYPE_CHECKING:
    from prover.service.cluster.provers import Cluster


def open_cluster(address: str | None, settings: Settings) -> "Cluster":
    """The one at `address`, or else a new one over this machine's GPUs."""
    for size in filter(None, (settings.host_memory, settings.gpu_memory)):
        parse_size(size)
    if address is not None and settings.device == "all":
        raise InputError("--device all starts a cluster of its own; with --cluster, choose auto, cpu or cuda")
    require_extra("cluster")
    from prover.service.cluster import provers as cluster

    if address is not None:
        return cluster.Cluster(address, settings)
    return cluster.Cluster.local(cluster.visible_gpus(), dataclasses.replace(settings, device="cuda"))


def open_provers(address: str | None, settings: Settings) -> Provers:
    if address is not None or settings.device == "all":
        return open_cluster(address, settings)
    supervisor = Supervisor(settings)
    try:
        log.info("proving on %s", supervisor.open())
    except BaseException:
        supervisor.close()
        raise
    return supervisor
