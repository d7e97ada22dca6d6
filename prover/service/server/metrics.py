"""The status in Prometheus's text format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from prover.service.server.admission import Admission
from prover.service.server.views import Status


def _family(name: str, text: str, labels: str, rows: Iterable[tuple[str | float, ...]]) -> Metric:
    """Each row holds its labels, then its value."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"groth16_{name}", text, labels=labels.split())
    for *values, value in rows:
        family.add_metric([str(label) for label in values], float(value))
    return family


@dataclass
class Metrics(Collector):
    status: Status
    admission: Admission
    proof_count: int

    def collect(self) -> Iterator[Metric]:
        queue, devices, admission = self.status.queue, self.status.devices, self.admission
        yield _family("jobs", "Jobs in the store.", "state", queue.counts.items())
        yield _family("queue_partitions", "Partitions that are waiting or running.", "", [(queue.partitions,)])
        yield _family("problems", "Faults that the status names.", "", [(len(self.status.problems),)])
        yield _family("proofs_total", "Partitions proved since the start.", "", [(self.proof_count,)])
        yield _family("received_bytes_total", "Bytes of accepted witnesses.", "", [(admission.received_bytes,)])
        yield _family("receiving_seconds_total", "Time spent receiving them.", "", [(admission.receiving_seconds,)])
        places = [(key.name, key.place, 1) for key in self.status.keys]
        yield _family("key_place", "Where each key is held.", "key place", places)
        busy = [(device.worker, device.busy) for device in devices]
        yield _family("gpu_busy_ratio", "The share of the last minute in which a kernel ran.", "worker", busy)
        rates = [(device.worker, *rate) for device in devices for rate in device.bytes_per_second.items()]
        yield _family("transfer_bytes_per_second", "Over the last minute, while they ran.", "worker kind", rates)
        memory = [(device.worker, *size) for device in devices for size in vars(device.memory).items()]
        yield _family("memory_bytes", "The budget, its use, and what the device has free.", "worker kind", memory)
        restarts = [(device.worker, device.restarts) for device in devices]
        yield _family("prover_restarts_total", "Prover processes replaced after a fault.", "worker", restarts)

    def text(self) -> bytes:
        return generate_latest(self)
