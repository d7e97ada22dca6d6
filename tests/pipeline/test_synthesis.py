"""Proofs from a dict of inputs, with the witness computed on the host or on the device."""

import threading
from concurrent.futures import CancelledError

import pytest

from field.device.host import core_count
from prover import InputError, ProofError, Prover, UnsatisfiedError, setup
from prover.circuit import ConstraintSystem
from prover.protocol.keygen.setup import SeededSetup
from prover.r1cs import source
from tests.pipeline.support import FIXED, PATIENCE, assert_whole, chaotic, eventually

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
        assert (prover._engine.pool.held_bytes == 0) == (place == "device")
    kinds = {span.kind for span in prover.timeline.spans if span.name == "synthesis"} - {"wait"}
    assert kinds == {"kernel" if place == "device" else "synthesis"}
    assert expected[2].public[0] == (2 * 2 + 3) * (2 + 1)


def test_a_failure_gives_its_source_line_and_no_value(device, place, tmp_path):
    circuit, wrong = squares(), inputs_for(0)
    wrong["y"][7] = 123456789
    with Prover(setup(circuit, tmp_path / "key.params", device=device), r1cs=circuit, device=device) as prover:
        for given in (wrong, circuit.witness(wrong)):
            with pytest.raises(UnsatisfiedError, match=r"(?s)copy\[7\]/y is a square.*system\.enforce") as failure:
                prover.prove(given)
            assert "123456789" not in repr(failure.value.args)
        with pytest.raises(InputError, match="'y'"):
            prover.prove({"x": wrong["x"]})
        assert prover.prove(inputs_for(1))
    with pytest.raises(UnsatisfiedError, match="123456789"):
        circuit.check(circuit.witness(wrong))


def calculating(device, calculator):
    constraints = squares().constraints
    return Prover(SeededSetup(device.stream(), constraints), r1cs=constraints, device=device, calculator=calculator)


@pytest.mark.parametrize("told", ["KeyError at .*test_synthesis.py:", "does not satisfy constraint"])
def test_what_a_calculator_raises_shows_no_value(device, told):
    circuit, wrong = squares(), inputs_for(0)
    wrong["y"][7] = 123456789

    def calculator(inputs):
        return {}[inputs["y"][7]] if "KeyError" in told else circuit.check(circuit.witness(inputs))

    with calculating(device, calculator) as prover, pytest.raises(ProofError, match=told) as failure:
        prover.prove(wrong)
    assert "123456789" not in repr(failure.value.args) and failure.value.__context__ is None


def test_cancelling_stops_a_witness_or_keeps_it_from_starting(device):
    circuit, begun, all_cancelled = squares(), [], threading.Event()

    class Endless:
        __call__ = circuit.witness

        def compute(self, inputs, cancelled, out):
            if inputs:
                return circuit.witness(inputs, out)
            begun.append(cancelled)
            all_cancelled.wait(PATIENCE)
            raise CancelledError

    with calculating(device, Endless()) as prover:
        assert prover.window > core_count()
        futures = [prover.submit({}) for _ in range(core_count() + 3)]
        prover.lend().release()  # by now each has its buffer, and is queued for a core
        assert eventually(lambda: len(begun) == core_count()) and not any(cancelled() for cancelled in begun)
        assert all(future.cancel() for future in futures) and all(cancelled() for cancelled in begun)
        all_cancelled.set()
        assert prover.prove(inputs_for(1)) and len(begun) == core_count()
