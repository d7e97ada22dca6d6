"""Files that snarkjs, bellman and other projects wrote: small ones in this repository, the rest in ../shared."""

import hashlib
import lzma
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
EXAMPLES = ROOT / "examples"
SHARED = ROOT.parent / "shared"

FIXED_R, FIXED_S = 12345678901234567890, 98765432109876543210
"""The blinding values of every proof_fixed file."""


def data_file(name: str) -> Path:
    """A file of examples, tests/data or ../shared, unpacked if it is kept as .xz. Skips the test where it is absent."""
    if (example := EXAMPLES / name.removeprefix("snarkjs/")).is_file():
        return example
    for root in (DATA, SHARED):
        if (root / name).exists():
            return root / name
        if (root / f"{name}.xz").exists():
            return _unpacked(root / f"{name}.xz")
    if SHARED.is_dir():
        raise FileNotFoundError(name)
    pytest.skip(f"{name} is kept in ../shared, which is absent")


def _unpacked(packed: Path) -> Path:
    data = packed.read_bytes()
    folder = Path(tempfile.gettempdir(), f"numba-groth16-tests-{os.getuid()}", hashlib.sha256(data).hexdigest()[:16])
    path = folder / packed.stem
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{os.getpid()}.partial"  # Test processes may race here.
        partial.write_bytes(lzma.decompress(data))
        partial.replace(path)
    return path


class _File:
    """An attribute of a Case, looked up on use so that only the tests that need a missing file are skipped."""

    def __set_name__(self, owner: type, role: str) -> None:
        self.role = role

    def __get__(self, case: "Case", owner: type) -> Path | None:
        name = case.files.get(self.role)
        return data_file(f"{case.folder}/{name}") if name else None


@dataclass(frozen=True, eq=False)
class Case:
    """One circuit's files. Those that it lacks are None."""

    folder: str
    files: dict[str, str | None]

    key = _File()
    witness = _File()
    r1cs = _File()
    assignment = _File()
    vk = _File()
    public = _File()
    proof_fixed = _File()

    @property
    def name(self) -> str:
        return self.folder.rpartition("/")[2]

    @property
    def convention(self) -> str:
        return "bellman" if self.folder.startswith("bellman/") else "snarkjs"

    def __str__(self) -> str:
        return self.name


_COMMON = {"witness": "witness.wtns", "r1cs": "circuit.r1cs", "public": "public.json"}
_SNARKJS = {**_COMMON, "key": "circuit.zkey", "vk": "verification_key.json", "proof_fixed": "proof_fixed.json"}
_BELLMAN = {
    **_COMMON,
    "key": "circuit.params",
    "assignment": "assignment.npz",
    "vk": "circuit.vk",
    "proof_fixed": "proof_fixed.bin",
}
_DERIVED = {role: f"derived/{name}" for role, name in _SNARKJS.items()}

SNARKJS_CASES = [
    *(Case(f"snarkjs/{name}", _SNARKJS) for name in ("multiplier", "no_public", "mixed", "sha256")),
    Case("third_party/taceo_poseidon", {**_SNARKJS, "proof_fixed": _DERIVED["proof_fixed"]}),
    Case("third_party/mopro_hashbench", {**_DERIVED, "key": "hashbench_bls_final.zkey", "r1cs": None}),
]
BELLMAN_CASES = [Case(f"bellman/{name}", _BELLMAN) for name in ("mimc", "bits", "sapling_output")]
CASES = SNARKJS_CASES + BELLMAN_CASES
CASE = {case.name: case for case in CASES}
BN254_KEYS = "ark_circom20", "zkapp_circom20", "zerokit_rln", "ark_2025", "taceo_poseidon"


def bn254_file(project: str, name: str) -> Path:
    """The file that the project published, or else the one derived from its others."""
    folder = data_file(f"bn254/{project}")
    return folder / name if (folder / name).exists() else folder / "derived" / name


def find_snarkjs() -> str:
    """The snarkjs command. Skips the test where it is not installed."""
    command = shutil.which("snarkjs") or shutil.which("snarkjs", path=ROOT / ".node" / "node_modules" / ".bin")
    if command is None:
        pytest.skip("snarkjs is neither on PATH nor in .node; install it with `npm install --prefix .node snarkjs`")
    return command


def run_snarkjs(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([find_snarkjs(), *map(str, arguments)], capture_output=True, text=True, timeout=300)
