import pytest

from fedtwin_twins.lf.temperature.twin import TWIN
from tests.ladles import prepared, simulated, table


@pytest.fixture(scope="session")
def priors():
    return TWIN.fit(prepared(table()), 0)


@pytest.fixture(scope="session")
def fitted():
    return TWIN.fit(prepared(simulated(150)), 0)


@pytest.fixture(scope="session", params=["priors", "fitted"])
def model(request):
    return request.getfixturevalue(request.param)
