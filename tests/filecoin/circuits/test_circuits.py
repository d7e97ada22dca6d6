"""The four circuits against what Filecoin's own code builds."""

import dataclasses
import hashlib
import json

import numpy as np
import pytest

from prover import filecoin
from prover.circuit import ConstraintSystem
from prover.filecoin import Shape
from prover.filecoin.circuits import circuit_for
from prover.filecoin.circuits.poseidon_kernel import poseidon_wires
from prover.filecoin.circuits.post import post_inputs, write_post
from prover.filecoin.parameters import REGISTERED_PROOFS, SECTOR_SIZES
from prover.formats.scalars import ints_from_limbs
from prover.r1cs.digests import matrix_digests
from prover.r1cs.loaded import LoadedStructure
from tests.cases import data_file
from tests.filecoin.cases import PUBLISHED_WINDOW, SMALL_CASES, case_json, job_of

slow = pytest.mark.slow


def circuit_of(job):
    return circuit_for(job.shape.kind, job.shape.sector_size)


def assert_same_counts(structure, facts):
    inputs = structure.public_count + 1
    counts = structure.constraint_count, inputs, structure.wire_count - inputs, list(structure.term_counts)
    assert counts == tuple(facts[name] for name in ("constraints", "inputs_with_one", "aux", "terms_abc"))


def assert_satisfied(job, partition):
    circuit, public = circuit_of(job), job.public_inputs(partition)
    circuit.check(witness := circuit.witness(job.inputs(partition)))
    assert ints_from_limbs(witness[: circuit.structure.public_count + 1]) == [1, *public]
    return witness


@pytest.mark.parametrize("case", [*SMALL_CASES, "winning-32g", pytest.param("porep-32g", marks=slow)])
def test_every_row_and_wire_is_filecoins(case):
    job, facts = job_of(case), case_json(case, "facts-0.json")
    assert hashlib.sha256(assert_satisfied(job, 0)).hexdigest() == facts["sha256_assignment"]
    structure = circuit_of(job).structure
    assert_same_counts(structure, facts)
    assert matrix_digests(structure) == facts["sha256_abc"]
    densities, inputs = structure.densities(), facts["inputs_with_one"]
    found = densities.a[inputs:].sum(), densities.b[inputs:].sum(), densities.b[:inputs].sum()
    assert found == (facts["a_aux_density"], facts["b_aux_density"], facts["b_input_density"])


def test_the_counts_at_production_sizes_are_filecoins():
    assert_same_counts(circuit_for("window", "32GiB").structure, case_json("window-32g", "facts-0.json"))
    assert circuit_for("window", "64GiB").structure.constraint_count == 129_887_900
    assert circuit_for("snap", "32GiB").structure.constraint_count == 81_049_499


@slow
def test_the_rows_of_a_whole_window_post_are_filecoins():
    structure = circuit_for("window", "32GiB").structure
    assert matrix_digests(structure) == case_json("window-32g", "facts-0.json")["sha256_abc"]


OTHER_SIZES = json.loads(data_file("filecoin/digests.json").read_text())


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(shape, marks=slow if shape.kind in ("porep", "snap") else (), id=shape.key_name)
        for shape in filecoin.SHAPES
        if shape.key_name in OTHER_SIZES
    ],
)
def test_the_rows_at_other_sizes_are_filecoins(shape):
    facts, structure = OTHER_SIZES[shape.key_name], circuit_for(shape.kind, shape.sector_size).structure
    assert (structure.constraint_count == facts["rows"]) == facts["whole"]
    assert matrix_digests(dataclasses.replace(structure, constraint_count=facts["rows"])) == facts["sha256_abc"]


def test_a_winning_post_hashes_all_levels_of_its_paths_at_once():
    program = circuit_for("winning", "32GiB").structure.program
    assert sum(launch.kernel is poseidon_wires for launch in program) == 2  # and the other is comm_r


class OneSector(Shape):
    sectors = 1


def test_a_really_sealed_sector_satisfies_its_part_of_a_window_post():
    whole, shape = job_of(PUBLISHED_WINDOW).partition(0), OneSector("window", "32GiB")
    write_post(system := ConstraintSystem(), shape)
    circuit, inputs = system.compile(), post_inputs(shape, whole[:1])
    inputs = {name: values.reshape(*circuit.signals[name].wires.shape, -1).copy() for name, values in inputs}
    circuit.check(circuit.witness(inputs))
    inputs["sector/challenge/path/siblings/of 8"][0, 7, ..., 0] ^= 1
    assert circuit.first_failure(circuit.witness(inputs)).name == "sector[0]/challenge[7]/path[0]/root"


@slow
def test_a_really_sealed_sector_satisfies_the_whole_window_post():
    assert_satisfied(job_of(PUBLISHED_WINDOW), 0)


def fabricable(entry):
    """Challenges that follow from comm_r can be fabricated only at the smallest size. Large circuits are slow."""
    kind, size = entry.shape.kind, SECTOR_SIZES.index(entry.shape.sector_size)
    is_small = not size or kind == "winning" or (kind == "window" and size < 3)
    case = pytest.param(entry, marks=() if is_small else slow, id=f"{kind}-{entry.name}")
    return [] if (entry.synthetic or entry.non_interactive) and size else [case]


@pytest.mark.parametrize("entry", [case for entry in REGISTERED_PROOFS for case in fabricable(entry)])
def test_each_size_and_api_version_satisfies_its_circuit(entry):
    job = filecoin.read_job(*filecoin.fabricate(entry, sectors=3))
    assert_satisfied(job, job.partition_count - 1)


@pytest.mark.parametrize(
    ("case", "name", "row"),
    [
        ("porep-2k", "seal/challenge/parents/column/labels", "seal[0]/challenge[1]/parents/path[13]/root"),
        ("porep-2k", "seal/challenge/data/leaf", "seal[0]/challenge[1]/data/path[0]/root"),
        ("snap-2k", "update/challenge/old/leaf", "update[0]/challenge[9]/old/root"),
        ("snap-2k", "update/apex leaves", "update[0]/apex/comm_d"),
        ("winning-2k", "sector/comm_c", "sector[65]/comm_r"),
        ("winning-2k", "sector/challenge/path/known hash/value", "sector[65]/challenge[0]/path[0]/known hash"),
    ],
)
def test_a_changed_input_breaks_the_constraint_that_guards_it(case, name, row):
    circuit, inputs = circuit_of(job_of(case)), job_of(case).inputs(0)
    inputs[name] = inputs[name].copy()
    inputs[name].reshape(-1, 4)[-1, 0] ^= 1
    assert circuit.first_failure(circuit.witness(inputs)).name == row


@pytest.mark.parametrize("case", SMALL_CASES)
def test_a_device_synthesizes_filecoins_assignment(case, device, either_lane_order):
    circuit, stream = circuit_of(job_of(case)), device.stream()
    structure, packed = circuit.structure, circuit.pack(job_of(case).inputs(0))
    assert len(packed) < structure.wire_count // 50
    loaded, witness = (
        LoadedStructure(structure, stream, device.empty),
        device.empty(structure.field, structure.wire_count),
    )
    stream.fill(witness, 0xFF)
    loaded.place(stream, stream.to_device(structure.field, packed), witness)
    loaded.synthesize(stream, witness)
    digest = hashlib.sha256(np.ascontiguousarray(stream.to_host(witness))).hexdigest()
    assert digest == case_json(case, "facts-0.json")["sha256_assignment"]
