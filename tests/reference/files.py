"""Writers for the reference setup, kept apart from prover.formats so that each checks the other."""

import struct
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from tests.constants import P, R
from tests.reference.circuits import Circuit
from tests.reference.groth16 import Setup, g1, g2


def u32(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)


def scalar(value: int) -> bytes:
    return (value % R).to_bytes(32, "little")


SCALAR_FIELD = u32(32) + R.to_bytes(32, "little")


def container(signature: bytes, version: int, sections: list[tuple[int, bytes]]) -> bytes:
    bodies = (struct.pack("<IQ", number, len(body)) + body for number, body in sections)
    return signature + u32(version, len(sections)) + b"".join(bodies)


def r1cs_bytes(circuit: Circuit) -> bytes:
    header = SCALAR_FIELD + u32(circuit.wire_count, 0, circuit.public_count, 0)
    header += struct.pack("<QI", circuit.wire_count, len(circuit.constraints))
    sums = (terms for row in circuit.constraints for terms in row)
    body = b"".join(u32(len(terms)) + b"".join(u32(wire) + scalar(k) for wire, k in terms) for terms in sums)
    labels = b"".join(struct.pack("<Q", wire) for wire in range(circuit.wire_count))
    return container(b"r1cs", 1, [(2, body), (1, header), (3, labels)])


def wtns_bytes(witness: list[int]) -> bytes:
    return container(b"wtns", 2, [(1, SCALAR_FIELD + u32(len(witness))), (2, b"".join(map(scalar, witness)))])


def assignment_arrays(circuit: Circuit) -> dict[str, np.ndarray]:
    inputs = circuit.public_count + 1
    values = {name: circuit.evaluations(side) for side, name in enumerate("abc")}
    values |= {"inputs": circuit.witness[:inputs], "aux": circuit.witness[inputs:]}
    in_a, in_b = (np.array(circuit.density(side), np.bool_) for side in range(2))
    return {
        **{name: np.frombuffer(b"".join(map(scalar, rows)), "<u8").reshape(-1, 4) for name, rows in values.items()},
        "a_aux_density": in_a[inputs:],
        "b_input_density": in_b[:inputs],
        "b_aux_density": in_b[inputs:],
    }


def _key_points(setup: Setup, encode_g1, encode_g2) -> bytes:
    first = encode_g1([setup.alpha, setup.beta]) + encode_g2([setup.beta, setup.gamma])
    return first + encode_g1([setup.delta]) + encode_g2([setup.delta])


def zkey_bytes(setup: Setup) -> bytes:
    def montgomery(values):
        return b"".join(((value << 384) % P).to_bytes(48, "little") for value in values)

    def encode_g1(logarithms):
        return b"".join(montgomery(g1(logarithm) or (0, 0)) for logarithm in logarithms)

    def encode_g2(logarithms):
        return b"".join(montgomery(pair) for logarithm in logarithms for pair in g2(logarithm) or ((0, 0), (0, 0)))

    circuit = setup.circuit
    header = u32(48) + P.to_bytes(48, "little") + SCALAR_FIELD
    header += u32(circuit.wire_count, circuit.public_count, circuit.domain_size)
    records = [
        u32(side, index, wire) + scalar(coefficient << 512)
        for index, row in enumerate(circuit.rows)
        for side in range(2)
        for wire, coefficient in row[side]
    ]
    bodies = [
        u32(1),
        header + _key_points(setup, encode_g1, encode_g2),
        encode_g1(setup.ic),
        u32(len(records)) + b"".join(records),
        encode_g1(setup.u),
        encode_g1(setup.v),
        encode_g2(setup.v),
        encode_g1(setup.private),
        encode_g1(setup.h),
        bytes(68),
    ]
    return container(b"zkey", 1, list(enumerate(bodies, start=1)))


def params_bytes(setup: Setup) -> bytes:
    """bellman's own setup refuses a private wire in no constraint; here such a wire has infinity in `l`."""

    def encode(values, size):
        return b"".join(value.to_bytes(48, "big") for value in values) if values else b"\x40" + bytes(size - 1)

    def encode_g1(logarithms):
        return b"".join(encode(g1(logarithm), 96) for logarithm in logarithms)

    def encode_g2(logarithms):
        return b"".join(encode(point and point[0][::-1] + point[1][::-1], 192) for point in map(g2, logarithms))

    a, b = (list(compress(column, setup.circuit.density(side))) for side, column in enumerate((setup.u, setup.v)))
    lists = [(encode_g1, query) for query in (setup.ic, setup.h, setup.private, a, b)] + [(encode_g2, b)]
    queries = b"".join(struct.pack(">I", len(query)) + encoder(query) for encoder, query in lists)
    return _key_points(setup, encode_g1, encode_g2) + queries


@dataclass(frozen=True)
class CircuitFiles:
    setup: Setup
    key: Path
    r1cs: Path
    witness: Path
    assignment: Path


def write_files(circuit: Circuit, convention: str, folder: Path, seed: int = 0) -> CircuitFiles:
    """A .zkey for the convention "snarkjs" or a .params for "bellman", with all that it takes to prove."""
    folder.mkdir(parents=True, exist_ok=True)
    setup = Setup(circuit, convention, seed)
    name, encode = ("circuit.zkey", zkey_bytes) if convention == "snarkjs" else ("circuit.params", params_bytes)
    files = CircuitFiles(setup, *(folder / name for name in (name, "circuit.r1cs", "witness.wtns", "assignment.npz")))
    files.key.write_bytes(encode(setup))
    files.r1cs.write_bytes(r1cs_bytes(circuit))
    files.witness.write_bytes(wtns_bytes(circuit.witness))
    np.savez_compressed(files.assignment, **assignment_arrays(circuit))
    return files
