"""Helper processes fill the cache on a first run. They cost nothing later, and never outlive the call."""

import importlib.util
import subprocess
import sys

import psutil
import pytest

from field import G1
from field.device.compiling import cache, precompile
from msm.digits import list_ones
from msm.pippenger import kernels_of
from msm.sort import scan_tile_sums, sum_counts
from prover.r1cs.digests import _encode_side
from tests.pipeline.support import eventually


@pytest.fixture
def helpers(tmp_path, monkeypatch):
    started, popen = [], subprocess.Popen
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(precompile, "core_count", lambda: 2)
    monkeypatch.setattr(precompile, "_MOST_CPU_HELPERS", 1)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *words, **options: started.append(popen(*words, **options)) or started[-1]
    )
    return started


def load(monkeypatch, compile_entry):
    """The caller's own loading is replaced, since this process may have the kernels already."""
    monkeypatch.setattr(precompile, "load_kernel", lambda kernel: cache.cached("own", kernel.name, compile_entry))
    precompile.load_kernels([list_ones, sum_counts])


def test_a_helper_compiles_from_the_other_end_on_the_first_run_only(helpers, tmp_path, monkeypatch):
    def wait_for_helper():
        assert eventually(lambda: any(path.stat().st_size for path in tmp_path.glob("sum_counts-cpu-*.bin")))
        return b"code"

    for _ in range(2):
        load(monkeypatch, wait_for_helper)
        assert [helper.returncode is not None for helper in helpers] == [True]


def test_ctrl_c_stops_the_helper(helpers, monkeypatch):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(monkeypatch, interrupted)
    assert [helper.returncode < 0 for helper in helpers] == [True]


def test_a_helper_that_cannot_start_costs_only_time(helpers, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "absent"))
    load(monkeypatch, lambda: b"code")
    assert (helpers, len(list(tmp_path.glob("own-*.bin")))) == ([], 2)


needs_compiler = pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="numba-cuda is not installed")


@needs_compiler
def test_helpers_for_a_gpu_compile_its_host_kernels_too(helpers, tmp_path, monkeypatch):
    monkeypatch.setattr(precompile, "_LEAST_FOR_CUDA_HELPERS", 2)
    for _ in range(2):
        with precompile.filling_cubin_cache([sum_counts, scan_tile_sums, _encode_side], (9, 0)):
            pass
        assert [helper.returncode for helper in helpers] == [0]
    assert len(list(tmp_path.glob("*-sm_90-*"))) == 2 and list(tmp_path.glob("_encode_side*-cpu-*"))


@needs_compiler
def test_ctrl_c_stops_the_forks_of_a_helper(helpers, tmp_path):
    with pytest.raises(KeyboardInterrupt), precompile.filling_cubin_cache(kernels_of(G1), (9, 0)):
        assert eventually(lambda: len(psutil.Process(helpers[0].pid).children()) == 2)
        forks = psutil.Process(helpers[0].pid).children()
        raise KeyboardInterrupt
    assert eventually(lambda: not any(fork.is_running() and fork.status() != "zombie" for fork in forks))
    assert len(list(tmp_path.glob("*-sm_90-*"))) < 3
