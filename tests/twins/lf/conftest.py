import pytest

from tests.ladles import prepared, simulated, table
from twins.lf.temperature import TWIN


@pytest.fixture(scope="session")
def priors():
    return TWIN.fit(prepared(table()), 0)


@pytest.fixture(scope="session")
def fitted():
    return TWIN.fit(prepared(simulated(150)), 0)


@pytest.fixture(scope="session", params=["priors", "fitted"])
def model(request):
    return request.getfixturevalue(request.param)
