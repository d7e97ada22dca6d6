import contextlib

import pytest

from prover import Prover
from tests.service.support import MIMC, Daemon, fill_key_folder


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    with Prover(MIMC.key, r1cs=MIMC.r1cs, device="cpu") as prover:  # compiles once, rather than in each process
        prover.prove(MIMC.witness)
    return fill_key_folder(tmp_path_factory.mktemp("keys"))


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
