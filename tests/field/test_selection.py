"""Finding a GPU, or saying why there is none, over a stand-in for the driver's library."""

import ctypes
import dataclasses
import functools
import importlib.metadata
import importlib.util
import multiprocessing
import re
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import prover.service
from field.device import DeviceError, UnusableGpuWarning, cuda, driver, get_device, host, selection
from field.device.base import PinningError
from field.device.card import CARDS
from field.device.compiling import cuda_compiler
from field.fields import Fr
from prover.memory.budget import Budget

GIB = 2**30

needs_compiler = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed: add the cuda12 or cuda13 extra"
)


class Library:
    """One GPU of compute capability 9.0. Calls succeed and write `outputs`, unless `statuses` names them."""

    def __init__(self):
        self.statuses, self.calls, self.host_memory = {}, [], ctypes.create_string_buffer(4096)
        self.attributes = {16: 132, 18: 0, 75: 9, 76: 0, 13: 1980000, 36: 2619000, 37: 5120, 50: 9, 33: 0, 34: 0}
        self.outputs = {
            "cuDeviceGetCount": 1,
            "cuDriverGetVersion": 13000,
            "cuMemGetInfo_v2": 80 * GIB,
            "cuDeviceTotalMem_v2": 80 * GIB,
            "cuMemHostAlloc": ctypes.addressof(self.host_memory),
        }

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append(name)
            if name == "cuDeviceGetAttribute":
                arguments[0]._obj.value = self.attributes[arguments[1]]
            elif name in self.outputs:
                arguments[0]._obj.value = self.outputs[name]
            return self.statuses.get(name, 0)

        return call


@pytest.fixture
def library(monkeypatch, tmp_path):
    library, started = Library(), functools.cache(driver.Driver)
    loaders = {"PyDLL": lambda _: library, "CDLL": lambda _: library, "byref": ctypes.byref}
    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(**loaders))
    for module in selection, cuda:
        monkeypatch.setattr(module, "driver", started)
    monkeypatch.setattr(selection, "_gpu", selection._gpu.__wrapped__)
    monkeypatch.setattr(selection, "_has_nvidia_card", lambda: False)
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path))
    return library


@pytest.fixture
def gpu(library):
    return cuda.CudaDevice(0)


def test_a_gpu_reads_its_own_card(library, monkeypatch, tmp_path):
    monkeypatch.setattr("field.device.card._PCI_DEVICES", tmp_path)
    assert cuda.CudaDevice(0).card.bus_gb_per_second == 31.5
    (link := tmp_path / "0009:00:00.0").mkdir()
    (link / "max_link_speed").write_text("32.0 GT/s PCIe\n")
    (link / "max_link_width").write_text("16\n")
    figures = dataclasses.astuple(cuda.CudaDevice(0).card)[1:]
    assert figures == pytest.approx(dataclasses.astuple(CARDS["h100"])[1:], rel=0.001)


def reason_for_the_cpu():
    with pytest.warns(UnusableGpuWarning) as caught:
        assert not get_device().is_gpu
    return str(caught[0].message)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("status", [34, 100])
def test_a_driver_with_no_gpu_draws_no_warning(library, status):
    library.statuses["cuInit"] = status
    assert not get_device().is_gpu


@pytest.mark.parametrize(("status", "words"), [(803, "(803)"), (3, "fork")])
def test_a_driver_that_fails_is_reported_though_the_bus_shows_no_card(library, status, words):
    library.statuses["cuInit"] = status
    assert words in reason_for_the_cpu()


def test_a_python_without_numba_cuda_is_not_told_to_install_it(library, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda _: None)
    monkeypatch.setattr(selection, "sys", SimpleNamespace(version_info=(3, 15, 0)))
    assert "use Python 3.11 to 3.14" in reason_for_the_cpu()


@needs_compiler
def test_a_compiler_newer_than_the_driver_must_be_uninstalled(library, monkeypatch):
    library.outputs["cuDriverGetVersion"] = 12080
    monkeypatch.setattr(cuda_compiler.numba_cuda().cudadrv.runtime, "get_version", lambda: (13, 0))
    assert re.search(r"pip uninstall -y .*nvidia-nvvm.* pip install '.\[cuda12\]'", reason_for_the_cpu())


@needs_compiler
def test_an_assembler_that_lacks_the_gpu_is_found_out_at_once(library):
    library.attributes[76] = 9
    assert re.fullmatch(
        r"using the CPU, because the CUDA assembler fails for sm_99 .*: run pip .*", reason_for_the_cpu()
    )


@needs_compiler
def test_the_compiler_is_tried_only_once(library, monkeypatch):
    assert get_device().is_gpu
    monkeypatch.setattr(selection, "numba_cuda", lambda: pytest.fail("the compiler was loaded"))
    assert get_device().is_gpu


@needs_compiler
def test_an_assembler_older_than_the_compiler_will_do():
    ptx = cuda_compiler.function_ptx(lambda: None, (), (9, 0))
    newer = re.sub(r"\.version (\d+)\.\d+", r".version \1.9", ptx)
    with pytest.raises(Exception, match=r"Unsupported \.version"):
        cuda_compiler._link(newer, "sm_90", report=False)
    assert cuda_compiler.assemble(newer, (9, 0))[0].startswith(b"\x7fELF")


@pytest.mark.parametrize("assembler", ["nvidia-nvjitlink", "nvidia-nvjitlink-cu12"])
def test_cached_kernels_do_not_outlive_their_assembler(monkeypatch, assembler):
    def versions_with(installed):
        monkeypatch.setattr(importlib.metadata, "version", lambda name: installed if name == assembler else "1")
        return cuda_compiler.compiler_versions.__wrapped__()

    assert versions_with("12.8.93") != versions_with("12.9.86")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused_before_it_enters_the_driver(library, gpu):
    def child():
        library.calls.clear()
        with pytest.raises(DeviceError, match=r"fork.*spawn"):
            gpu.memory()
        gpu.discard("cuMemFree_v2", 1)
        assert not library.calls

    gpu.memory()
    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(60)
    assert process.exitcode == 0 and gpu.memory()[0] == 80 * GIB


def test_small_pinned_arrays_need_no_numba_cuda_and_live_as_long_as_their_views(library, gpu, monkeypatch):
    monkeypatch.setattr(cuda, "numba_cuda", lambda: pytest.fail("numba.cuda was imported"))
    view = gpu.pinned(Fr, 3)[1:]
    view[:] = 7
    assert np.frombuffer(library.host_memory, np.uint64)[3:13].tolist() == [0, *[7] * 8, 0]
    assert "cuMemFreeHost" not in library.calls
    del view
    gpu.release_dropped()
    assert library.calls.count("cuMemFreeHost") == 1


def test_a_limit_on_pinning_has_its_remedy(library, gpu):
    library.statuses["cuMemHostAlloc"] = 2
    with pytest.raises(PinningError, match="--transfer staged"):
        gpu.pinned(Fr, 3)


@pytest.mark.parametrize(("host", "device"), [(None, None), ("60GiB", None), (None, "85GiB")])
def test_an_integrated_gpus_memory_is_budgeted_once(library, monkeypatch, host, device):
    library.attributes[18], library.outputs["cuMemGetInfo_v2"] = 1, GIB
    for module in "field.device.cuda", "prover.memory.budget":
        monkeypatch.setattr(f"{module}.host_memory", lambda: (100 * GIB, 128 * GIB))
    budget = Budget(cuda.CudaDevice(0), host, device)
    assert budget.host.limit + budget.gpu.limit == 90 * GIB and min(budget.host.limit, budget.gpu.limit) >= 5 * GIB


def test_windows_is_refused_by_name(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    for package, name in (prover, "Prover"), (prover.service, "Client"):
        with pytest.raises(ImportError, match="WSL 2"):
            package.__getattr__(name)


@pytest.mark.parametrize(
    ("name", "status", "calls"),
    [("auto", 0, 3), ("cuda:1", 0, 3), ("cuda", 803, 1), ("cpu", 0, 0), ("all", 0, 0)],
)
def test_an_early_start_goes_as_far_as_the_driver_does(library, monkeypatch, name, status, calls):
    library.statuses["cuInit"] = status
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    before = set(threading.enumerate())
    host.start_gpu_early(name)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert library.calls == ["cuInit", "cuDeviceGet", "cuDevicePrimaryCtxRetain"][:calls]
