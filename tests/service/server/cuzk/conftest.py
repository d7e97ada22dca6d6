import contextlib

import pytest

from tests.service import stand_ins
from tests.service.server.cuzk.support import POREP, SNAP, WINNING
from tests.service.support import Daemon


@pytest.fixture(scope="package")
def all_keys(keys, tmp_path_factory):
    """`keys`, which has WindowPoSt's, and those of the other kinds."""
    folder = tmp_path_factory.mktemp("all keys")
    for path in keys.iterdir():
        (folder / path.name).symlink_to(path)
    for shape in (POREP, SNAP, WINNING):
        stand_ins.write_key(shape, folder)
    return folder


@pytest.fixture(scope="package")
def curio(all_keys, tmp_path_factory):
    """A shared daemon behind a socket file."""
    folder = tmp_path_factory.mktemp("curio")
    with contextlib.closing(Daemon(all_keys, folder, "--grpc", f"unix://{folder}/s", "--max-queue", 6)) as daemon:
        yield daemon
