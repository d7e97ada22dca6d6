"""Real daemons on loopback, tiny keys, and witnesses that can be told apart by their proofs."""

import contextlib
import functools
import http.client
import json
import os
import re
import resource
import shutil
import signal
import sys
from pathlib import Path

import grpc
import httpx
import psutil
import pytest

from field.parameters import BLS12_381
from prover.bench.processes import Process
from prover.formats.iden3.wtns import write_witness
from prover.formats.keys import open_key
from prover.formats.scalars import limbs_from_ints
from prover.protocol.verification.verifier import Verifier
from prover.service import Client
from prover.service.server.cuzk.schema import SERVICE, caller
from tests.cases import CASE
from tests.pipeline.support import PATIENCE, eventually

FULL = os.environ.get("GROTH16_FULL_TESTS") == "1"
MULTIPLIER, MIMC, MIXED = CASE["multiplier"], CASE["mimc"], CASE["mixed"]
GRPC_ON_LOOPBACK = "--grpc", "127.0.0.1:0", "--grpc-expose-unauthenticated"
SECRET = 31337_31337_31337_31337_31337
_QUICK = {"server.dispatcher._RETRY_SECONDS": 0.3, "server.results._RETRY_SECONDS": 0.1}


def fill_key_folder(folder):
    """`bare` is `mimc` without its circuit."""
    files = {"multiplier.zkey": MULTIPLIER.key, "multiplier.r1cs": MULTIPLIER.r1cs, "mixed.zkey": MIXED.key}
    for name, path in (files | {"mimc.params": MIMC.key, "mimc.r1cs": MIMC.r1cs, "bare.params": MIMC.key}).items():
        (folder / name).write_bytes(path.read_bytes())
    return folder


def product_witness(folder, number, error=0):
    """For `multiplier`. Its one public signal is `number * SECRET`."""
    path = folder / f"{number}{'-false' * error}.wtns"
    write_witness(path, limbs_from_ints([1, number * SECRET + error, number, SECRET]), BLS12_381)
    return path


@functools.cache
def _verifier(case):
    return Verifier(open_key(case.key).header.verifying_key)


def verifies(case, proof):
    return _verifier(case).verify(proof.points, proof.public)


def numbers_proved(proofs):
    assert all(verifies(MULTIPLIER, proof) for proof in proofs)
    return [proof.public[0] // SECRET for proof in proofs]


def secrets_in(text):
    """The spellings of SECRET that the text holds: whole or by limbs, in any base, with or without separators."""
    packed = SECRET.to_bytes(11, "little")
    numbers = SECRET, SECRET % 2**64, SECRET % 2**32
    spellings = [f"{number:{base}}" for number in numbers for base in "dx"]
    spellings += [packed.hex(), repr(packed)[2:-1], str(list(packed))[1:-1]]
    return [spelling for spelling in spellings if _squeezed(spelling) in _squeezed(text)]


def _squeezed(text):
    return re.sub(r"[\s,_\\]", "", text).lower()


def require_programs(*names):
    if absent := [name for name in names if not shutil.which(name)]:
        pytest.skip(f"{absent[0]} is not on PATH")


def begin_post(daemon, query, length):
    """Sends the headers and none of the body."""
    connection = http.client.HTTPConnection(daemon.address.removeprefix("http://"), timeout=PATIENCE)
    connection.request("POST", f"/v1/jobs?{query}", headers={"Content-Length": str(length)})
    return connection


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def frozen(process):
    process = getattr(process, "popen", process)
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def short_of_disk(process, most_bytes):
    """The process can write nothing past this offset of any file."""
    usual = resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (most_bytes, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, usual)


class Faults:
    """Steers faults/sitecustomize.py in the processes that get `variables`."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        path = os.pathsep.join([str(Path(__file__).with_name("faults")), *map(os.path.abspath, sys.path)])
        self.variables = {"PYTHONPATH": path, "GROTH16_TEST_FAULTS": str(folder)}

    @contextlib.contextmanager
    def on(self, fault, witness=None):
        (self.folder / fault).write_bytes(witness.read_bytes() if witness else b"")
        try:
            yield
        finally:
            (self.folder / fault).unlink(missing_ok=True)

    @contextlib.contextmanager
    def census(self, processes):
        """Gives a list which, afterwards, says how many large blocks each process has allocated and kept."""

        def ask(process):
            (answer := self.folder / f"census {process.pid}").unlink(missing_ok=True)
            process.send_signal(signal.SIGUSR1)
            assert eventually(lambda: answer.exists() and answer.read_text())
            return int(answer.read_text())

        counts = []
        for process in processes:
            ask(process)
        try:
            yield counts
        finally:
            counts += map(ask, processes)

    def opened(self):
        """The witnesses that provers have begun, in order."""
        log = self.folder / "opened"
        return [Path(line) for line in log.read_text().splitlines()] if log.exists() else []


class GrpcClient:
    """Has a method for each call, which takes the request's fields as a dict."""

    def __init__(self, address):
        self.channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.close = self.channel.close
        vars(self).update({name: caller(self.channel, name) for name in SERVICE.methods_by_name})


class Daemon(Process):
    def __init__(self, keys, folder, *flags, device="cpu", limits=()):
        self.faults, self.state = Faults(folder / "faults"), folder / "state"
        (self.faults.folder / "limits").write_text(json.dumps(_QUICK | dict(limits)))
        serve = "serve", "--keys", keys, "--state", self.state, "--port", 0, "--device", device, *flags
        super().__init__(folder / "daemon.log", "prover", *serve, variables=self.faults.variables)

    @functools.cached_property
    def address(self):
        return self.expect(r"keys at (http\S+),", PATIENCE)

    @functools.cached_property
    def client(self):
        return Client(self.address, patience=0)

    @functools.cached_property
    def http(self):
        return httpx.Client(base_url=self.address, timeout=PATIENCE, trust_env=False)

    @functools.cached_property
    def grpc_address(self):
        assert self.address
        return self.expect(r"gRPC at (.+)\n", PATIENCE)

    @functools.cached_property
    def grpc(self):
        return GrpcClient(self.grpc_address)

    @contextlib.contextmanager
    def limited(self, limits):
        """A short time limit holds only while the test means it to pass, so a slow machine trips none."""

        def swap(values):
            (path := self.faults.folder / "limits").write_text(json.dumps(values))
            self.popen.send_signal(signal.SIGUSR2)
            assert eventually(lambda: not path.exists())
            return json.loads(path.with_name("earlier limits").read_text())

        assert self.address
        usual = swap(limits)
        try:
            yield
        finally:
            swap(usual)

    def device(self):
        (device,) = self.client.status()["devices"]
        return device

    def places(self):
        return {key["name"]: key["place"] for key in self.client.status()["keys"] if key["place"] != "disk"}

    def problems(self):
        return self.client.status()["problems"]

    def names_problem(self, text):
        """In the status, the metric and the log alike."""
        assert eventually(lambda: [text in problem for problem in self.problems()] == [True]), self.problems()
        return "groth16_problems 1.0" in self.http.get("/metrics").text and eventually(lambda: text in self.output)

    def spooled(self):
        return sorted((self.state / "witnesses").iterdir())

    def has_begun(self, job):
        return eventually(lambda: any(path.stem == job for path in self.faults.opened()))

    def close(self):
        super().close()
        for name in ("client", "http", "grpc"):
            if name in vars(self):
                vars(self).pop(name).close()
