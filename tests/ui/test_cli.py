import json
import subprocess
import sys

import pytest

import fedtwin
from fedtwin_ui.cli import app, main
from tests.ladles import make_plant, simulated


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line):
        """What the command printed, or the message with which it failed."""
        monkeypatch.setattr(sys, "argv", ["fedtwin", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code or capsys.readouterr().out

    return run


@pytest.mark.slow
def test_from_an_empty_folder_to_advice(run, tmp_path):
    events = simulated(60)
    fedtwin.write_native(events, tmp_path / "heats.csv")
    run("init <b>")
    assert "60 heats" in run("import -p <b> heats.csv")
    assert json.loads(run("import -p <b> heats.csv --json"))["sources"][0]["new"] == 0
    assert "priors" in run("models -p <b>")
    assert "In use: v1" in run("fit -p <b> lf-temperature")
    assert json.loads(run("models -p <b> --json"))[0]["in_use"]
    assert json.loads(run("evaluate -p <b> lf-temperature --split group --json -o report.html"))["scored_heats"] == 12
    assert "last dip" in (tmp_path / "report.html").read_text()
    assert "Heat ended" in run(f"advise -p <b> LF1 {events['heat'][0]}")
    make_plant(tmp_path / "other", simulated(25, seed=1))
    printed = run("federate lf-temperature <b> other --no-gate")
    assert printed.count("the gate is off") == 2 and "Simulated data" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit lf-temperature", "no plant.toml"),
        ("fit -p p ladle", "installed are:"),
        ("fit -p p lf-temperature", "has 2 heats"),
        ("evaluate -p p lf-temperature", "has 2 heats"),
        ("federate lf-temperature p ./p", "each named once"),
        ("predict -p p lf-temperature -o no/such/folder.csv", "cannot be written"),
        ("advise -p p LF9 1", "no unit 'LF9'"),
        ("advise -p p LF1 1", "no heat '1'"),
        ("advise -p p LF1 G4000 --at yesterday", "unreadable time"),
        ("advise -p p LF1 G4000 --at 2001-01-01T00:00", "had not begun"),
        ("models -p p --promote v7", "no version 'v7'"),
    ],
)
def test_a_mistake_gets_one_message(run, tmp_path, line, cause):
    make_plant(tmp_path / "p", simulated(2))
    assert cause in run(line)


def test_each_command_exists_in_python():
    names = [command.callback.__name__ for command in app.registered_commands]
    assert all(callable(getattr(fedtwin, name)) for name in names)
    assert all(getattr(fedtwin, name) for name in dir(fedtwin))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("fedtwin_ui.cli", {"torch", "dash", "pandas"}),
        ("fedtwin_federation.coordinator_server, fedtwin_twins.lf.temperature.twin", {"torch", "dash"}),
    ],
)
def test_help_and_the_coordinator_load_nothing_heavy(module, heavy):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True)
    assert not heavy & set(loaded.split())


def test_help_is_plain_text_and_a_mistyped_command_gets_one_suggestion(run, capsys):
    assert " [required]" in run("fit --help")
    for line in ("fitt", "users ad"):
        run(line)
        assert capsys.readouterr().err.count("Did you mean") == 1
