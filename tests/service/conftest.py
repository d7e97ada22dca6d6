import contextlib

import pytest

from prover import Prover
from prover.filecoin import Shape
from tests.pipeline.support import PATIENCE, eventually
from tests.service import stand_ins
from tests.service.support import MIMC, Daemon, fill_key_folder


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    with Prover(MIMC.key, r1cs=MIMC.r1cs, device="cpu") as prover:  # compiles once, rather than in each process
        prover.prove(MIMC.witness)
    stand_ins.write_key(Shape("window", 2048), folder := tmp_path_factory.mktemp("keys"))
    return fill_key_folder(folder)


@pytest.fixture(scope="session")
def daemon(keys, tmp_path_factory):
    """Shared, so a test leaves no job unfinished."""
    with contextlib.closing(Daemon(keys, tmp_path_factory.mktemp("daemon"), "--max-queue", 40)) as daemon:
        yield daemon


@pytest.fixture
def start_daemon(keys, tmp_path):
    """Those of one test have the same state."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            contextlib.closing(Daemon(keys, tmp_path, *flags, **options))
        )


@pytest.fixture(scope="package")
def lab(keys, tmp_path_factory):
    from tests.service.cluster.support import Lab  # only these tests need Dask

    with contextlib.ExitStack() as stack:
        yield Lab(stack, tmp_path_factory.mktemp("cluster"), keys)


@pytest.fixture(scope="package")
def cluster_daemon(lab, keys, tmp_path_factory):
    """Shared too."""
    folder = tmp_path_factory.mktemp("cluster daemon")
    limits = {"cluster.link._WORKER_SECONDS": PATIENCE}
    with contextlib.closing(Daemon(keys, folder, *lab.flags, limits=limits)) as daemon:
        assert eventually(lambda: daemon.client.status()["devices"])
        yield daemon
        daemon.popen.terminate()
        assert daemon.popen.wait(PATIENCE) == 0
