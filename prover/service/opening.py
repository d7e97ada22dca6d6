"""From `--device` and `--cluster` to what proves."""

from prover.extras import require_extra
from prover.service.process.supervisor import Supervisor, log
from prover.service.provers import Provers, Settings


def open_provers(address: str | None, settings: Settings) -> Provers:
    if address is not None or settings.device == "all":
        require_extra("cluster")
        from prover.service.cluster.provers import open_cluster

        return open_cluster(address, settings)
    supervisor = Supervisor(settings)
    try:
        log.info("proving on %s", supervisor.open())
    except BaseException:
        supervisor.close()
        raise
    return supervisor
