"""circom, solc and an EVM, from the Node packages that .ci/run installs; and a writer of graphs."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.cases import DATA, EXAMPLES, ROOT

MODULES = ROOT / ".node" / "node_modules"
NODE = "node", "--liftoff-only"  # optimising a compiler's WebAssembly would take longer than running it
FACTORS = EXAMPLES / "factors"
QUIRKS = DATA / "circom" / "quirks.wasm"
QUIRKS_INPUTS = {"a": 5, "m": [[1, 2], [3, 4]], "p": [6, 7], "ps": [8, 9, 10, 11]}


def node_package(name):
    if not (MODULES / name).is_dir():
        pytest.skip(f"{name} is not in .node; install it with `npm install --prefix .node {name}`")
    return MODULES / name


def compile_circuit(folder, source, *flags):
    """The path of its .wasm, in circom's own layout."""
    if "circomlib/" in source:  # circom2 runs under WASI, and sees only the current folder
        shutil.copytree(node_package("circomlib") / "circuits", folder / "circomlib")
    (folder / "circuit.circom").write_text(f"pragma circom 2.1.0;\n{source}")
    command = *NODE, node_package("circom2") / "cli.js", "circuit.circom", "--wasm", *flags
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return folder / "circuit_js" / "circuit.wasm"


def edge_values(r):
    """Around each place where the module or the player changes its way of computing, and their negatives."""
    centres = 1, 63, 254, 2**31, 2**32, 2**62, 2**63, 2**64, 2**127, 2**253, r // 2
    return sorted({sign * (centre + step) % r for centre in centres for step in (-1, 0, 1) for sign in (1, -1)})


def run_in_evm(jobs):
    """Each job has a contract's `source` and `calls` to it, as calldata text. See evm.cjs for the rest."""
    node_package("solc"), node_package("@ethereumjs/evm")
    command = *NODE, Path(__file__).with_name("evm.cjs"), MODULES
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def sized(content):
    return varint(len(content)) + content


def message(*values):
    """Its fields count from 1. As in protobuf, one that is 0 is left out."""
    fields = ((number, value) for number, value in enumerate(values, 1) if value)
    return b"".join(varint(8 * n) + varint(v) if type(v) is int else varint(8 * n + 2) + sized(v) for n, v in fields)


def node(kind, *values):
    return sized(varint(8 * kind + 2) + sized(message(*values)))


def big(value):
    return message(value.to_bytes(32, "little"))


def graph(nodes, wires, inputs=None, table=None, prime=None):
    body = b"wtns.graph.00" + (b"2" if table else b"1") + struct.pack("<Q", len(nodes)) + b"".join(nodes)
    named = [message(0, message(name.encode(), message(*place))) for name, place in (inputs or {}).items()]
    metadata = message(b"".join(map(varint, wires)), 0, prime and big(prime), 0, table) + b"".join(named)
    return body + sized(metadata) + struct.pack("<Q", len(body))
