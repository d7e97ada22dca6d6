"""Proofs from a dict of inputs, with the witness computed on the host or on the device."""

import pytest

from prover import InputError, Prover, UnsatisfiedError, setup
from prover.circuit import ConstraintSystem
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs import source
from tests.pipeline.support import FIXED, assert_whole, chaotic

COPIES = 12


def squares():
    system = ConstraintSystem()
    x, y = system.private_input("x"), system.private_input("y")
    system.enforce(x, x, y, "y is a square")
    system.public_output("out", (y + 3) * (x + 1))
    return system.compile().repeat(COPIES)


def inputs_for(first):
    xs = range(first, first + COPIES)
    return {"x": list(xs), "y": [x * x for x in xs]}


@pytest.fixture(params=["host", "device"])
def place(request, monkeypatch):
    if request.param == "device":
        monkeypatch.setattr(source, "_LEAST_STRUCTURED_ROWS", 1)
    return request.param


@pytest.mark.parametrize("overlap", [True, False])
def test_inputs_give_the_proofs_of_their_witnesses(device, place, overlap):
    circuit, batch = squares(), [inputs_for(first) for first in range(9)]
    flat, key = (SeededSetup(device.stream(), system) for system in (circuit.constraints, source.system_of(circuit)))
    with Prover(flat, r1cs=circuit.constraints, device=device) as prover:
        expected = prover.prove_many(map(circuit.witness, batch), insecure_blinding=FIXED)
    with Prover(key, r1cs=circuit, device=chaotic(device), overlap=overlap) as prover:
        mixed = [*batch[:4], circuit.witness(batch[4]), *batch[5:]]
        assert prover.prove_many(mixed, insecure_blinding=FIXED) == expected
        assert_whole(prover)
        assert (prover._engine.intake.pool.held_bytes == 0) == (place == "device")
    kinds = {span.kind for span in prover.timeline.spans if span.name == "synthesis"} - {"wait"}
    assert kinds == {"kernel" if place == "device" else "synthesis"}
    assert expected[2].public[0] == (2 * 2 + 3) * (2 + 1)


def test_a_failure_gives_its_source_line_and_values_only_for_inputs(device, place, tmp_path):
    circuit, wrong = squares(), inputs_for(0)
    wrong["y"][7] = 123456789
    with Prover(setup(circuit, tmp_path / "key.params", device=device), r1cs=circuit, device=device) as prover:
        for given, shows_values in ((wrong, True), (circuit.witness(wrong), False)):
            with pytest.raises(UnsatisfiedError, match=r"(?s)copy\[7\]/y is a square.*system\.enforce") as failure:
                prover.prove(given)
            assert ("123456789" in str(failure.value).replace(",", "")) == shows_values
        with pytest.raises(InputError, match="'y'"):
            prover.prove({"x": wrong["x"]})
        assert prover.prove(inputs_for(1))
