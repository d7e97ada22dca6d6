"""Every CUDA kernel assembles, with or without a GPU."""

import importlib
import importlib.util
import pkgutil

import pytest

from field.device.compiling.cuda_compiler import cubin_of
from field.device.kernel import FAMILIES, KERNELS
from field.fields import FIELDS, fields_of
from field.parameters import BLS12_381, BN254
from field.vectors import combine

PACKAGES = "field", "ntt", "msm", "prover"

_ABSENT = "numba-cuda is not installed: add the cuda12 or cuda13 extra"
pytestmark = [pytest.mark.extended, pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason=_ABSENT)]


def project_kernels(curve):
    for package in PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
            try:
                if not module.name.endswith("__main__"):
                    importlib.import_module(module.name)
            except ModuleNotFoundError as error:  # an extra that is not installed
                if error.name.partition(".")[0] in PACKAGES:
                    raise
    kernels = [each for each in KERNELS if each.field is None]
    kernels += [family[getattr(fields_of(curve), role)] for family in FAMILIES for role in family.meant_for]
    return [each for each in kernels if each.threads > 1 and each.module.partition(".")[0] in PACKAGES]


CUDA_KERNELS = project_kernels(BLS12_381)
# Limits on threads and shared memory differ between architectures, and these kernels come nearest to them.
TILED = [kernel for kernel in CUDA_KERNELS if kernel.module in ("ntt.kernels", "msm.sort")]


def assert_assembles(kernel, capability):
    cubin = cubin_of(kernel, capability)
    assert cubin.startswith(b"\x7fELF")
    assert f".text.{kernel.name}\0".encode() in cubin


def test_kernels_are_found_and_named_apart():
    assert {kernel.module.partition(".")[0] for kernel in CUDA_KERNELS} == set(PACKAGES)
    assert len({kernel.module for kernel in TILED}) == 2
    assert len({kernel.name for kernel in CUDA_KERNELS}) == len(CUDA_KERNELS)


@pytest.mark.parametrize("kernel", CUDA_KERNELS, ids=lambda kernel: kernel.name)
def test_sm_90(kernel):
    assert_assembles(kernel, (9, 0))


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [each for each in project_kernels(BN254) if each.field], ids=lambda each: each.name)
def test_sm_90_on_bn254(kernel):
    assert_assembles(kernel, (9, 0))


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 0)], ids="sm_{0[0]}{0[1]}".format)
@pytest.mark.parametrize("kernel", [*(combine[field] for field in FIELDS), *TILED], ids=lambda kernel: kernel.name)
def test_other_architectures(kernel, capability):
    assert_assembles(kernel, capability)
