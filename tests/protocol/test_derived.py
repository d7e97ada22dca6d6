"""Derived keys change the work of a proof, and never the proof."""

import random
import shutil

import numpy as np
import pytest

from field import FrVector
from field.device import DeviceError
from field.parameters import BLS12_381
from msm.buckets import Buckets
from prover import DerivedKeyWarning, InputError, ProofError, Prover, UnsatisfiedError, derive, setup
from prover.formats.convention import CONVENTIONS
from prover.formats.derived import open_derived, write_derived
from prover.memory import plan as memory_plan
from prover.protocol import key_pieces
from prover.protocol.derived import derive as deriving
from prover.protocol.derived import folding
from prover.protocol.derived.check import check_derived
from prover.protocol.derived.source import DerivedSource
from prover.protocol.key import KeyFileSource
from prover.protocol.key_pieces import query_pieces, write_key
from prover.protocol.keygen import piecewise
from prover.protocol.keygen.setup import Setup
from prover.protocol.plain import plain_quotient
from prover.r1cs import source
from prover.r1cs.analysis import densities_of, product_of
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.solve import random_solution
from tests import command
from tests.cases import CASE, CASES, bn254_file, data_file
from tests.formats.test_mutations import MEMORY_CAP, ROUNDS, damaged
from tests.pipeline.support import (
    FIRST_PRODUCT_WIRE,
    FIXED,
    Workload,
    accounts,
    assert_whole,
    chaotic,
    eventually,
    expected_of,
    prove,
    prove_each,
)
from tests.pipeline.test_synthesis import inputs_for, squares
from tests.reference import EDGE_CIRCUITS, write_files
from tests.reference.circuits import with_products
from tests.traced_memory import traced_peak

groth16 = command.groth16


def derived_prover(key, device, **options):
    prover = Prover(key, device=device, **options)
    assert prover._engine.key.derived
    return prover


@pytest.fixture(scope="module")
def workload(device, tmp_path_factory):
    workload = Workload.write("bellman", tmp_path_factory.mktemp("derived"))
    derive(workload.samples[0].files.key, workload.samples[0].files.r1cs, device=device)
    return workload


@pytest.fixture
def copied(workload, tmp_path):
    """The key, its derived key and its circuit, to spoil."""
    shutil.copytree(workload.samples[0].files.key.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path / "circuit.params", tmp_path / "circuit.params.derived", tmp_path / "circuit.r1cs"


def pytest_generate_tests(metafunc):
    if "case" in metafunc.fixturenames:  # deriving a larger key takes the CPU minutes
        small = ("multiplier", "no_public")
        on_cpu = metafunc.config.getoption("--device") == "cpu"
        cases = [case for case in CASES if case.files["r1cs"] and (case.name in small or not on_cpu)]
        metafunc.parametrize("case", cases, ids=str)


@pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")
def test_proofs_are_those_of_snarkjs_and_bellman(device, case, tmp_path):
    derive(key := shutil.copy(case.key, tmp_path), case.r1cs, device=device)
    with derived_prover(key, device, r1cs=case.r1cs if case.convention == "bellman" else None) as prover:
        proof = prover.prove(case.witness, insecure_blinding=FIXED)
    written = proof.to_bytes() if case.convention == "bellman" else proof.to_json().encode()
    assert written == case.proof_fixed.read_bytes()


@pytest.mark.filterwarnings("ignore::prover.ForgeableKeyWarning")
def test_a_key_on_bn254_gives_the_same_proof(device, tmp_path):
    key, r1cs, witness = (bn254_file("ark_circom20", name) for name in ("circuit.zkey", "circuit.r1cs", "witness.wtns"))
    with Prover(key, device=device) as prover:
        expected = prove(prover, witness)
    derive(key := shutil.copy(key, tmp_path), r1cs, device=device)
    with derived_prover(key, device) as prover:
        assert prove(prover, witness) == expected


@pytest.mark.parametrize("convention", ["snarkjs", "bellman"])
@pytest.mark.parametrize("name", EDGE_CIRCUITS)
def test_edge_circuits_in_batches(device, name, convention, tmp_path):
    files = write_files(EDGE_CIRCUITS[name], convention, tmp_path)
    derive(files.key, files.r1cs, device=device)
    with derived_prover(files.key, device, r1cs=files.r1cs) as prover:
        assert prove_each(prover, [files.witness] * 3 + [files.assignment]) == [files.setup.proof(*FIXED)] * 4


def test_it_streams_and_serves_a_replaced_msm(device, workload):
    samples = workload.in_turns(4)
    with workload.streaming_prover(chaotic(device)) as prover:
        assert prove_each(prover, [each.evaluated() for each in samples]) == expected_of(samples)
        assert {"a'b", "ab'"} <= (names := {span.name for span in prover.timeline.spans}) and "C.w" not in names
    with workload.prover(device, msm=lambda points, scalars: (points * scalars).sum()) as prover:
        assert prove(prover, samples[1].witness()) == samples[1].expected


@pytest.mark.parametrize("options", [{"r1cs": None}, {"quotient": plain_quotient}], ids=["no circuit", "own quotient"])
def test_a_prover_that_cannot_use_it_works_without(device, workload, options):
    with workload.prover(device, **options) as prover:
        assert prove(prover, workload.samples[0].evaluated()) == workload.samples[0].expected


def test_a_false_witness_is_blamed_on_its_row(device, workload):
    witness = workload.samples[0].witness()
    witness[FIRST_PRODUCT_WIRE + 2 + 9, 0] ^= np.uint64(1)
    with workload.prover(device) as prover, pytest.raises(UnsatisfiedError) as with_it:
        prover.prove(witness)
    with workload.prover(device, quotient=plain_quotient) as prover, pytest.raises(UnsatisfiedError) as without:
        prover.prove(witness)
    assert str(with_it.value) == str(without.value)


def test_rows_of_zeros_have_no_term_in_h(device, tmp_path):
    """Each row is (1 - x) x = 0, with the constant in A."""
    bits = [random.Random(at).randrange(2) for at in range(20)]
    circuit = with_products(0, bits, [([(0, 1), (1 + at, -1)], [(1 + at, 1)]) for at in range(20)])
    files, seen = write_files(circuit, "bellman", tmp_path), []
    derive(files.key, files.r1cs, device=device)

    def watch(points, scalars):
        seen.append(scalars.tolist())
        return (points * scalars).sum()

    with derived_prover(files.key, device, r1cs=files.r1cs, msm=watch) as prover:
        prover.prove(files.witness)
    assert [int(scalar != 0) for scalar in seen[-1][:20]] == bits
    assert len(seen[-1]) == 21


def test_a_large_proof_leaves_those_rows_out_of_its_msm(device, tmp_path, monkeypatch):
    for name in ("_ON_A_GPU", "_ON_THE_CPU"):
        monkeypatch.setattr(memory_plan, name, getattr(memory_plan, name)._replace(batch_points=1, two_msms=1))
    bits = [random.Random(at).randrange(2) for at in range(20)]
    circuit = with_products(0, bits, [([(0, 1), (1 + at, -1)], [(1 + at, 1)]) for at in range(20)])
    files, sorted_counts = write_files(circuit, "bellman", tmp_path), []
    derive(files.key, files.r1cs, device=device)
    add_digits = Buckets.add_digits

    def watch(self, points, scalars, stride, wires, members, swept):
        sorted_counts.append(len(members))
        add_digits(self, points, scalars, stride, wires, members, swept)

    with derived_prover(files.key, device, r1cs=files.r1cs) as prover:
        monkeypatch.setattr(Buckets, "add_digits", watch)
        assert prove_each(prover, [files.witness] * 3) == [files.setup.proof(*FIXED)] * 3
    assert set(sorted_counts) == {sum(bits) + 1}  # and the row of the constant input


@pytest.mark.parametrize("convention", CONVENTIONS.values(), ids=str)
@pytest.mark.parametrize("structured", [False, True])
def test_the_secrets_give_the_same_derived_key(device, convention, structured, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_LEAST_STRUCTURED_ROWS", 1 if structured else 2**30)
    monkeypatch.setitem(piecewise.PIECE, device.is_gpu, 24)
    circuit, stream, path = squares(), device.stream(), tmp_path / f"key{convention.suffix}"
    system = source.system_of(circuit)
    with path.open("wb") as file:
        write_key(file, stream, Setup(stream, circuit.constraints, convention, densities_of(system), random.Random(1)))
    file = open_derived(derive(path, circuit, device=device), system.curve)
    from_secrets = Setup(stream, system, convention, densities_of(system), random.Random(1), derived=True)
    for query, section in file.sections.items():
        points = b"".join(stream.to_host(piece).tobytes() for _, piece in query_pieces(stream, from_secrets, query))
        assert points == file.source.read(section.offset, section.end - section.offset)
    with derived_prover(path, device, r1cs=circuit) as prover:
        assert prover.prove(inputs_for(3))
    assert fingerprint(circuit.structure) == fingerprint(circuit.constraints)


@pytest.mark.parametrize("folded", ["", "a", "b", "ab"])
def test_only_a_constant_that_many_rows_have_is_folded(device, folded, tmp_path, monkeypatch):
    """Both sides have the constant, in one row of four or in all. Every vector goes in pieces."""
    monkeypatch.setattr(folding, "_LEAST_FOLDED_SHARE", 0.5)
    monkeypatch.setitem(key_pieces._PIECE_POINTS, device.is_gpu, 3)
    rows = [[[(1 + at, 1)] + [(0, 5 + at)] * (side in folded or not at) for side in "ab"] for at in range(4)]
    files = write_files(with_products(1, [3, 0, 1, 7], rows), "bellman", tmp_path)
    assert open_derived(derive(files.key, files.r1cs, device=device), BLS12_381).folded == folded
    assert "gives the same proofs" in check_derived(files.key, files.r1cs, device)
    with derived_prover(files.key, device, r1cs=files.r1cs) as prover:
        assert prove(prover, files.witness) == files.setup.proof(*FIXED)


def test_one_of_version_1_still_serves(device, tmp_path):
    case = CASE["no_public"]
    key = shutil.copy(case.key, tmp_path)
    shutil.copy(data_file("release/no_public.zkey.derived"), f"{key}.derived")
    assert "gives the same proofs" in check_derived(key, case.r1cs, device)
    with derived_prover(key, device) as prover:
        assert prover.prove(case.witness, insecure_blinding=FIXED).to_json().encode() == case.proof_fixed.read_bytes()


def assert_set_aside(key, r1cs, device, cause, sample=None):
    with pytest.warns(DerivedKeyWarning, match=cause) as said, Prover(key, r1cs=r1cs, device=device) as prover:
        assert not sample or prove_each(prover, [sample.witness()] * 3) == [sample.expected] * 3
        assert not prover._engine.key.derived
    assert [str(each.message) for each in said] == [prover.set_aside]
    assert eventually(lambda: accounts(prover) == (0, 0))


def test_a_stale_one_is_set_aside_by_name(device, workload, copied):
    key, derived, r1cs = copied
    constraints = source.constraints_of(r1cs)
    constraints.c.coefficient_ids[-1] ^= 1
    assert_set_aside(key, constraints, device, r"circuit.params.derived: is stale.*another circuit")
    derived.write_bytes(derived.read_bytes()[:8] + bytes(32) + derived.read_bytes()[40:])
    cause = r"circuit.params.derived: is stale.*another key.*groth16 derive"
    assert_set_aside(key, r1cs, device, cause, workload.samples[0])


def alter(derived, wire):
    """L gets another point for the wire, and the checksum is made to fit."""
    file = open_derived(derived, BLS12_381)
    h, l = np.split(np.fromfile(derived, np.uint64, offset=112).reshape(-1, 12), [file.sections["h"].count])  # noqa: E741
    l[wire] = h[0]
    with derived.open("wb") as out:
        write_derived(out, file.key_digest, file.circuit_digest, h, l, file.folded)


@pytest.mark.parametrize("overlap", [True, False])
def test_an_altered_one_is_set_aside_when_a_proof_first_shows_it(device, workload, copied, overlap):
    key, derived, r1cs = copied
    alter(derived, 3)  # which is zero in the first sample alone
    samples = workload.in_turns(7)
    least = workload.least("gpu_memory", device, quotient=plain_quotient)  # without the derived key
    with derived_prover(key, chaotic(device), r1cs=r1cs, overlap=overlap, gpu_memory=least) as prover:
        assert (prove(prover, samples[0].witness()), prover.set_aside) == (samples[0].expected, None)
        with pytest.warns(DerivedKeyWarning, match=r"circuit\.params\.derived: a proof failed with it") as said:
            assert prove_each(prover, [each.files.witness for each in samples]) == expected_of(samples)
        assert (len(said), prover._engine.key.derived) == (1, None)
        assert_whole(prover)


def test_check_and_info_name_an_altered_or_damaged_one(groth16, copied):
    key, derived, r1cs = copied
    assert "circuit.params.derived gives the same proofs" in groth16("check", key, "--r1cs", r1cs).stdout
    assert "circuit.params.derived, whole" in groth16("info", key).stdout
    alter(derived, 3)
    assert "add --r1cs" in groth16("check", key).stdout
    refusal = groth16("check", key, "--r1cs", r1cs)
    assert refusal.code == 2 and "circuit.params.derived: its points are not those" in refusal.stderr
    derived.write_bytes(derived.read_bytes()[:-96] + bytes(96))
    refusal = groth16("check", key)
    assert refusal.code == 2 and "circuit.params.derived: is damaged" in refusal.stderr
    assert "circuit.params.derived: is damaged" in groth16("info", key).stdout


@pytest.mark.filterwarnings("error::prover.DerivedKeyWarning")
def test_a_false_witness_does_not_cost_a_zkey_its_derived_key(device, tmp_path):
    files = write_files(circuit := with_products(1, [3, 4], [([(1, 1)], [(2, 1)])]), "snarkjs", tmp_path)
    derive(files.key, files.r1cs, device=device)
    with derived_prover(files.key, device) as prover:
        with pytest.raises(ProofError, match="may not satisfy the circuit"):
            prover.prove([*circuit.witness[:-1], 13])
        assert prove(prover, files.witness) == files.setup.proof(*FIXED)
        assert prover._engine.key.derived


@pytest.mark.parametrize("convention", ["snarkjs", "bellman"])
def test_derive_refuses_a_circuit_that_differs_in_c_alone(device, workload, convention, tmp_path):
    files = write_files(workload.samples[0].circuit, convention, tmp_path)
    for term in (0, -1):
        constraints = source.constraints_of(files.r1cs)
        constraints.c.coefficient_ids[term] ^= 1
        with pytest.raises(InputError, match="its constraints differ from those in"):
            derive(files.key, constraints, device=device)


def test_a_wrong_result_is_not_written(device, tmp_path, monkeypatch):
    files = write_files(with_products(1, [3, 4], [([(1, 1)], [(2, 1)])]), "bellman", tmp_path)
    monkeypatch.setattr(deriving, "add_transposed", lambda *_: None)
    with pytest.raises(DeviceError, match="wrong derived key"):
        derive(files.key, files.r1cs, device=device)
    assert not list(tmp_path.glob("*.derived*"))


@pytest.mark.parametrize("r1cs", [case.r1cs for case in CASES if case.name in ("mixed", "mimc")], ids=["mixed", "mimc"])
def test_a_random_solution_holds_in_every_row_and_is_not_trivial(r1cs):
    constraints = source.constraints_of(r1cs)
    vectors = random_solution(constraints)
    sides = (product_of(constraints, side, each.to_limbs()) for side, each in zip("abc", vectors, strict=True))
    a, b, c = (FrVector.from_limbs(side, device="cpu") for side in sides)
    assert (a * b == c).all() and any(c.tolist())


def test_seeded_damage_is_set_aside_by_name(device, copied):
    key, derived, r1cs = copied
    whole, generator, header, point = derived.read_bytes(), random.Random(0), 112, 96
    first, second = whole[header : header + point], whole[header + point : header + 2 * point]
    contents = [whole[:-1], whole + b"\0", whole[:50], b""]
    contents += [whole[:header] + start + whole[header + 2 * point :] for start in (second + first, bytes(2 * point))]
    for at in [*range(0, header, 4), *(generator.randrange(header, len(whole)) for _ in range(6))]:
        contents.append(whole[:at] + bytes([whole[at] ^ 1 << generator.randrange(8)]) + whole[at + 1 :])
    contents += [whole[:at] + bytes([whole[at] ^ 0x80]) + whole[at + 1 :] for at in range(3, header, 4)]  # huge counts
    contents += filter(whole.__ne__, (damaged(derived, seed) for seed in range(ROUNDS // 8)))
    system = source.system_of(r1cs)
    for index, content in enumerate(contents):
        derived.write_bytes(content)
        with traced_peak() as peak:
            with pytest.raises(InputError, match=r"circuit\.params\.derived: .*groth16 derive"):
                (opened := DerivedSource(KeyFileSource(key))).check_circuit("the circuit", system)
                opened.check_sums()
            assert peak() < MEMORY_CAP
        if index % 5 == 0:
            assert_set_aside(key, r1cs, device, r"circuit\.params\.derived: .*groth16 derive")


def test_the_command_replaces_a_damaged_one_and_refuses_another_circuit(device, groth16, workload, copied, tmp_path):
    key, derived, r1cs = copied
    whole = derived.read_bytes()
    derived.write_bytes(b"damaged")
    assert groth16("derive", key, r1cs).code == 0
    assert derived.read_bytes() == whole
    files = write_files(workload.samples[0].circuit, "snarkjs", tmp_path / "snarkjs")
    constraints = source.constraints_of(r1cs)
    constraints.b.coefficient_ids[0] ^= 1
    with pytest.raises(InputError, match="its constraints differ from those in"):
        derive(files.key, constraints, device=device)
    assert not list(files.key.parent.glob("*.derived*"))


def test_a_new_setup_warns_of_the_old_derived_key(device, workload, tmp_path):
    (tmp_path / "key.params.derived").touch()
    with pytest.warns(UserWarning, match=r"key\.params\.derived is an earlier key's"):
        setup(workload.samples[0].files.r1cs, tmp_path / "key.params", device=device)
