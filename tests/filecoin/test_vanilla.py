"""Reading, checking and fabricating vanilla proofs."""

import base64
import dataclasses
import json
import re

import numpy as np
import pytest

from prover import InputError, filecoin
from prover.filecoin import FaultError, Shape, Statement
from prover.filecoin.parameters import REGISTERED_PROOFS, registered_proof
from prover.filecoin.poseidon import Poseidon
from prover.filecoin.vanilla import bincode, c1
from prover.files.source import Source
from tests.chaos import ChaoticDevice
from tests.filecoin.cases import PUBLISHED_WINDOW, SMALL_CASES, job_of, statement_of, vanilla_of
from tests.service import stand_ins


def contents_of(case):
    return [path.read_bytes() for path in vanilla_of(case)]


def as_given(statement):
    return dataclasses.replace(statement, sectors=None, comm_r=None, comm_d=None, ticket=None, seed=None)


def same_inputs(job, other):
    ours, theirs = job.inputs(0), other.inputs(0)
    return all(np.array_equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("case", [*SMALL_CASES, "winning-32g", PUBLISHED_WINDOW])
def test_filecoins_vanilla_proofs_pass_and_complete_the_statement(case, device):
    statement = statement_of(case)
    assert filecoin.read_job(as_given(statement), contents_of(case)[::-1], device).statement == statement


@pytest.mark.slow
def test_a_32_gib_c1_passes_and_is_written_back_byte_for_byte(device):
    (text,) = contents_of("porep-32g")
    assert filecoin.read_job(statement_of("porep-32g"), text, device).partition_count == 10
    assert c1.write_c1(c1.C1(Source.in_memory("c1", text))._read(text, 0, is_last=True)) == text


SMALL_ENTRIES = [
    e for e in REGISTERED_PROOFS if e.shape.sector_size <= (2 << 10 if e.synthetic or e.non_interactive else 8 << 20)
]


@pytest.mark.parametrize("entry", [*SMALL_ENTRIES, registered_proof("winning", 4)], ids=lambda entry: entry.name)
def test_fabricated_proofs_pass(entry):
    statement, vanilla = filecoin.fabricate(entry, sectors=3)
    job = filecoin.read_job(as_given(statement), vanilla[::-1])
    assert job.statement == statement
    assert [job.public_inputs(k) for k in range(job.partition_count)] == filecoin.public_inputs(statement)


def test_fabricated_data_differs_between_challenges_and_between_neighbours():
    job = filecoin.read_job(*filecoin.fabricate(Shape("snap", "8MiB")))
    paths = [job.partition(k).data for k in range(job.partition_count)]
    leaves = np.concatenate([each.leaf for each in paths])
    assert len(np.unique(leaves, axis=0)) > 0.9 * len(leaves)
    assert all((each.leaf != each.siblings[:, 0]).any(axis=-1).all() for each in paths)


def test_a_device_hashes_paths_in_batches_as_the_host_does(device, monkeypatch):
    device = device if device.is_gpu else ChaoticDevice(seed=1)
    for name, value in ("_FEWEST_FOR_DEVICE", 1), ("_BATCH_SIBLINGS", 40 * 71):
        monkeypatch.setattr(Poseidon, name, value)
    monkeypatch.setattr(device, "is_gpu", True)
    partition = filecoin.read_job(*filecoin.fabricate(shape := Shape("winning", "64GiB"))).partition(0)
    assert (Poseidon(device).roots(partition.paths, shape.arities) == partition.comm_r_last[0]).all()


def with_flipped(case, number, *fields):
    """The case's bincode proofs, with a bit flipped at the end of these fields and indices in one of them."""
    contents, layout = contents_of(case), bincode.layout_of(statement_of(case).shape)
    target = records = np.frombuffer(bytearray(contents[number]), layout)
    for field in fields[:-1]:
        target = target[field]
    target[fields[-1]] ^= 1
    return [records.tobytes() if i == number else content for i, content in enumerate(contents)]


@pytest.mark.parametrize(
    ("case", "number", "fields", "message"),
    [
        ("window-2k", 1, ("paths", "siblings 1", (0, 7, 3, 2)), "sector 2, challenge 7: the path does not lead"),
        ("window-2k", 0, ("paths", "leaf", (0, 9, 0)), "sector 1, challenge 9: the path does not lead"),
        ("window-2k", 0, ("paths", "position 0", (0, 2)), "sector 1, challenge 2: the path is not the challenged"),
        ("window-2k", 1, ("comm_c", (0, 0)), "sector 2: comm_c and comm_r_last do not hash"),
        ("window-2k", 1, ("comm_r", (0, 0)), "sector 2: its comm_r is not the statement's"),
        ("winning-2k", 0, ("paths", "root", (0, 65, 1)), "sector 1, challenge 65: the path does not lead"),
        ("snap-2k", 0, ("challenges", "old", "leaf", (0, 4, 0)), "partition 0, challenge 4: the old replica's path"),
        ("snap-2k", 0, ("challenges", "new", "siblings 0", (0, 5, 0, 0)), "challenge 5: the new replica's path"),
        ("snap-2k", 0, ("challenges", "data", "siblings 5", (0, 6, 0, 0)), "challenge 6: the data's path"),
        ("snap-2k", 0, ("apex", (0, 3, 0)), "partition 0: the apex leaves"),
        ("snap-2k", 0, ("comm_c", (0, 3)), "partition 0: comm_c and the old"),
    ],
)
def test_a_false_post_or_update_is_refused_with_its_place(case, number, fields, message):
    with pytest.raises(FaultError, match=message) as caught:
        filecoin.read_job(statement_of(case), with_flipped(case, number, *fields))
    assert (caught.value.sectors, caught.value.partition) == (((), 0) if case == "snap-2k" else ((number + 1,), None))


def test_every_faulty_sector_is_named_so_that_the_next_try_passes():
    statement, vanilla = filecoin.fabricate(Shape("window", "2KiB"), sectors=5)
    for row in 1, 4:
        vanilla[row] = vanilla[row][:-1] + bytes([vanilla[row][-1] ^ 1])
    with pytest.raises(FaultError, match=r"sector 2: .*also faulty: 5") as caught:
        filecoin.read_job(as_given(statement), vanilla)
    sound = [content for number, content in enumerate(vanilla, 1) if number not in caught.value.sectors]
    assert filecoin.read_job(as_given(statement), sound).partition_count == 2


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ("comm_d_proofs data Single leaf 0", "the data's path does not lead"),
        ("comm_r_last_proof data Single path path 1 index", "a path is not that of the challenged node"),
        ("comm_r_last_proof data Single path path 1 hashes 2 0", "the replica's path does not lead"),
        ("replica_column_proofs drg_parents 3 column rows 1 0", "the labels of DRG parent 3 do not hash"),
        ("replica_column_proofs exp_parents 7 inclusion_proof data Single leaf 0", "the path of expander parent 7"),
        ("labeling_proofs 1 parents 36 0", "the labeling proof of layer 2"),
        ("encoding_proof node", "the encoding proof"),
    ],
)
def test_a_false_c1_is_refused_with_its_place(route, message):
    document = json.loads(contents_of("porep-2k")[0])
    target = document["vanilla_proofs"]["StackedDrg2KiBV1"][0][1]
    *steps, last = (int(step) if step.isdigit() else step for step in route.split())
    for step in steps:
        target = target[step]
    target[last] ^= 1
    with pytest.raises(FaultError, match=f"sector 1, partition 0, challenge 1: {message}"):
        filecoin.read_job(statement_of("porep-2k"), json.dumps(document).encode())


@pytest.mark.parametrize(
    ("shape", "hash_name", "message"),
    [
        (Shape("porep", "2KiB"), "label_of", "the label of layer 1 is not the hash"),
        (Shape("porep", "2KiB"), "encoded", "is not the data plus the last label"),
        (Shape("snap", "2KiB"), "encoded", "does not encode the data"),
    ],
)
def test_sound_trees_over_wrong_nodes_are_refused(shape, hash_name, message, monkeypatch):
    from prover.filecoin.vanilla import hashing

    with monkeypatch.context() as patch:
        true_hash = getattr(hashing, hash_name)
        patch.setattr(hashing, hash_name, lambda *arguments: true_hash(*arguments) ^ np.uint64([1, 0, 0, 0]))
        statement, vanilla = filecoin.fabricate(shape)
    with pytest.raises(FaultError, match=message):
        filecoin.read_job(statement, vanilla)


@pytest.mark.parametrize(
    ("case", "change", "error", "message"),
    [
        ("window-2k", {"randomness": bytes(32)}, FaultError, "check the randomness"),
        ("window-2k", {"sector_size": "8MiB", "registered_proof": None}, InputError, "length of a 2KiB WindowPoSt"),
        ("window-2k", {"sectors": {1: bytes(32)}}, InputError, "sector 2 is not in the statement"),
        ("winning-2k", {"kind": "window", "registered_proof": None}, InputError, "check the kind of proof"),
        ("porep-2k", {"miner": 1001}, FaultError, "check the miner"),
        ("porep-2k", {"sector": 2}, FaultError, "check the miner and the sector"),
        ("porep-2k", {"seed": bytes(32)}, FaultError, "seed is not the statement's"),
        ("porep-2k", {"sector_size": "32GiB", "registered_proof": None}, InputError, "sector size is 2048"),
        ("snap-2k", {"comm_d_new": bytes(32)}, FaultError, "does not lead to comm_d_new"),
        ("snap-2k", {"comm_r_old": None}, InputError, "--comm-r-old"),
    ],
)
def test_another_statement_is_refused_with_its_cause(case, change, error, message):
    with pytest.raises(error, match=message):
        filecoin.read_job(dataclasses.replace(statement_of(case), **change), vanilla_of(case))


@pytest.mark.parametrize(
    ("case", "damage", "message"),
    [
        ("window-2k", lambda data: [data[:-1]], "vanilla proof 0: is truncated"),
        ("window-2k", lambda data: [data + b"?"], "is too long"),
        ("window-2k", lambda data: [data, data], "sector 1 has two vanilla proofs"),
        ("window-2k", lambda data: [], "at least one"),
        ("window-2k", lambda data: [data[:48] + b"\xff" * 8 + data[56:]], "18,446,744,073,709,551,615 where"),
        ("window-2k", lambda data: [1], "cannot be of type int; give a path or bytes"),
        ("window-2k", lambda data: [b'["AAAA", 1]'], "not a JSON list of strings"),
        ("window-2k", lambda data: [b'["AAAA", "AA?A"]'], "item 1: is truncated, or is text that is neither"),
        ("snap-2k", lambda data: [data, data], "has 1 vanilla proofs, not 2"),
        ("porep-2k", lambda data: [data, data], "and then aggregate"),
        ("porep-2k", lambda data: [data[:-1]], "is truncated"),
        ("porep-2k", lambda data: [b'{"a":' * 100_000], "is not JSON"),
        ("porep-2k", lambda data: [b'{"a": [' + b"0," * (4 << 20) + b"0]}"], "not the output of commit phase 1"),
        ("porep-2k", lambda data: [data.replace(b"V1_1", b"V1_2_Feat_NonInteractivePoRep")], "1 partitions where"),
        ("porep-2k", lambda data: [re.sub(rb'"rows":\[\[.*?\],', b'"rows":[', data)], "1 layers where"),
        ("porep-2k", lambda data: [re.sub(rb'"seed":\[.*?\]', b'"seed":-1', data)], "is not JSON"),
        ("porep-2k", lambda data: [re.sub(rb'"seed":\[.*?\]', b'"seed":1', data)], "is not where it should be"),
    ],
)
def test_a_malformed_input_gets_one_clear_line(case, damage, message):
    with pytest.raises(InputError, match=message):
        filecoin.read_job(as_given(statement_of(case)), damage(contents_of(case)[0]))


def base64_list(contents):
    return json.dumps([base64.b64encode(content).decode() for content in contents])


TEXT_FORMS = {
    "a list": lambda contents: base64_list(contents).encode(),
    "a list in UTF-16": lambda contents: f"{base64_list(contents)}\r\n".encode("utf-16"),
    "hexadecimal": lambda contents: [f"0x{content.hex()}\n".encode() for content in contents],
    "lines of base64": lambda contents: [base64.encodebytes(content) for content in contents],
    "a newline": lambda contents: [content + b"\n" for content in contents],
}


@pytest.mark.parametrize("case", SMALL_CASES)
@pytest.mark.parametrize("form", TEXT_FORMS)
def test_the_text_forms_of_lotus_and_curio(case, form):
    assert same_inputs(filecoin.read_job(statement_of(case), TEXT_FORMS[form](contents_of(case))), job_of(case))


def wrapped(text, **others):
    return json.dumps({"SectorNum": 1, "Phase1Out": base64.b64encode(text).decode(), "SectorSize": 2048} | others)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: wrapped(text).encode(),
        lambda text: wrapped(text, SectorNum=None).encode(),
        lambda text: wrapped(text).replace("/", "\\/").encode("utf-16"),
        lambda text: json.dumps(json.loads(text), indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_a_c1_may_be_wrapped_or_saved_again(resave):
    statement = Statement("porep", miner="f01000", sector=1, api_version="1.1")
    assert same_inputs(filecoin.read_job(statement, resave(contents_of("porep-2k")[0])), job_of("porep-2k"))


def test_a_wrapper_gives_the_sectors_number_and_must_agree_with_the_statement():
    text = wrapped(contents_of("porep-2k")[0]).encode()
    assert filecoin.read_job(Statement("porep", miner=1000), text).statement == statement_of("porep-2k")
    with pytest.raises(InputError, match="its sector is 1, not 2"):
        filecoin.read_job(Statement("porep", miner=1000, sector=2), text)


@pytest.fixture
def three_partitions(device, monkeypatch, tmp_path):
    """A PoRep of several partitions, and a prover of a stand-in circuit that records which of them it is given."""
    monkeypatch.setattr(Shape, "partitions", lambda *_: 3)
    statement, (text,) = filecoin.fabricate(shape := Shape("porep", "2KiB"))
    circuit = stand_ins.circuit_with(len(filecoin.public_inputs(statement)[0]))
    monkeypatch.setattr("prover.filecoin.proving.circuit_for", lambda *_: circuit)
    given = []

    def inputs(job, number):
        given.append(job.partition(number).data.index.tolist())
        return stand_ins.inputs_of(job, number)

    monkeypatch.setattr(filecoin.Job, "inputs", inputs)
    filecoin.setup(shape, tmp_path, device=device)
    with filecoin.open_prover(shape, tmp_path, device=device) as prover:
        yield statement, text, prover, given


def test_a_prover_starts_on_the_first_partition_while_the_others_are_read(three_partitions, tmp_path):
    statement, text, prover, given = three_partitions
    job = filecoin.read_job(as_given(statement), wrapped(text).encode(), prover=prover)
    challenges = [job.partition(number).data.index.tolist() for number in range(3)]
    assert given == challenges[:1]
    assert filecoin.verify(statement, filecoin.prove(job, prover), tmp_path)
    assert given == challenges


def test_partitions_that_share_a_pass_over_the_key_start_together(three_partitions, monkeypatch):
    statement, text, prover, given = three_partitions
    plan = dataclasses.replace(prover.memory_plan, shared_pass=16, resident=dict.fromkeys(prover.memory_plan.sizes, 0))
    monkeypatch.setattr(type(prover), "memory_plan", plan)
    filecoin.read_job(as_given(statement), wrapped(text).encode(), prover=prover)
    assert given == []


@pytest.mark.parametrize(("partition", "started"), [(0, 0), (2, 1)])
def test_a_faulty_sector_gets_no_job_though_its_first_partition_was_started(three_partitions, partition, started):
    statement, text, prover, given = three_partitions
    document = json.loads(text)
    document["vanilla_proofs"]["StackedDrg2KiBV1"][partition][1]["encoding_proof"]["node"] ^= 1
    with pytest.raises(FaultError, match=f"partition {partition}, challenge 1"):
        filecoin.read_job(statement, json.dumps(document, separators=(",", ":")).encode(), prover=prover)
    assert len(given) == started
