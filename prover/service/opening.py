"""From `--device` and `--cluster` to what proves."""

from prover.extras import require_extra
from prover.service.process.device import DeviceProvers
from prover.service.process.supervisor import log
from prover.service.provers import Provers, Settings


def open_provers(address: str | None, settings: Settings) -> Provers:
    if address is not None or settings.device == "all":
        require_extra("cluster")
        from prover.service.cluster.provers import open_cluster

        return open_cluster(address, settings)
    provers = DeviceProvers(settings)
    try:
        log.info("proving on %s", provers.open())
    except BaseException:
        provers.close()
        raise
    return provers
