"""Running the `groth16` command in a test."""

import contextlib
import signal
import threading
from typing import NamedTuple

import pytest

from prover.cli import main


class Outcome(NamedTuple):
    code: int
    stdout: str
    stderr: str

    def error(self, code):
        """The line that says why the command failed with this code. Only warnings may stand beside it."""
        lines = [line for line in self.stderr.splitlines() if not line.startswith("warning: ")]
        assert (self.code, len(lines)) == (code, 1), self.stderr
        assert lines[0].startswith("error: ")
        return lines[0]


@pytest.fixture
def groth16(capfd, device, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty directory, on the device under test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        words = [str(argument) for argument in arguments]
        if words[:1] in (
            ["prove"],
            ["fullprove"],
            ["batch"],
            ["bench"],
            ["setup"],
            ["derive"],
            ["check"],
            ["contribute"],
            ["verify-key"],
            ["prepare"],
        ):
            words[1:1] = "--device", device.name
        elif words[:2] in (["filecoin", "prove"], ["filecoin", "setup"], ["filecoin", "derive"]):
            words[2:2] = "--device", device.name
        return Outcome(main(words), *capfd.readouterr())

    return run


@contextlib.contextmanager
def signalled_once(condition, number=signal.SIGTERM):
    """Sends this thread the signal when the condition comes to hold."""
    done = threading.Event()

    def watch():
        while not done.wait(0.005):
            if condition():
                return signal.pthread_kill(threading.main_thread().ident, number)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
