import json
import re

import pytest

from field import Fr, get_device
from prover import InputError
from prover.filecoin.parameters import SHAPES, Shape, registered_proof, registered_proof_for
from prover.filecoin.poseidon import Poseidon
from tests.cases import data_file


def test_every_key_has_the_name_that_mainnet_gives_it():
    published = json.loads(data_file("filecoin/published/parameters.json").read_text())
    for shape in SHAPES:
        assert published[f"{shape.parameter_id}.params"]["sector_size"] == shape.sector_size
    assert len({shape.parameter_id for shape in SHAPES}) == len({shape.key_name for shape in SHAPES}) == 20


def test_poseidon_gives_filecoins_hashes():
    poseidon = Poseidon(get_device())
    vectors = re.findall(r"(\d+) Scalar\((\w+)\)", data_file("filecoin/poseidon.txt").read_text())
    assert len(vectors) == 4
    for arity, expected in vectors:
        preimages = Fr.pack([*range(int(arity))] * 70, montgomery=False).reshape(70, -1, 4)
        assert Fr.unpack(poseidon(preimages), montgomery=False) == [int(expected, 16)] * 70


def test_registered_proofs_are_found_by_number_name_or_version():
    assert registered_proof("porep", 8) == registered_proof("porep", "StackedDrg32GiBV1_1")
    assert registered_proof_for(Shape("porep", "32 GiB")).number == 8
    assert registered_proof_for(Shape("porep", "32g"), "1.2").synthetic
    assert registered_proof("porep", "StackedDrg32GiBV1_2_Feat_NonInteractivePoRep").partitions() == 126
    assert registered_proof_for(Shape("window", 2048)).number == 10
    assert registered_proof("snap", 4).shape.key_name == "snap-64g"


@pytest.mark.parametrize(
    ("kind", "which", "message"),
    [
        ("porep", 20, "give 0 to 19"),
        ("window", 3, "give 5 to 14"),
        ("post", 3, "not a kind of proof"),
    ],
)
def test_other_proofs_are_refused_by_name(kind, which, message):
    with pytest.raises(InputError, match=message):
        registered_proof(kind, which)
