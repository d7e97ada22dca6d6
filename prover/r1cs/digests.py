"""Digests of a circuit's matrices, which show that two programs build the very same constraints."""

import hashlib

import numpy as np

from field.device.cpu import run_on_host
from field.device.kernel import kernel
from field.device.kinds import I64Array, U32Array
from field.parameters import SCALAR_LIMBS
from field.workers import map_in_threads
from prover.r1cs.structure import Structure

_COEFFICIENT_WORDS = 2 * SCALAR_LIMBS
_TERM_WORDS = 1 + _COEFFICIENT_WORDS


@kernel(threads=1)
def _encode_side(
    block: int, words: U32Array, starts: I64Array, rows: int, wires: U32Array, ids: U32Array, coefficients: U32Array
) -> None:
    for row in range(rows):
        words[row + starts[row] * _TERM_WORDS] = starts[row + 1] - starts[row]
        for term in range(starts[row], starts[row + 1]):
            at, source = row + 1 + term * _TERM_WORDS, ids[term] * _COEFFICIENT_WORDS
            words[at] = wires[term]
            for word in range(_COEFFICIENT_WORDS):
                words[at + 1 + word] = coefficients[source + word]


def matrix_digests(structure: Structure) -> list[str]:
    """A SHA-256 for each of A, B and C, over its rows as an .r1cs holds them, with their terms by rising wire."""
    coefficients = structure.coefficients.view(np.uint32)

    def digest_of(side: str) -> str:
        digest = hashlib.sha256()
        for first, end in structure.runs():
            rows = structure.side_rows(side, first, end)
            words = np.empty(end - first + len(rows.wires) * _TERM_WORDS, np.uint32)
            terms = rows.wires, rows.coefficient_ids, coefficients
            run_on_host(_encode_side, 1, words, rows.row_starts, end - first, *terms)
            digest.update(words.data)
        return digest.hexdigest()

    return list(map_in_threads(digest_of, "abc", 3))
