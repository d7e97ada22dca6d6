"""Verifying in the EVM: a Solidity contract for a key, and the arguments of its `verifyProof`.

BN254 uses the precompiles of EIP-196 and EIP-197, with snarkjs's signature. BLS12-381 uses those of EIP-2537.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from string import Template

from field.parameters import BLS12_381, BN254
from field.values.point import GroupPoint
from prover.errors import InputError
from prover.formats.data import ProofPoints, VerifyingKey
from prover.protocol.proof import Proof
from prover.protocol.verification.given import Content, load_proof, load_signals, load_verifier

_WORD = 32
_MOST_CODE_BYTES = 24576
"""EIP-170."""
_LOGIC_BYTES = 1500
"""About what solc makes of a contract's code without its optimizer, the key aside."""

_CONTRACT = Template("""\
// SPDX-License-Identifier: UNLICENSED
pragma solidity >=0.7.0 <0.9.0;

/// A Groth16 verifier for one key on $curve, written by `groth16 export-verifier`.
contract Groth16Verifier {
    // The order of the groups. A public signal must be below it.
    uint256 constant R = $r;

    // The key, laid out for the precompiles that test e(X, -gamma) e(-alpha, beta) e(C, -delta) e(A, B) = 1.
    bytes constant KEY =
$key;

    function verifyProof(
        uint256[$g1_words] calldata _pA,
        uint256[$g1_words][2] calldata _pB,
        uint256[$g1_words] calldata _pC,
        uint256[$length] calldata _pubSignals
    ) public view returns (bool valid) {
        bytes memory key = KEY;
        assembly {
            let term := add(key, $term_at)
            let pairs := add(term, $g1_bytes)
$signals
            // The precompile tests the proof's points for their curves and subgroups.
            calldatacopy(add(pairs, $c_at), _pC, $g1_bytes)
            calldatacopy(add(pairs, $a_at), _pA, $g1_bytes)
            calldatacopy(add(pairs, $b_at), _pB, $g2_bytes)
            if valid {
                valid := staticcall(gas(), $pairing, pairs, $pairs_bytes, 0, 32)
                // A chain that lacks the precompile returns nothing.
                valid := and(valid, and(eq(returndatasize(), 32), eq(mload(0), 1)))
            }
        }
    }
}
""")

_IN_RANGE = """\
            valid := 1
            for { let i := 0 } lt(i, $signals_bytes) { i := add(i, 32) } {
                valid := and(valid, lt(calldataload(add(_pubSignals, i)), R))
            }
"""

_BY_ADDING = """\
            // Last to first, so that a signal, written after its point, covers only what has been used.
            for { let i := mul(valid, $signals_bytes) } i {} {
                i := sub(i, 32)
                let signal := calldataload(add(_pubSignals, i))
                if signal {
                    let point := add(add(key, 32), add(i, i))
                    mstore(add(point, 64), signal)
                    valid := and(valid, staticcall(gas(), 0x07, point, 96, term, 64))
                    valid := and(valid, staticcall(gas(), 0x06, term, 128, pairs, 64))
                }
            }
"""

_BY_MSM = """\
            if valid {
                for { let i := 0 } lt(i, $signals_bytes) { i := add(i, 32) } {
                    mstore(add(key, add(mul(i, 5), 160)), calldataload(add(_pubSignals, i)))
                }
                valid := staticcall(gas(), 0x0c, add(key, 32), mul($signals_bytes, 5), term, 128)
                valid := and(valid, staticcall(gas(), 0x0b, term, 256, pairs, 128))
            }
"""

_NO_SIGNALS = """\
            valid := iszero(_pubSignals.length)
"""


@dataclass(frozen=True)
class _Precompiles:
    words: int
    """Of a coordinate."""
    c1_first: bool
    pairing: str
    combine: str
    """The code that adds the signals' multiples to X."""
    scalar_words: int
    """Room after each point of IC, for its signal."""

    def encode(self, point: GroupPoint) -> list[int]:
        """As words. Infinity is all zeros."""
        values = point.integers or (0,) * 2 * point.degree
        if self.c1_first and point.degree == 2:
            values = values[1], values[0], values[3], values[2]
        return [value >> 256 * word & 2**256 - 1 for value in values for word in reversed(range(self.words))]


_PRECOMPILES = {
    BN254: _Precompiles(words=1, c1_first=True, pairing="0x08", combine=_BY_ADDING, scalar_words=0),
    BLS12_381: _Precompiles(words=2, c1_first=False, pairing="0x0f", combine=_BY_MSM, scalar_words=1),
}


def verifier_contract(key: VerifyingKey | Content, *, insecure_key: bool = False) -> str:
    """Solidity source for a key, in any form that `prover.verify` takes. Nothing of it but its points is used.

    A key for which anyone can forge proofs raises InputError, unless `insecure_key` is set.
    """
    key = load_verifier(key, insecure_key).key
    curve, count, chain = key.curve, len(key.ic) - 1, _PRECOMPILES[key.curve]
    g1 = 2 * chain.words * _WORD
    parts = {f"IC[{i}]": chain.encode(key.ic[i]) + [0] * chain.scalar_words for i in range(1, count + 1)}
    parts |= {
        "room for a term of X": [0] * 2 * chain.words,
        "X, which starts as IC[0]": chain.encode(key.ic[0]),
        "-gamma": chain.encode(-key.gamma_g2),
        "-alpha": chain.encode(-key.alpha_g1),
        "beta": chain.encode(key.beta_g2),
        "room for C": [0] * 2 * chain.words,
        "-delta, which A and B will follow": chain.encode(-key.delta_g2),
    }
    if (size := _LOGIC_BYTES + _WORD * sum(map(len, parts.values()))) > _MOST_CODE_BYTES:
        warnings.warn(
            f"with {count:,} public signals the contract takes about {size:,} bytes, and EIP-170 allows "
            f"{_MOST_CODE_BYTES:,}; have the circuit publish a hash of them instead",
            stacklevel=2,
        )
    return _CONTRACT.substitute(
        curve=curve.name,
        r=curve.r,
        key=_literal(parts),
        length=count or "",  # Solidity has no array of length 0
        signals=Template(_IN_RANGE + chain.combine if count else _NO_SIGNALS).substitute(signals_bytes=count * _WORD),
        term_at=_WORD + count * (g1 + chain.scalar_words * _WORD),
        c_at=6 * g1,
        a_at=9 * g1,
        b_at=10 * g1,
        pairs_bytes=12 * g1,
        g1_words=g1 // _WORD,
        g1_bytes=g1,
        g2_bytes=2 * g1,
        pairing=chain.pairing,
    )


def _literal(parts: dict[str, list[int]]) -> str:
    lines = [line for name, words in parts.items() for line in (f"// {name}", *(f'hex"{w:064x}"' for w in words))]
    return "\n".join(f"        {line}" for line in lines)


def calldata(public: Iterable[int | str] | Content, proof: Proof | ProofPoints | Content) -> str:
    """The arguments of `verifyProof`, as snarkjs prints them. Each may have any form that `prover.verify` takes."""
    points = load_proof(proof)
    for name, point in ("A", points.a), ("B", points.b), ("C", points.c):
        try:
            point.of(point)
        except ValueError as error:  # a precompile would use up all the gas
            raise InputError(f"the proof's {name} cannot be sent: {error}; get the proof again") from None
    chain, signals = _PRECOMPILES[points.curve], load_signals(public, points.curve)
    a, b, c = chain.encode(points.a), chain.encode(points.b), chain.encode(points.c)
    return f"{_array(a)},[{_array(b[: len(a)])},{_array(b[len(a) :])}],{_array(c)},{_array(signals, ',')}"


def _array(words: list[int], separator: str = ", ") -> str:
    return "[" + separator.join(f'"0x{word:064x}"' for word in words) + "]"
