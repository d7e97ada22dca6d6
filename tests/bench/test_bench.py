import json
import pkgutil

import numpy as np
import pytest

from field import G1
from prover import Assignment, InputError, Prover, bench
from prover.bench import BenchOptions, kernels, run_benchmark, sha256
from prover.bench.workload import Workload
from prover.circuit.gadgets import Word
from prover.cli import main
from prover.r1cs.analysis import densities_of, first_faults
from tests.cases import CASE


def measure(device, name, log_size, **options):
    return run_benchmark(name, log_size, BenchOptions(device=device, repeats=1, **options))


@pytest.mark.parametrize("name", ["msm-g1", "msm-g2", "ntt", "ntt-coset", "ntt-natural"])
@pytest.mark.parametrize("log_size", [0, 11])
def test_kernel_benchmarks_verify(device, name, log_size):
    record = measure(device, name, log_size).record()
    assert (record["name"], record["log_size"], record["verified"]) == (name, log_size, True)


@pytest.mark.parametrize("scalars", ["equal", "minus-one", "bits", "small"])
def test_every_distribution_verifies(device, scalars):
    assert measure(device, "msm-g1", 12, scalars=scalars).verified


@pytest.mark.parametrize("name", bench.BENCHMARKS)
def test_each_benchmark_names_a_function_and_real_options(name):
    function, *options = bench._ALL[name]
    assert callable(pkgutil.resolve_name(f"prover.bench.{function}"))
    assert [option for option in options if not hasattr(BenchOptions, option)] == []


def test_a_wrong_result_is_noticed(device, monkeypatch):
    monkeypatch.setattr(kernels, "msm", lambda points, scalars, card: G1.generator)
    monkeypatch.setattr(kernels, "ntt", lambda values, **options: values)
    assert not measure(device, "msm-g1", 5).verified and not measure(device, "ntt", 5).verified


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("log_size", [6, 7, 17])
def test_workloads_are_satisfied_by_each_witness(log_size, dense):
    workload = Workload(log_size, dense)
    circuit, densities = workload.constraints(), workload.densities()
    assert np.array_equal(densities_of(circuit).a, densities.a) and np.array_equal(densities_of(circuit).b, densities.b)
    witnesses = []
    for seed in range(2):
        lengths = circuit.wire_count, *[workload.row_count] * 3
        workload.synthesize(assignment := Assignment(*(np.empty((n, 4), np.uint64) for n in lengths)), seed)
        assert first_faults(circuit, assignment.witness, assignment.sides) == (None, None)
        witnesses.append(assignment.witness)
    assert not np.array_equal(*witnesses)


def test_the_porep_shape_has_filecoins_proportions():
    workload, domain = Workload(20), 2**20
    circuit, densities = workload.constraints(), workload.densities()
    workload.synthesize(assignment := Assignment(np.empty((circuit.wire_count, 4), np.uint64)), 0)
    matrices, wide = (circuit.a, circuit.b, circuit.c), assignment.witness[:, 1:].any(axis=1)
    assert circuit.public_count == 327 and np.flatnonzero(densities.b[:328]).tolist() == [0]
    assert [(circuit.wire_count - 328) / domain, workload.row_count / domain] == pytest.approx(
        [0.96984, 0.97065], abs=1e-4
    )
    assert [densities.a.mean(), densities.b.mean()] == pytest.approx([0.997, 0.254], abs=1e-3)
    assert [len(matrix.wires) / circuit.constraint_count for matrix in matrices] == pytest.approx(
        [2.4, 1, 2.2], abs=1e-3
    )
    ids = np.concatenate([matrix.coefficient_ids for matrix in matrices])
    assert len(np.unique(ids)) == 1024 and (ids < 2).mean() == pytest.approx(0.9, abs=5e-3)
    shares = [(~wide & (assignment.witness[:, 0] == bit)).mean() for bit in (0, 1)]
    assert [*shares, wide.mean()] == pytest.approx([0.49, 0.49, 0.02], abs=3e-3)


@pytest.mark.parametrize(
    "options",
    [{"busy_python": True}, {"start": "witness", "shape": "dense"}, {"producers": 2, "transfer": "staged"}],
    ids=str,
)
def test_the_pipeline_proves_ten(device, options):
    measurement = measure(device, "pipeline", 8, **options)
    spans = measurement.timeline.spans
    uploaded = sum(span.nbytes for span in spans if (span.kind, span.name) == ("upload", "witness"))
    assert uploaded == 10 * 32 * Workload(8, "shape" in options).constraints().wire_count
    assert 0 < measurement.record()["gpu_busy"] <= 1
    assert sum(span.kind == "synthesis" for span in spans) == (10 if "producers" in options else 0)


@pytest.mark.parametrize(("start", "name"), [("assignment", "assignment1.npz"), ("witness", "witness1.wtns")])
def test_a_saved_workload_proves(device, tmp_path, start, name):
    measure(device, "partition", 9, start=start, save=tmp_path)
    with Prover(tmp_path / "circuit.params", r1cs=next(tmp_path.glob("*.r1cs"), None), device=device) as prover:
        assert len(prover.prove(tmp_path / name).public) == 15


def test_saving_replaces_an_earlier_workload_and_nothing_else(device, tmp_path):
    for log_size in (6, 7):
        measure(device, "partition", log_size, save=tmp_path)
    (tmp_path / "circuit.params").write_bytes(own := CASE["mimc"].key.read_bytes())
    with pytest.raises(InputError, match="would be replaced"):
        measure(device, "partition", 6, save=tmp_path)
    assert (tmp_path / "circuit.params").read_bytes() == own


def test_an_option_without_effect_draws_a_warning(device):
    with pytest.warns(UserWarning, match="ntt has no use for --no-overlap"):
        measure(device, "ntt", 4, overlap=False)


def test_sizes_out_of_range_are_refused(device):
    with pytest.raises(InputError, match="6 to 30"):
        measure(device, "partition", 3)


@pytest.mark.extended
def test_sha256_proves_the_digests_of_its_messages(device, tmp_path):
    options = "--blocks", "1", "--repeats", "1", "--device", device.name, "--json", str(tmp_path / "results")
    assert main(["bench", "sha256", *options]) == 0
    record = json.loads((tmp_path / "results").read_text())
    assert (record["verified"], record["blocks"], record["log_size"]) == (True, 1, 15)
    assert 500 * record["constraints"] > 12_000_000
    assert all(record[f"{step}_seconds"] > 0 for step in ("build", "witness", "setup", "proof"))


@pytest.mark.parametrize("name", ["msm-g1", "ntt-coset", "partition"])
@pytest.mark.extended
def test_on_bn254(device, name):
    measurement = run_benchmark(name, 6, BenchOptions(device, repeats=1, curve="bn254"))
    assert measurement.verified and measurement.record()["curve"] == "BN254"


def test_a_budget_that_cannot_fit_is_refused_before_any_setup(device, monkeypatch):
    monkeypatch.delattr(Workload, "constraints")
    with pytest.raises(InputError, match="needs at least"):
        run_benchmark("pipeline", 27, BenchOptions(device, gpu_memory="2GiB"))


@pytest.mark.extended
def test_sha256_notices_a_proof_of_other_digests(device, tmp_path, monkeypatch):
    """With a cheap hash in the circuit, whose saved files also prove."""
    monkeypatch.setattr(sha256, "sha256", lambda bits: [Word.from_bits(bits[i : i + 32]) for i in range(8)])
    assert not measure(device, "sha256", None, blocks=2, save=tmp_path).verified
    with Prover(tmp_path / "circuit.params", r1cs=tmp_path / "circuit.r1cs", device=device) as prover:
        assert len(prover.prove(tmp_path / "witness0.wtns").public) == 4


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sha256 --log-size 4", "no --log-size"),
        ("sha256 --blocks 0", "--blocks"),
        ("sha256 --producers 2 --device cpu", "for the pipeline"),
        ("ntt --log-size 4 --blocks 2", "only for sha256"),
    ],
)
def test_sha256_usage(capfd, line, cause):
    assert main(["bench", *line.split()]) == 2 and cause in capfd.readouterr().err
