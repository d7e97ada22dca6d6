import pytest

from field.parameters import BN254
from prover import check_powers
from prover.bench import BenchOptions, ceremony, run_benchmark
from prover.filecoin import Statement, proving
from prover.filecoin.job import Job
from tests.service import stand_ins


@pytest.mark.parametrize("name", ["multiples", "ntt-g1"])
def test_the_benchmarks_over_points_verify(device, name):
    assert run_benchmark(name, 4, BenchOptions(device=device, repeats=1)).verified


def test_a_wrong_transform_is_noticed(device, monkeypatch):
    monkeypatch.setattr(ceremony, "ntt", lambda vector: vector if hasattr(vector, "group") else -vector)
    assert not run_benchmark("ntt-g1", 4, BenchOptions(device=device, repeats=1)).verified


def test_its_powers_are_sound(device, tmp_path):
    with (path := tmp_path / "known.ptau").open("wb") as file:
        ceremony.write_known_powers(file, BN254, 3, device)
    assert check_powers(path, device=device) == 15 + 3 * 8 + 1


@pytest.mark.slow
def test_a_whole_ceremony_is_timed(device):
    record = run_benchmark("ceremony", 6, BenchOptions(device=device, repeats=1, curve="bn254")).record()
    assert record["verified"] and sum(name.endswith("_seconds") for name in record) == 5


@pytest.mark.slow
def test_a_sector_is_proved_with_the_derived_key(device, tmp_path, monkeypatch):
    shape = Statement("porep", "2KiB").shape
    count = proving.circuit_for(shape.kind, shape.sector_size).structure.public_count
    monkeypatch.setattr(proving, "circuit_for", lambda *_: stand_ins.circuit_with(count))
    monkeypatch.setattr(Job, "inputs", stand_ins.inputs_of)
    assert run_benchmark(
        "filecoin-derive", None, BenchOptions(device=device, sector_size="2KiB", save=tmp_path)
    ).verified
    assert not list(tmp_path.iterdir())
