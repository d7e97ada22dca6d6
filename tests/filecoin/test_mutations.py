"""Seeded damage to vanilla proofs and statements. GROTH16_MUTATIONS sets the number of rounds."""

import numpy as np
import pytest

from prover import InputError, filecoin
from prover.filecoin import FaultError, Statement
from tests.cases import data_file
from tests.filecoin.cases import SMALL_CASES, statement_of, vanilla_of
from tests.filecoin.test_vanilla import wrapped
from tests.formats.support import saved
from tests.formats.test_mutations import MEMORY_CAP, ROUNDS, damaged
from tests.traced_memory import traced_peak


def refusals_among_mutations(original, check, path):
    check(original)  # Compiles what is needed before memory is watched.
    refusals = 0
    with traced_peak() as peak:
        for seed in range(ROUNDS // 2):
            try:
                check(saved(path, damaged(original, f"{original.name} {seed}")))
            except (InputError, FaultError) as error:
                assert str(error).isprintable() and len(str(error)) < 400, seed
                refusals += 1
            assert peak() < MEMORY_CAP, seed
    return refusals


@pytest.mark.parametrize("case", [*SMALL_CASES, "porep-2k wrapped"])
def test_a_damaged_vanilla_proof_is_refused_or_gives_the_same_inputs(case, tmp_path):
    case, _, is_wrapped = case.partition(" ")
    statement, (original, *others) = statement_of(case), vanilla_of(case)
    expected = filecoin.read_job(statement, [original, *others]).inputs(0)
    if is_wrapped:
        original = saved(tmp_path / "wrapped", wrapped(original.read_bytes()).encode())

    def check(path):
        inputs = filecoin.read_job(statement, [path, *others]).inputs(0)
        assert all(np.array_equal(inputs[name], values) for name, values in expected.items())

    assert refusals_among_mutations(original, check, tmp_path / "damaged") > ROUNDS // 4


@pytest.mark.parametrize("case", SMALL_CASES)
def test_a_damaged_statement_is_refused_or_has_public_inputs(case, tmp_path):
    count = len(filecoin.public_inputs(statement_of(case))[0])

    def check(path):
        assert len(filecoin.public_inputs(Statement.load(path))[0]) == count

    assert refusals_among_mutations(data_file(f"filecoin/{case}/job.json"), check, tmp_path / "damaged") > ROUNDS // 4
