"""The witness program beside the module, which is its definition."""

import dataclasses
import json
import math
import os
import random
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from field.device.compiling.cache import observe_compiles
from field.parameters import BLS12_381, BN254
from prover import InputError, ProofError
from prover.circom import WitnessCalculator
from prover.circom.program import operations as op
from prover.circom.program.player import Player
from prover.circom.program.stored import NoProgramError, Program
from prover.formats.scalars import ints_from_limbs, limbs_from_ints
from tests.circom.support import FACTORS, QUIRKS, QUIRKS_INPUTS, compile_circuit, edge_values

BINARY = ["+", "-", "*", "/", "**", "<<", ">>", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]
CONSTANTS = 0, 1, 2, 61, 64, 253, 2**31, 2**62, 2**200, -1, -3
EXPRESSIONS = [
    *(f"a {name} b" for name in BINARY),
    *(f"a {name} ({constant})" for name in BINARY for constant in CONSTANTS[name == "/" :]),
    *(f"({constant}) {name} b" for name in BINARY for constant in CONSTANTS),
    *(f"a {name} ({constant})" for name in "\\%" for constant in CONSTANTS[1:]),
    *(text.format(constant) for text in ("a * ({}) + b", "a - b * ({})", "a * b - ({})") for constant in CONSTANTS),
    *("a * b + a", "b + a * a", "a - b * b", "a * b - b"),
    *(f"(a >> ({constant})) & 1" for constant in CONSTANTS),
    *(
        "b != 0 ? a \\ b : 7",
        "b == 0 ? 7 : a % b",
        "-a",
        "!a",
        "~a",
        "(a & 1) * ((a & 1) - 1)",
        "(a & 3) * ((a & 3) - 1)",
    ),
]
# `a & 0` is a constant to the tracer, but not to circom, which would compute with it itself.
OPERATORS = f"""
function each(a, b) {{ var out[{len(EXPRESSIONS)}];
    {" ".join(f"out[{i}] = {text};" for i, text in enumerate(EXPRESSIONS))}
    return out; }}
template Operators() {{
    signal input a, b;
    signal output out[{len(EXPRESSIONS)}], folded[3][{len(EXPRESSIONS)}];
    out <-- each(a, b);
    for (var i = 0; i < 3; i++) {{ if (a == 1) {{ folded[i] <-- each((a & 0) + i - 1, (a & 0) + 65 * i - 3); }} }}
}}
component main = Operators();
"""

FLOW = """
function greater(a, b) {
    for (var i = 3; i >= 0; i--) { if (a[i] > b[i]) { return 1; } if (a[i] < b[i]) { return 0; } }
    return 2;
}
function gcd(a, b) { while (b != 0) { var rest = a % b; a = b; b = rest; } return a; }
function swapped(a, b, times) { for (var i = 0; i < times; i++) { var t = a; a = b; b = t; } return [a, b]; }
function triangle(n) {
    var sum = 0;
    for (var i = 0; i < n; i++) { for (var j = 0; j <= i; j++) { if (j == 5) { return -sum; } sum += j + 1; } }
    return sum;
}
function trimmed(a) {
    var k = 4;
    var out[5];
    while (k > 0 && a[k > 0 ? k - 1 : 0] == 0) { out[k] = 9; k--; }
    for (var i = 0; i < k; i++) { out[i] = a[k - 1 - i]; }
    return out;
}
function fibonacci(n) { if (n < 2) { return n; } return fibonacci(n - 1) + fibonacci(n - 2); }
template IsZero() {
    signal input in;
    signal output out;
    signal inverse <-- in != 0 ? 1 / in : 0;
    out <== 1 - in * inverse;
    in * out === 0;
}
template Scaled(n) { signal input in[2]; signal output out <== n * in[0] * in[1]; }
template Flow() {
    signal input a[4], b[4];
    signal output out[12], pair[2], short[5], sometimes, never;
    out[0] <-- greater(a, b);
    out[1] <-- gcd(a[0], b[0]);
    out[2] <-- triangle(a[1]);
    out[3] <-- fibonacci(b[1]);
    out[4] <-- a[b[2] % 4];
    var table[2][3] = [[1, 2, a[0]], [4, b[0], 6]];
    out[5] <-- table[a[2] % 2][b[3] % 3];
    out[6] <== IsZero()(a[3] - b[3]);
    var filled[8];
    for (var i = 0; i < a[2]; i++) { filled[i] = i + b[0]; }
    out[7] <-- filled[0] + 10 * filled[3] + 100 * filled[6];
    var steps = 0;
    if (a[0] > 2) { if (b[0] > 2) { steps = 1; } else { steps = a[1]; } } else { assert(a[0] != b[0] + 1); }
    out[8] <-- steps;
    component scaled[3];
    for (var i = 0; i < 3; i++) {
        scaled[i] = Scaled(i + 2); scaled[i].in <== [a[i], b[i]]; out[9 + i] <== scaled[i].out;
    }
    pair <-- swapped(a[0], b[0], a[3]);
    short <-- trimmed(a);
    if (b[3] == 1) { sometimes <-- 5; log("b ends in", b[3], "and a in", -a[3]); }
    signal copy[4] <-- [a[0], a[1], b[2] == 7 ? 8 : a[2], a[3]];
    copy === a;
}
component main = Flow();
"""

LIMITED = """
template Limited() {
    signal input steps, place;
    signal output out;
    var sum = 0;
    for (var i = 0; i < steps; i++) { sum += i; }
    var marks[4];
    if (place != 0) { marks[place] = 1; }
    out <-- sum + marks[2];
}
component main = Limited();
"""


@pytest.fixture(autouse=True)
def traced_only_on_request(monkeypatch):
    monkeypatch.setattr("prover.circom.calculator.MODULE_SECONDS", math.inf)


class Both:
    def __init__(self, wasm, **options):
        self.lines = [], []
        self.module, self.program = (WitnessCalculator(wasm, log=lines.append, **options) for lines in self.lines)
        self.route = self.program.prepare()

    def agree(self, inputs):
        """Whether the program gave a witness without the module."""
        outcomes, before = [], self.program._module_seconds
        for calculator in (self.module, self.program):
            try:
                out = np.full((calculator.wire_count, 4), 7, np.uint64)
                outcomes.append(ints_from_limbs(calculator.compute(inputs, out=out)))
            except (InputError, ProofError) as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1], inputs
        assert self.lines[0] == self.lines[1]
        return isinstance(outcomes[1], list) and self.program._module_seconds == before


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    return compile_circuit(tmp_path_factory.mktemp("limited"), LIMITED)


@pytest.mark.parametrize("curve, prime", [(BN254, "bn128"), (BLS12_381, "bls12381")], ids=["bn254", "bls12-381"])
def test_every_operator_at_the_edges(curve, prime, tmp_path):
    both, rng = Both(compile_circuit(tmp_path, OPERATORS, "--prime", prime)), random.Random(1)
    values = edge_values(curve.r)
    pairs = [(value, rng.choice(values)) for value in values] + [(rng.choice(values), value) for value in values]
    pairs += [(value, value) for value in values]
    pairs += [(rng.getrandbits(rng.randrange(254)), rng.randrange(curve.r) >> rng.randrange(254)) for _ in range(60)]
    assert all(both.agree({"a": a, "b": b}) for a, b in pairs)


def test_branches_returns_loops_and_indices_that_depend_on_signals(tmp_path):
    both, rng = Both(compile_circuit(tmp_path, FLOW)), random.Random(2)
    played = 0
    for _ in range(300):
        a, b = ([rng.choice([0, rng.randrange(8)]) for _ in range(4)] for _ in "ab")
        fails = (a[0] <= 2 and a[0] == b[0] + 1) or b[2] == 7
        assert both.agree({"a": a, "b": b}) != fails
        played += not fails
    assert 200 < played < 300 and both.lines[0]


def random_expression(rng, depth):
    if not depth or rng.random() < 0.25:
        return rng.choice(["a", "b", "c", "t[0]", "t[1]", "t[2]", "0", "3", "(2**70)"])
    left, right = (random_expression(rng, depth - 1) for _ in range(2))
    name = rng.choice(["+", "-", "*", "&", "<", "==", "||", "[]"])
    return f"t[({left} + (a & 0)) % 3]" if name == "[]" else f"({left} {name} {right})"


def random_block(rng, depth):
    def statement():
        value, counter = random_expression(rng, 2), f"i{rng.getrandbits(30)}"
        if not depth or rng.random() < 0.4:
            return f"{rng.choice(['a', 'b', 't[0]', 't[1]', 't[2]'])} = {value};"
        body = random_block(rng, depth - 1)
        loop = f"for (var {counter} = 0; {counter} < BOUND; {counter}++) {{ {body} b += t[{counter}]; }}"
        branches = f"if ({value}) {{ {body} }} else {{ a += 1; }}", f"if (c == {value}) {{ return b; }}"
        return rng.choice([*branches, loop.replace("BOUND", "3"), loop.replace("BOUND", f"({value} & 3)")])

    return " ".join(statement() for _ in range(rng.randrange(1, 4)))


def test_random_functions(tmp_path):
    rng, count = random.Random(4), 40
    result = "a + 3 * b + 5 * t[0] + 7 * t[1] + 11 * t[2]"
    source = "".join(
        f"function f{i}(a, b, c) {{ var t[3] = [a, 2, c]; {random_block(rng, 3)} return {result}; }}\n"
        for i in range(count)
    )
    calls = ", ".join(f"f{i}(a, b, c)" for i in range(count))
    source += (
        f"template T() {{ signal input a, b, c; signal output out[{count}] <-- [{calls}]; }} component main = T();"
    )
    both, values = Both(compile_circuit(tmp_path, source)), (0, 1, 2, 3, -1, 2**62, 2**200)
    assert all(both.agree({name: rng.choice(values) for name in "abc"}) for _ in range(50))


@pytest.mark.parametrize(
    "wasm, inputs",
    [
        (QUIRKS, QUIRKS_INPUTS),
        (QUIRKS.with_name("old.wasm"), {"a": [1, 2, 3], "bb": 4, "c": [5, 6]}),
        (QUIRKS.with_name("recursive.wasm"), {"n": 100}),
        (FACTORS / "circuit.wasm", {"p": 3, "q": 5}),
    ],
    ids=["buses", "circom 2.0.3", "recursion", "factors"],
)
def test_other_modules_are_played(wasm, inputs):
    assert Both(wasm).agree(inputs)


def test_a_path_that_cannot_be_traced_is_left_to_the_module(limited):
    both = Both(limited)
    assert both.route.endswith("by the module where the circuit writes at an index that depends on a signal")
    assert both.agree({"steps": 5, "place": 0}) and not both.agree({"steps": 5, "place": 2})


def test_a_circuit_that_cannot_be_traced_says_why(tmp_path):
    source = "template T() { signal input a; signal output b; var c[4]; c[a] = 1; b <-- c[2]; } component main = T();"
    both = Both(compile_circuit(tmp_path, source))
    assert both.route.startswith("by the module, since the circuit writes at an index") and not both.agree({"a": 2})


def test_a_module_with_other_arithmetic_is_not_traced(tmp_path):
    shift_limit = b"\xfe" + bytes(7)
    (path := tmp_path / "other.wasm").write_bytes(QUIRKS.read_bytes().replace(shift_limit, b"\xfd" + bytes(7), 1))
    assert "arithmetic that is not that of a known circom" in WitnessCalculator(path).prepare()


def test_a_programs_loop_ends_at_the_time_limit_or_when_it_is_cancelled(limited):
    calculator, endless = WitnessCalculator(limited, time_limit=1), {"steps": 2**200, "place": 0}
    assert "by a program" in calculator.prepare()
    with pytest.raises(CancelledError):
        calculator.compute(endless, cancelled=lambda: True)
    calculator.time_limit = 0.1
    with pytest.raises(InputError, match="no witness within"):
        calculator(endless)


@pytest.mark.parametrize("limit, reason", [({"time_limit": 0.5}, "0.5 s"), ({"memory_limit": 16 << 20}, "16 MiB")])
def test_tracing_has_the_witnesss_limits(limit, reason, tmp_path):
    source = """function f(x) { for (var i = 0; i < 10**9 + (x & 0); i++) { x = x * x + 1; } return x; }
        template T() { signal input a; signal output out <-- f(a); } component main = T();"""
    calculator = WitnessCalculator(compile_circuit(tmp_path, source), **limit)
    assert f"takes more than {reason} to trace" in calculator.prepare()


def test_a_circuit_is_traced_once_that_pays_and_threads_share_the_program(monkeypatch):
    calculator = WitnessCalculator(FACTORS / "circuit.wasm")
    calculator({"p": 3, "q": 5})
    assert calculator._player is None
    monkeypatch.setattr("prover.circom.calculator.MODULE_SECONDS", calculator._module_seconds)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda p: calculator({"p": p, "q": 7})[1, 0], range(2, 50))) == list(range(14, 350, 7))
    assert calculator._player is not None


def test_a_stored_program_is_used_again_unless_it_is_damaged(tmp_path, monkeypatch):
    Both(QUIRKS)  # The player stays loaded.
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path))
    WitnessCalculator(QUIRKS).prepare()
    with observe_compiles(lambda name: pytest.fail(f"made {name} again")):
        assert "by a program" in WitnessCalculator(QUIRKS, time_limit=7).prepare()
    (entry,) = tmp_path.glob("witness-program-*")
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-40] + b"\xff" + whole[-39:])
    assert Both(QUIRKS).agree(QUIRKS_INPUTS) and entry.read_bytes() == whole


def program_of(*code):
    """With one input in slot 0, a variable, and the constants 0, 2^40 and 9."""
    rows = np.array([*code, (op.RETURN, 0, 0, 0)], np.uint32)
    return Program(rows, limbs_from_ints([0, 2**40, 9]), np.array([0], np.uint32), 1, 2, [], [])


@pytest.mark.parametrize(
    "instruction",
    [
        *((op.AND, 2, 0, 0), (op.AND, 1, 5, 0), (op.AND, 1, 0, 5), (op.JUMP, 2, 0, 0), (op.LABEL, 0, 0, 0)),
        *((op.MULTIPLY_ADD + 5, 1, 0, 0), (op.MULTIPLY_ADD, 2, 0, 0)),
    ],
)
def test_a_program_with_a_place_out_of_range_is_refused(instruction):
    with pytest.raises(NoProgramError, match="damaged"):
        program_of(instruction)
    with pytest.raises(NoProgramError, match="damaged"):
        dataclasses.replace(program_of(), code=np.array([(op.AND, 1, 0, 0)], np.uint32))


@pytest.mark.parametrize(
    "code, is_played",
    [
        ([(op.OUTPUT, 0, 0, 0)], True),
        ([(op.OUTPUT, 1, 0, 0)], False),
        ([(op.CALL, 1, 3, 0), (op.OUTPUT, 0, 0, 0)], False),
        ([(op.CALL, 0, 2, 0)], False),
        ([(op.LOOK_UP, 1, 2, 4)], False),
        ([(op.LOG, 0, 0, 2), (op.JUMP, 0, 0, 0)], False),
    ],
    ids=["sound", "signal", "first signal", "depth", "table", "log"],
)
def test_the_player_tests_the_indices_that_depend_on_values(code, is_played):
    witness = np.zeros((1, 4), np.uint64)
    assert Player(program_of(*code), BN254).play(limbs_from_ints([5]), witness, bytearray(), print) == is_played


@pytest.mark.parametrize("curve", [BN254, BLS12_381], ids=str)
def test_products_near_the_modulus_and_the_signal_that_they_go_to(curve):
    """There the quotient of Barrett's reduction falls shortest."""

    def player(signal):
        code = [(op.MULTIPLY_ADD + 3, 2, 0, 1), (op.OUTPUT, 0, 2, 3), (op.MULTIPLY_ADD + 3, 2, 0, 0)]
        code = np.array([*code, (op.OUTPUT, signal, 2, 3), (op.RETURN, 0, 3, 3)], np.uint32)
        return Player(Program(code, limbs_from_ints([0]), np.arange(2, dtype=np.uint32), 2, 3, [], []), curve)

    sound, witness, rng, r = player(1), np.zeros((2, 4), np.uint64), random.Random(1), curve.r
    for _ in range(2000):
        a, b = (r - 1 - rng.randrange(r >> 4) for _ in range(2))
        assert sound.play(limbs_from_ints([a, b]), witness, bytearray(), print)
        assert ints_from_limbs(witness) == [a * b % r, a * a % r]
    assert not player(2).play(limbs_from_ints([a, b]), witness, bytearray(), print)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["rsa", "email", "sha", "tree"])
def test_the_large_circuits(name):
    """GROTH16_CIRCUITS names a folder in which those of ../shared/circom have been compiled."""
    if not (folder := os.environ.get("GROTH16_CIRCUITS")):
        pytest.skip("GROTH16_CIRCUITS is not set")
    both = Both(f"{folder}/{name}_js/{name}.wasm")
    both.module._obstacle = "is the reference"
    with open(f"{folder}/{name}.json") as file:
        inputs = json.load(file)
    assert both.agree(inputs)
    rng = random.Random(3)
    signal, values = next(iter(inputs.items()))
    bound = {"sha": 2, "tree": BN254.r}.get(name, 128)
    assert both.agree(inputs | {signal: [rng.randrange(bound) for _ in values]}) == (name in ("sha", "tree"))
