"""A process of its own for a daemon, so that it is measured as its user would run it."""

import re
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from field.device.host import python_command

_POLL_SECONDS = 0.02


class Process:
    """A Python module run as a command, with its output in a file."""

    def __init__(self, log: Path, module: str, *arguments: object, variables: Mapping[str, str] | None = None) -> None:
        command, environment = python_command("-m", module, *map(str, arguments))
        environment.pop("GROTH16_TOKEN", None)
        self._log = log
        with log.open("wb") as file:
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env={**environment, **(variables or {})}
            )

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def expect(self, pattern: str, timeout: float) -> str:
        """The pattern's first group, once the output has it."""
        deadline = time.monotonic() + timeout
        while not (match := re.search(pattern, self.output)):
            if self.popen.poll() is not None or time.monotonic() > deadline:
                raise OSError(f"{self._log.stem} did not start: {self.output[-600:]}")
            time.sleep(_POLL_SECONDS)
        return match[1]

    def close(self) -> None:
        """A prover process follows its parent by itself."""
        self.popen.kill()
        self.popen.wait()
