import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
import wasmtime

from field.device.compiling.cache import observe_compiles
from field.parameters import BLS12_381, BN254
from prover import InputError, ProofError
from prover.circom import WitnessCalculator, read_inputs
from prover.formats.iden3.wtns import write_witness
from prover.formats.scalars import ints_from_limbs
from tests.cases import CASE, EXAMPLES, ROOT, run_snarkjs
from tests.circom.support import FACTORS, QUIRKS, compile_circuit
from tests.formats.test_mutations import MEMORY_CAP, ROUNDS, damaged
from tests.traced_memory import traced_peak

WASM = FACTORS / "circuit.wasm"
MOODY = """
function descend(n) { var room[10000]; room[0] = n; if (n == 0) { return 0; } return descend(n - 1) + room[0]; }
template Positive() { signal input in;
    assert(in > 0); }
template Moody() {
    signal input stepsToTake, depth, divisor, positive, chatter;
    signal output out;
    var sum = 0;
    for (var i = 0; i < stepsToTake; i++) { sum += i; }
    for (var i = 0; i < chatter; i++) { log("line", i, "\\1b[2J"); }
    Positive()(positive);
    out <-- sum + descend(depth) + 6 \\ divisor;
}
component main = Moody();
"""
SIGNATURE = {
    "enabled": 1,
    "Ax": "14422859473778768188622151430526693594403470008420308922992775064941455773685",
    "Ay": "7592518773672929099542717438998516546396504563265155469693554058278098107299",
    "R8x": "4642324077977919804718382703412701625199943885968930083215193248462126728233",
    "R8y": "20463075349375367282811822729742279630461690592536359989495703499625550803219",
    "S": "251794372480673417225217543598821888762571186639817388442205900830956747882",
    "M": "1234",
}
CALM = {"stepsToTake": 3, "depth": 2, "divisor": 2, "positive": 1, "chatter": 0}


@pytest.fixture(scope="module")
def moody(tmp_path_factory):
    return compile_circuit(tmp_path_factory.mktemp("moody"), MOODY)


def witness_bytes(wasm, inputs, folder):
    calculator = WitnessCalculator(wasm)
    write_witness(folder / "ours.wtns", calculator(inputs), calculator.curve)
    return (folder / "ours.wtns").read_bytes()


def test_a_witness_on_bls12_381_equals_snarkjss(tmp_path):
    source = (EXAMPLES / "mixed" / "circuit.circom").read_text().partition(";")[2]
    wasm = compile_circuit(tmp_path, source, "--prime", "bls12381")
    assert WitnessCalculator(wasm).curve == BLS12_381
    inputs = read_inputs(EXAMPLES / "mixed" / "input.json")
    assert witness_bytes(wasm, inputs, tmp_path) == CASE["mixed"].witness.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "file, main, inputs",
    [
        ("poseidon", "Poseidon(2)", {"inputs": ["1", "-2"]}),
        ("sha256/sha256", "Sha256(512)", {"in": [0, 1, 1, 0] * 128}),
        ("eddsaposeidon", "EdDSAPoseidonVerifier()", SIGNATURE),
    ],
)
def test_witnesses_of_circomlib_equal_snarkjss(file, main, inputs, tmp_path):
    wasm = compile_circuit(tmp_path, f'include "circomlib/{file}.circom"; component main = {main};')
    (tmp_path / "input.json").write_text(json.dumps(inputs))
    run_snarkjs("wtns", "calculate", wasm, tmp_path / "input.json", tmp_path / "theirs.wtns")
    assert witness_bytes(wasm, inputs, tmp_path) == (tmp_path / "theirs.wtns").read_bytes()


def test_a_module_of_circom_2_0_3(capfd):
    calculator, inputs = WitnessCalculator(QUIRKS.with_name("old.wasm")), {"a": [1, 2, 3], "bb": 4, "c": [5, 6]}
    assert ints_from_limbs(calculator(inputs))[1] == 4 * 4 * 3 + 6
    assert capfd.readouterr().err == "4\n2\n"
    with pytest.raises(ProofError, match="template P, line 2"):
        calculator(inputs | {"bb": 0})


def test_inputs_and_wires_cross_in_several_chunks(monkeypatch):
    monkeypatch.setattr("prover.circom.glue.CHUNK", 4)
    witness = WitnessCalculator(QUIRKS)({"a": 5, "m": [1, 2, 3, 4], "p": [6, 7], "ps": [8, 9, 10, 11]})
    assert ints_from_limbs(witness) == [1, 5, 6, 6, 7, 9, 10, 2, 3]


def test_a_circuit_may_have_no_inputs(tmp_path):
    wasm = compile_circuit(tmp_path, "template T() { signal output x <== 7; } component main = T();")
    assert ints_from_limbs(WitnessCalculator(wasm)({})) == [1, 7]


def test_threads_share_a_calculator_and_each_failure_is_its_own():
    calculator = WitnessCalculator(WASM)
    assert (calculator.curve, calculator.wire_count) == (BN254, 68)

    def product(p):
        try:
            return ints_from_limbs(calculator({"p": p, "q": 7}))[1]
        except ProofError as error:
            return str(error).partition(" in ")[2]

    failed = "template InRange, line 13; called from template Factors, line 21"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(product, [1, 2, 3] * 20)) == [failed, 14, 21] * 20


def test_a_module_is_compiled_once(tmp_path, monkeypatch):
    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path))
    WitnessCalculator(WASM)
    with observe_compiles(lambda name: pytest.fail(f"compiled {name} again")):
        WitnessCalculator(WASM)


def test_log_is_shown_as_plain_text_even_after_a_failure(moody, capfd):
    with pytest.raises(ProofError, match="template Positive, line 5; called from template Moody, line 12"):
        WitnessCalculator(moody)(CALM | {"chatter": 2, "positive": 0})
    assert capfd.readouterr() == ("", "line 0  [2J\nline 1  [2J\n")
    WitnessCalculator(moody, log=None)(CALM | {"chatter": 2})
    assert capfd.readouterr() == ("", "")


def test_a_flood_of_log_is_cut_off_and_hides_no_error(moody):
    lines = []
    with pytest.raises(ProofError, match="template Positive"):
        WitnessCalculator(moody, log=lines.append)(CALM | {"chatter": 100_000, "positive": 0})
    assert 50_000 < len(lines) < 100_000 and "cut off" in lines[-1]


def test_a_run_past_its_time_ends_alone(moody):
    calculator = WitnessCalculator(moody, time_limit=1)
    endless = [calculator.start(CALM | {"stepsToTake": 2**200}) for _ in range(2)]
    for wait in endless:
        with pytest.raises(InputError, match="no witness within 1 s"):
            wait()
        assert ints_from_limbs(calculator(CALM))[1] == 3 + 3 + 3


def witness_threads():
    return [thread for thread in threading.enumerate() if thread.name == "groth16 witness"]


def test_the_time_limit_holds_though_nobody_waits(moody):
    WitnessCalculator(moody, time_limit=0.1).start(CALM | {"stepsToTake": 2**200})
    for thread in witness_threads():
        thread.join(60)
    assert not witness_threads()


def test_a_cancelled_witness_stops_and_spares_the_others(moody):
    calculator = WitnessCalculator(moody, time_limit=1000)
    other = calculator.start(CALM | {"stepsToTake": 10**6})
    with pytest.raises(CancelledError):
        calculator.compute(CALM | {"stepsToTake": 2**200}, cancelled=lambda: True)
    assert ints_from_limbs(other())[1] == sum(range(10**6)) + 6


def test_a_pause_does_not_count_against_the_time_limit(moody):
    script = f"""
import os, signal, time
from prover.circom import WitnessCalculator
wait = WitnessCalculator({str(moody)!r}, time_limit=1).start({CALM | {"stepsToTake": 10**6}})
os.kill(os.getpid(), signal.SIGSTOP)
print(wait()[1, 0])"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE) as child:
        os.waitpid(child.pid, os.WUNTRACED)
        threading.Event().wait(1.2)
        child.send_signal(signal.SIGCONT)
        assert int(child.stdout.read()) == sum(range(10**6)) + 6


def test_a_script_that_holds_a_calculator_ends_in_silence():
    script = f"""
from numba import njit
from prover.circom import WitnessCalculator
calculator = WitnessCalculator({str(WASM)!r})
@njit
def double(x):
    return 2 * x
print(double(int(calculator({{"p": 3, "q": 5}})[1, 0])))"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"30\n", b"")


def test_recursion_beyond_an_older_modules_memory_is_not_called_damage():
    calculator = WitnessCalculator(QUIRKS.with_name("recursive.wasm"))
    assert ints_from_limbs(calculator({"n": 100}))[1] == 5050
    with pytest.raises(InputError, match=r"fails on these inputs .*recurses too deep"):
        calculator({"n": 5000})


@pytest.mark.parametrize(
    "change, error, message",
    [({"depth": 1000}, InputError, "needs more than 8.0 MiB"), ({"divisor": 0}, ProofError, "divide by zero")],
)
def test_other_ways_to_fail(change, error, message, moody):
    with pytest.raises(error, match=message):
        WitnessCalculator(moody, memory_limit=8 << 20)(CALM | change)


def test_a_long_name_comes_from_the_source_or_is_described(moody, tmp_path):
    inputs = {name: value for name, value in CALM.items() if name != "stepsToTake"}
    with pytest.raises(InputError, match=r"lack 'stepsToTake'$"):
        WitnessCalculator(moody)(inputs)
    (alone := tmp_path / "alone.wasm").write_bytes(moody.read_bytes())
    with pytest.raises(InputError, match=r"lack input 1 \(1 value.*\.sym"):
        WitnessCalculator(alone)(inputs)


@pytest.mark.parametrize(
    "text, message",
    [
        ('(module (import "env" "memory" (memory 1)) (func (export "getFrLen")))', "made by circom 1"),
        ('(module (memory (export "memory") 1))', "not a witness calculator"),
    ],
)
def test_other_modules_are_refused(text, message, tmp_path):
    (path := tmp_path / "other.wasm").write_bytes(wasmtime.wat2wasm(text))
    with pytest.raises(InputError, match=message):
        WitnessCalculator(path)


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b"\x07runtime\x11printErrorMessage", b"\x07runtime\x11open_a_file_by_fd", "not a witness calculator"),
        (re.search(rb"\x0cgetInputSize\0.", WASM.read_bytes())[0], b"\x0cgetInputSize\x02\0", "not a witness calc"),
        (BN254.r.to_bytes(32, "little"), BN254.p.to_bytes(32, "little"), "another curve"),
    ],
)
def test_other_imports_and_primes_are_refused(old, new, message, tmp_path):
    (path := tmp_path / "other.wasm").write_bytes(WASM.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        WitnessCalculator(path)


def test_it_needs_no_numba_and_fits_a_limit_on_addresses():
    script = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from prover.circom import WitnessCalculator
print(WitnessCalculator({str(WASM)!r})({{"p": 3, "q": 5}})[1, 0], "numba" in sys.modules)"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, env=environment, capture_output=True, timeout=120)
    assert done.stdout == b"15 False\n", done.stderr


def outcomes_of_damage(original, rounds, use, folder):
    """The hash of each witness that comes out. Anything else must be an error of one line."""
    outcomes = []
    use(original)
    with traced_peak() as peak:
        for seed in range(rounds):
            (path := folder / original.name).write_bytes(damaged(original, seed))
            try:
                with warnings.catch_warnings(action="ignore"):
                    witness = use(path)
                assert ints_from_limbs(witness)[0] == 1 and max(ints_from_limbs(witness)) < BN254.r
                outcomes.append(hashlib.sha256(witness).digest())
            except (InputError, ProofError) as error:
                assert re.fullmatch(r".{10,500}", str(error)), seed
            assert peak() < MEMORY_CAP, seed
    return outcomes


def test_damaged_inputs(tmp_path):
    calculator = WitnessCalculator(WASM)

    def use(path):
        witness, given = calculator(read_inputs(path)), json.loads(path.read_bytes())
        assert ints_from_limbs(witness)[1] == int(given["p"]) * int(given["q"])
        return witness

    assert 0 < len(outcomes_of_damage(FACTORS / "input.json", 2 * ROUNDS, use, tmp_path)) < ROUNDS


def test_damaged_modules(tmp_path, monkeypatch):
    def use(path):
        return WitnessCalculator(path, log=None, time_limit=1, memory_limit=64 << 20)({"p": 3, "q": 5})

    monkeypatch.setenv("GROTH16_CACHE_DIR", str(tmp_path))
    assert 0 < len(outcomes_of_damage(WASM, ROUNDS // 4, use, tmp_path)) < ROUNDS // 4
