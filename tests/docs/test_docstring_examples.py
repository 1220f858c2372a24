"""Everything that `fedtwin` exports is documented with an example, and the example runs.

An example runs in a folder of its own, with `fedtwin` imported. The folder has:

- `north/` and `south/`, simulated plants in UTC with the units EAF and LF1, 25 imported heats and no fitted model.
  The last heat of each is A1042, which reaches LF1 at 2026-03-01 10:00;
- `events.csv`, the events of `north` as a native file;
- `indentation.png`, a micrograph of one Vickers indentation.
"""

import doctest
import inspect
import shutil
from dataclasses import replace

import pandas as pd
import pytest

import fedtwin
from fedtwin.simulator import SHOPS, plant_history, plant_toml
from tests import micrographs

LAST_HEAT_START_MS = int(pd.Timestamp("2026-03-01T10:00Z").timestamp() * 1000)
NEED_KUBERNETES = {"cluster_enrol", "cluster_status"}  # tests/deploy/test_cluster_examples.py runs their examples.


def simulated_events(shop):
    events = plant_history(shop, LAST_HEAT_START_MS)
    last = max(events["heat"].unique())
    on_ladle = (events["heat"] == last) & (events["unit"] == "LF1") & (events["kind"] != "setting")
    shift_ms = LAST_HEAT_START_MS - events["time_ms"][on_ladle].min()
    events = events.assign(**{key: events[key] + shift_ms for key in ("time_ms", "end_ms", "received_ms")})
    return events.assign(heat=events["heat"].cat.rename_categories({last: "A1042"}))


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for name, shop in (("south", SHOPS[0]), ("north", SHOPS[1])):
        shop = replace(shop, name=name, history_heats=25, alloying=True, timezone="UTC", unit="LF1")
        shop = replace(shop, eaf=replace(shop.eaf, unit="EAF"))
        (folder / name).mkdir()
        (folder / name / "plant.toml").write_text(plant_toml(shop, eaf=True))
        fedtwin.write_native(simulated_events(shop), folder / "events.csv")
        fedtwin.import_(folder / name, [folder / "events.csv"])
    micrographs.save(folder / "indentation.png", (160, 120, 90))
    return folder


def run_example(name):
    """Run the examples in the docstring of an exported name, in the current folder."""
    example = doctest.DocTestParser().get_doctest(getattr(fedtwin, name).__doc__, {"fedtwin": fedtwin}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    assert result.attempted and not result.failed
    assert not any(doctest.SKIP in each.options for each in example.examples)


@pytest.mark.parametrize("name", dir(fedtwin))
def test_the_docstring_describes_every_parameter(name):
    exported = getattr(fedtwin, name)
    lines = (inspect.getdoc(exported) or "").splitlines()
    assert "Examples" in lines
    if inspect.isfunction(exported):
        parameters = inspect.signature(exported).parameters
    else:
        parameters = getattr(exported, "__dataclass_fields__", {})
    described = {word.strip("*") for line in lines if line[:1].strip() for word in line.split(" :")[0].split(", ")}
    assert {each for each in parameters if not each.startswith("_")} <= described


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*dir(fedtwin)} - NEED_KUBERNETES))
def test_the_example_runs(name, example_folder, tmp_path, monkeypatch, installed):
    if name in ("Coordinator", "join"):
        installed("nginx")
    shutil.copytree(example_folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run_example(name)
