"""The examples of docs/serving.md, on free ports and on the CPU."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time

import pytest

from prover.cli import main
from tests.cases import EXAMPLES, ROOT
from tests.pipeline.support import PATIENCE
from tests.service.support import MIXED, require_programs

PRELUDE = f"""
set -eo pipefail
python() {{ {shlex.quote(sys.executable)} "$@"; }}
dask() {{ python -m dask "$@"; }}
groth16() {{ python -m prover "$@" $([ "$1" = prove ] || echo --device cpu); }}
"""


# The scheduler of the last example is still running. Its HTTP pages have no TLS, so it must serve none.
ASK_FOR_DASKS_PAGES = """
python - <<'END'
import distributed, httpx
with distributed.Client("tls://127.0.0.1:8786") as client:
    port = client.scheduler_info()["services"]["dashboard"]
pages = "json/identity.json", "info/main/logs.html", "metrics"
print("pages:", [httpx.get(f"http://127.0.0.1:{port}/{page}", trust_env=False).status_code for page in pages])
END
"""


@pytest.fixture
def reserve_port():
    """The system gives such a port to nobody else, but a server that names it can listen on it."""

    def reserve():
        holder = stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    with contextlib.ExitStack() as stack:
        yield reserve


def test_the_examples_run(keys, tmp_path, reserve_port):
    require_programs("bash", "curl", "openssl")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / "serving.md").read_text(), re.DOTALL)
    script = PRELUDE + "".join(text if kind == "sh" else f"python - <<'END'\n{text}END\n" for kind, text in blocks)
    script += ASK_FOR_DASKS_PAGES
    ports = {"8016": reserve_port(), "8786": reserve_port()}
    script = re.sub("|".join(ports), lambda match: str(ports[match[0]]), script)
    (tmp_path / "examples").symlink_to(EXAMPLES)
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "no_proxy": "127.0.0.1"}
    variables.pop("GROTH16_TOKEN", None)
    with (log := tmp_path / "log").open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=tmp_path, env=variables, stdout=file, stderr=file, start_new_session=True
        )
    try:
        assert shell.wait(PATIENCE) == 0, log.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGTERM)  # which lets Dask remove its semaphores
            for _ in range(50):
                time.sleep(0.1)
                os.killpg(shell.pid, 0)
            os.killpg(shell.pid, signal.SIGKILL)
    assert '"state":"done"' in log.read_text()
    assert "pages: [404, 404, 404]" in log.read_text()
    for prefix in ("", "proofs/witness."):
        files = MIXED.vk, tmp_path / f"{prefix}public.json", tmp_path / f"{prefix}proof.json"
        assert main(["verify", *map(str, files)]) == 0
