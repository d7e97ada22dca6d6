"""The status in Prometheus's text format."""

from collections.abc import Iterable
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from prover.service.server.receiver import Receiver
from prover.service.server.views import Status


def metrics_text(status: Status, receiver: Receiver, proof_count: int) -> bytes:
    def add(name: str, text: str, labels: str, rows: Iterable[tuple[str | float, ...]]) -> None:
        """Each row holds its labels, then its value."""
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        families.append(kind(f"groth16_{name}", text, labels=labels.split()))
        for *values, value in rows:
            families[-1].add_metric([str(label) for label in values], float(value))

    families: list[CounterMetricFamily | GaugeMetricFamily] = []
    queue = status.queue
    devices = status.devices
    add("jobs", "Jobs in the store.", "state", queue.counts.items())
    add("queue_partitions", "Partitions that are waiting or running.", "", [(queue.partitions,)])
    add("problems", "Faults that the status names.", "", [(len(status.problems),)])
    add("proofs_total", "Partitions proved since the start.", "", [(proof_count,)])
    add("received_bytes_total", "Bytes of accepted witnesses.", "", [(receiver.received_bytes,)])
    add("receiving_seconds_total", "Time spent receiving them.", "", [(receiver.receiving_seconds,)])
    places = [(key.name, key.place, 1) for key in status.keys]
    add("key_place", "Where each key is held.", "key place", places)
    busy = [(device.worker, device.busy) for device in devices]
    add("gpu_busy_ratio", "The share of the last minute in which a kernel ran.", "worker", busy)
    rates = [(device.worker, *rate) for device in devices for rate in device.bytes_per_second.items()]
    add("transfer_bytes_per_second", "Over the last minute, while they ran.", "worker kind", rates)
    memory = [(device.worker, *size) for device in devices for size in vars(device.memory).items()]
    add("memory_bytes", "The budget, its use, and what the device has free.", "worker kind", memory)
    restarts = [(device.worker, device.restarts) for device in devices]
    add("prover_restarts_total", "Prover processes replaced after a fault.", "worker", restarts)
    return generate_latest(SimpleNamespace(collect=lambda: families))
