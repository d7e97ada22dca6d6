import pytest

from field.parameters import CURVES
from prover.protocol.ceremony.powers import prepare
from tests.protocol.ceremony.support import powers_of


@pytest.fixture(scope="package", params=CURVES, ids=str)
def curve(request):
    return request.param


@pytest.fixture(scope="package")
def prepared(curve, device, tmp_path_factory):
    return prepare(powers_of(curve), tmp_path_factory.mktemp("powers") / "prepared.ptau", device=device)
