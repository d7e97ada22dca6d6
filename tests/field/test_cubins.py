"""Every CUDA kernel assembles, with or without a GPU."""

import importlib
import importlib.util
import pkgutil

import pytest

from field.device.cuda_compiler import cubin_of
from field.device.kernel import KERNELS
from field.fields import FIELDS
from field.vectors import combine

PACKAGES = "field", "ntt", "msm", "prover"

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed: add the cuda12 or cuda13 extra"
)


def project_kernels():
    for package in PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            try:
                if not module.name.endswith("__main__"):
                    importlib.import_module(module.name)
            except ModuleNotFoundError as error:  # an extra that is not installed
                if error.name.partition(".")[0] in PACKAGES:
                    raise
    return [each for each in KERNELS if each.threads > 1 and each.function.__module__.partition(".")[0] in PACKAGES]


CUDA_KERNELS = project_kernels()
# Limits on threads and shared memory differ between architectures, and these kernels come nearest to them.
TILED = [kernel for kernel in CUDA_KERNELS if kernel.function.__module__ in ("ntt.kernels", "msm.sort")]


def assert_assembles(kernel, capability):
    cubin = cubin_of(kernel, capability)
    assert cubin.startswith(b"\x7fELF")
    assert f".text.{kernel.name}\0".encode() in cubin


def test_kernels_are_found_and_named_apart():
    assert {kernel.function.__module__.partition(".")[0] for kernel in CUDA_KERNELS} == set(PACKAGES)
    assert len({kernel.function.__module__ for kernel in TILED}) == 2
    assert len({kernel.name for kernel in CUDA_KERNELS}) == len(CUDA_KERNELS)


@pytest.mark.parametrize("kernel", CUDA_KERNELS, ids=lambda kernel: kernel.name)
def test_sm_90(kernel):
    assert_assembles(kernel, (9, 0))


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 0)], ids="sm_{0[0]}{0[1]}".format)
@pytest.mark.parametrize("kernel", [*(combine[field] for field in FIELDS), *TILED], ids=lambda kernel: kernel.name)
def test_other_architectures(kernel, capability):
    assert_assembles(kernel, capability)
