"""Several keys under one budget."""

import weakref

import pytest

from field.device import OutOfMemoryError
from field.device.base import PinningError
from field.device.cpu import CpuDevice
from field.device.kinds import size_of
from prover import InputError, Prover
from prover.files.source import Source
from prover.pipeline.keyring import KeyFiles, Keyring
from prover.protocol.key import KeyFileSource
from tests.pipeline.support import Workload, chaotic, eventually, prove


@pytest.fixture(scope="module", params=["bellman", "snarkjs"])
def workload(request, tmp_path_factory):
    return Workload.write(request.param, tmp_path_factory.mktemp(request.param))


def use(keyring, workload, name):
    sample = workload.samples[0]
    prover = keyring.use(KeyFiles(name, Source.at(sample.files.key), Source.at(sample.files.r1cs)))
    assert prove(prover, sample.files.witness) == sample.expected
    assert keyring.device_bytes <= keyring.device_limit
    return prover


def places(keyring):
    return {state.name: state.place for state in keyring.states()}


def room_for(count, workload, device):
    with workload.prover(device) as prover:
        reserve = prover._engine.budget.reserve
        return reserve + count * (prover.memory_plan.device_bytes - reserve)


def test_the_idlest_key_is_parked_and_returns_without_its_file(device, workload, monkeypatch):
    keyring = Keyring(chaotic(device), gpu_memory=room_for(2, workload, device))
    for name in "abac":
        use(keyring, workload, name)
    assert places(keyring) == {"a": "device", "b": "pinned", "c": "device"}
    monkeypatch.setattr(KeyFileSource, "__init__", None)
    use(keyring, workload, "b")
    assert places(keyring) == {"a": "pinned", "b": "device", "c": "device"}
    keyring.evict()
    assert eventually(lambda: (places(keyring), keyring.host.used, keyring.device_bytes) == ({}, 0, 0))


def test_keys_that_stream_take_turns(device, workload):
    keyring = Keyring(chaotic(device), gpu_memory=workload.least("gpu_memory", device))
    for name in "abab":
        assert use(keyring, workload, name).memory_plan.streamed_bytes
    assert places(keyring) == {"a": "pinned", "b": "device"}
    keyring.evict()


@pytest.mark.parametrize("spare_keys", [0, 0.5, 1.2, 2])
def test_a_small_host_budget_sends_keys_to_disk(device, workload, spare_keys):
    gpu_memory = workload.least("gpu_memory", device)
    with workload.prover(device) as prover:
        spare = int(spare_keys * sum(prover.memory_plan.sizes.values()))
    keyring = Keyring(device, workload.least("host_memory", device, gpu_memory=gpu_memory) + spare, gpu_memory)
    for name in "ababcdcded":
        keyring.pin_buffers(use(keyring, workload, name))
    assert "a" not in places(keyring)
    keyring.evict()
    assert eventually(lambda: keyring.host.used == 0)


class SharedDevice(CpuDevice):
    """Another process takes memory: it says that `free` bytes are free, and gives no more than `granted`."""

    free = granted = 2**40
    used = 0

    def memory(self):
        return max(0, self.free - self.used), 2**40

    def empty(self, kind, length):
        if self.used + (size := length * size_of(kind)) > self.granted:
            raise OutOfMemoryError("no room")
        self.used += size
        array = super().empty(kind, length)
        weakref.finalize(array.owner, lambda: setattr(self, "used", self.used - size))
        return array


@pytest.mark.parametrize("limit", ["free", "granted"], ids=["before the plan", "after the plan"])
def test_memory_taken_by_another_process_leads_to_a_new_plan(workload, limit):
    keyring = Keyring(shared := SharedDevice())
    roomy = use(keyring, workload, "a").memory_plan
    setattr(shared, limit, roomy.device_bytes // 2)
    prover = use(keyring, workload, "b")
    assert prover.device is shared
    assert prover.memory_plan.device_bytes < roomy.device_bytes * 0.6
    assert places(keyring) == {"a": "pinned", "b": "device"}
    setattr(shared, limit, 1000)
    with pytest.raises(OutOfMemoryError):
        use(keyring, workload, "c")
    setattr(shared, limit, 2**40)
    assert use(keyring, workload, "a").memory_plan == roomy
    keyring.evict()


def test_a_limit_on_pinning_is_not_taken_for_a_full_device(workload, monkeypatch):
    def refuse(kind, length):
        raise PinningError("no room to pin")

    keyring = Keyring(limited := CpuDevice())
    use(keyring, workload, "a")
    monkeypatch.setattr(limited, "pinned", refuse)
    with pytest.raises(PinningError, match="no room to pin"):
        use(keyring, workload, "b")
    assert places(keyring)["a"] == "device"
    keyring.evict()


def test_a_key_that_can_never_fit_is_refused(device, workload):
    with pytest.raises(InputError, match="raise --gpu-memory"):
        use(Keyring(device, gpu_memory=1000), workload, "a")


def test_a_prover_gives_futures_and_describes_itself(device, workload, tmp_path):
    (key := tmp_path / "<b>.key").write_bytes(workload.samples[0].files.key.read_bytes())
    with Prover(key, r1cs=workload.samples[0].files.r1cs, device=device) as prover:
        futures = [prover.submit(witness) for witness in (workload.samples[0].files.witness, tmp_path / "absent")]
        assert futures[0].result().public
        assert isinstance(futures[1].exception(), InputError)
        page = prover._repr_html_()
    assert "&lt;b&gt;.key" in page and device.name in page and prover.memory_plan._repr_html_() in page
