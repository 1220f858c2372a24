import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public plant data, which is not part of the project."""
    folder = Path(os.environ.get("FEDTWIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "lf-temperature").is_dir():
        pytest.skip("the real plant data are absent: set FEDTWIN_DATA to the folder that holds lf-temperature")
    return folder
