import pytest

from fedtwin_twins.lf.chemistry.twin import TWIN
from tests.alloying import prepared, simulated


@pytest.fixture(scope="session")
def priors():
    return TWIN.fit(prepared(), 0)


@pytest.fixture(scope="session")
def fitted():
    return TWIN.fit(prepared(simulated(120)), 0)


@pytest.fixture(scope="session", params=["priors", "fitted"])
def model(request):
    return request.getfixturevalue(request.param)
