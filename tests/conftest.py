import gc
import sys

import pytest

from field.device import get_device
from field.device.compiling import cpu_compiler, precompile
from field.device.host import core_count

RECURSION_LIMIT = sys.getrecursionlimit()
FIRST = (
    *("msm/test_msm", "protocol/test_public_pairing", "field/", "ntt/"),  # each compiles kernels of its own
    *("protocol/test_derived", "service/", "pipeline/", "filecoin/", "protocol/ceremony/", "circom/"),
)
"""The longest tests start first, so that all processes end together."""
EXTENDED = "service/", "formats/test_mutations", "filecoin/test_mutations", "circom/test_evm"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """At most times one of them is waiting: for a daemon, a time limit, or a kernel that another compiles."""
    return core_count() + 1


def pytest_configure(config):
    gc.set_threshold(50_000)  # Numba and the circuits make many objects, and few of them are garbage
    if hasattr(config, "workerinput"):  # no core is free for a helper
        precompile._MOST_CPU_HELPERS = 0


def pytest_runtest_setup():
    """Importing py_ecc raises the limit so far that Python 3.11 overflows its stack on deeply nested JSON."""
    sys.setrecursionlimit(RECURSION_LIMIT)


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where kernels run: cpu, cuda or cuda:N")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip, unless it needs a GPU")
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    for item in items:  # one process takes all the tests that share a daemon, a cluster or a file's fixtures
        shared = [name for name in ("lab", "daemon") if name in item.fixturenames]
        item.add_marker(pytest.mark.xdist_group(shared[0] if shared else item.module.__name__))
        if item.nodeid.removeprefix("tests/").startswith(EXTENDED):
            item.add_marker(pytest.mark.extended)
    items.sort(key=lambda item: [not item.nodeid.startswith(f"tests/{start}") for start in FIRST])
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and "needs a GPU" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Each collection would otherwise walk all that Numba has made for the earlier files."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def device(request):
    return get_device(request.config.getoption("--device"))


@pytest.fixture
def stream(device):
    return device.stream()


@pytest.fixture(params=["lanes in order", "lanes reversed"])
def either_lane_order(request):
    cpu_compiler.reverse_lanes.value = request.param == "lanes reversed"
    yield
    cpu_compiler.reverse_lanes.value = 0
