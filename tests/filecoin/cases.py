"""The jobs that Filecoin's own code made, in ../shared/filecoin."""

import functools
import json

from prover import filecoin
from tests.cases import data_file

SMALL_CASES = "window-2k", "winning-2k", "snap-2k", "porep-2k"
CASES = *SMALL_CASES, "winning-32g", "porep-32g"
PUBLISHED_WINDOW = "published/window-32g-one-sector"


def case_json(case, name):
    return json.loads(data_file(f"filecoin/{case}/{name}").read_text())


def statement_of(case):
    return filecoin.Statement.from_json(case_json(case, "job.json"))


def vanilla_of(case):
    if case.startswith("porep"):
        return [data_file(f"filecoin/{case}/c1.json")]
    return sorted(data_file(f"filecoin/{case}").glob("vanilla-*.bin"))


@functools.cache
def job_of(case):
    return filecoin.read_job(statement_of(case), vanilla_of(case))
