import json
import struct
import warnings
from decimal import Decimal

import numpy as np
import pytest

from field.bn254 import Fr
from field.parameters import BN254
from prover import InputError
from prover.circom import WitnessCalculator, read_inputs
from prover.circom.inputs import signals_of
from prover.circom.signals import Signals, name_hash
from prover.formats.scalars import ints_from_limbs
from tests.circom.support import FACTORS, QUIRKS, QUIRKS_INPUTS

CASES = json.loads(QUIRKS.with_name("cases.json").read_text())
BETTER = {
    'a = "-0x5"': "r-5 6 6 7 9 10",
    "a = 9007199254740993": "9007199254740993 6 6 7 9 10",
    "a = 123456789012345678901234567890": "123456789012345678901234567890 6 6 7 9 10",
    "byte-order mark": "5 6 6 7 9 10",
}
"""Where snarkjs and circom both round a number, or both refuse what has one meaning."""
BLAMED = {"matrix short": "m", "unknown key": "zz", "key main.a": "main.a"}
WARNED = ["a = 9007199", "a = 1234567"]
REFUSED = 'a = ""', 'a = "2188824', 'a = "1157920', "key repeated"
"""snarkjs would prove another value than the one given."""


@pytest.fixture(scope="module")
def outputs():
    calculator = WitnessCalculator(QUIRKS)
    return lambda inputs: ints_from_limbs(calculator(inputs))[1:7]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"][:30])
def test_each_form_gives_its_value_or_names_its_signal(case, outputs, tmp_path):
    (path := tmp_path / "input.json").write_text(case["input_text"])
    answers = BETTER.get(case["name"], "error"), case["snarkjs"], case["circom_js"]
    expected = next((answer for answer in answers if answer[0].isdigit() or answer.startswith("r-")), None)
    if expected and not case["name"].startswith(REFUSED):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert outputs(read_inputs(path)) == [int(word.removeprefix("r")) % BN254.r for word in expected.split()]
        assert ["'a'" in str(each.message) for each in caught] == [True] * case["name"].startswith(tuple(WARNED))
    else:
        with pytest.raises(InputError, match=repr(BLAMED.get(case["name"], "a"))):
            outputs(read_inputs(path))


@pytest.mark.parametrize(
    "change",
    [
        {"a": np.int64(5), "m": np.array([[1, 2], [3, 4]], np.uint8)},
        {"a": Fr(5), "m": range(1, 5), "p": (6.0, Decimal(7))},
        {"a": np.array(5), "m": [np.array([True, 2]), ("3", "0x4")], "ps": np.array([[8, 9], [10, 11]], object)},
    ],
)
def test_pythons_own_values_are_taken(change, outputs):
    assert outputs(QUIRKS_INPUTS | change) == [5, 6, 6, 7, 9, 10]


def nested(depth):
    return 5 if depth == 0 else [nested(depth - 1)]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"a": 2.0**60}, "'a' is a float above 2"),
        ({"a": float("nan")}, "'a' is not a whole number"),
        ({"a": Decimal("1e-999999999")}, "'a' is not a whole number"),
        ({"a": Decimal("1e999999999")}, "'a' has more than 1,000 digits"),
        ({"a": "7" * 5000}, "'a' has more than 1,000 digits"),
        ({"a": "\N{ARABIC-INDIC DIGIT FIVE}"}, "'a' is not a whole number"),
        ({"a": BN254.r}, "'a' is not below the modulus r.*--reduce-inputs"),
        ({"m": [1, -BN254.r - 31337, 3, 4]}, "value 1 of the input 'm' is not below"),
        ({"m": ["1", "2", "", "4"]}, "value 2 of the input 'm' is an empty string"),
        ({"a": " "}, "'a' is an empty string"),
        ({"unknown": [{}] * 1000}, "'unknown' holds an empty object"),
        ({"a": b"5"}, "'a' is of the type bytes"),
        ({"a": nested(100)}, "'a' is nested more than 64 deep"),
        ({"m": [1, 2, "31337x", 4]}, "value 2 of the input 'm' is not"),
        ({"ps": [{"u": 8, "v": 9}, 10, 11]}, "'ps' mixes objects and numbers"),
        ({"p.u": 6}, "'p.u' and 'p' overlap"),
        ({"p": {"u": 6, "v": 7}, "p.u": 6}, "'p.u' is given twice"),
        ({"p": {"u": 6}}, "the inputs lack 'p.v'"),
        ({"m[0]": 1}, "give all of 'm' as one list"),
        ({"k" * 100_000: dict.fromkeys(range(3000), 1)}, "name of more than 1,000 characters"),
        ({"k" * 900: [{"u": 1}] * 20_000}, "too many names"),
        ({"x\n" * 499: 1}, r"no input 'x\\nx.{0,200}; remove it$"),
    ],
)
def test_what_is_refused_is_named_without_its_value(change, message, outputs):
    with pytest.raises(InputError, match=message) as caught:
        outputs(QUIRKS_INPUTS | change)
    assert "31337" not in str(caught.value)


def test_buses_in_a_matrix_get_circoms_names():
    assert signals_of({"m": [[{"u": 1}, {"u": [2, 3]}], [{"w": [{"x": 4}]}]]}) == {
        "m[0][0].u": [1],
        "m[0][1].u": [2, 3],
        "m[1][0].w[0].x": [4],
    }


def test_a_misspelt_signal_is_told_with_the_one_that_is_missing():
    with pytest.raises(InputError, match=r"no input 'Q'; the inputs lack 'q'$"):
        WitnessCalculator(FACTORS / "circuit.wasm")({"p": 3, "Q": 5})


def test_sizes_follow_from_the_starts_in_the_table_of_the_first_modules(tmp_path):
    table = b"".join(struct.pack("<QI", *entry) for entry in [(name_hash("b"), 5), (0, 0), (name_hash("a"), 2)])
    signals = Signals.from_table(table, has_sizes=False, count=7, module=tmp_path / "first.wasm")
    assert signals.match({"b": 4, "a": 3}) == ["a", "b"]
    with pytest.raises(InputError, match="'a' has 4 values, but the circuit takes 3"):
        signals.match({"a": 4, "b": 3})


def test_inputs_of_no_values_share_a_start_in_that_table(tmp_path):
    starts = {"v": 2, "a": 2, "u": 3, "b": 3, "last": 4}
    table = b"".join(struct.pack("<QI", name_hash(name), start) for name, start in starts.items())
    signals = Signals.from_table(table, has_sizes=False, count=2, module=tmp_path / "first.wasm")
    assert signals.match({"v": 0, "a": 1, "u": 0, "b": 1, "last": 0}) == ["a", "b"]
    with pytest.raises(InputError, match="the inputs lack"):
        signals.match({"v": 0, "a": 0, "b": 1})


def test_inputs_are_reduced_on_request():
    witness = WitnessCalculator(QUIRKS, reduce_inputs=True)(QUIRKS_INPUTS | {"a": str(3 * BN254.r + 5)})
    assert ints_from_limbs(witness)[1] == 5


def test_signals_may_be_named_like_the_parts_of_a_proof(tmp_path):
    (path := tmp_path / "input.json").write_text('{"pi_a": [1], "IC": 2}', "utf-16")
    assert read_inputs(path) == {"pi_a": [1], "IC": 2}


@pytest.mark.parametrize(
    "text, message",
    [
        pytest.param("[1, 2]", "is a JSON list", id="list"),
        pytest.param('{"a": 1,}', "line 1, column", id="syntax"),
        pytest.param('{"a": 1e99999999999999999999}', "far too long", id="exponent"),
        pytest.param('{"p": {"u": 1, "u": 1}}', "gives 'u' more than once", id="repeated"),
        pytest.param('{"a": ' + "7" * 1001 + "}", "more than 1,000 digits", id="integer"),
        pytest.param('{"a": 1.' + "0" * 1001 + "}", "more than 1,000 digits", id="fraction"),
        pytest.param("{" + '"":0,' * (2**20 + 1), "more than 1,048,576 names", id="names"),
    ],
)
def test_files_that_are_not_inputs(text, message, tmp_path):
    (path := tmp_path / "input.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_inputs(path)
