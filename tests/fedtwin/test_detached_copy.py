"""A restored copy keeps away from the original's connections, until someone says that it replaces it."""

from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

import fedtwin
from fedtwin.server import background_jobs
from fedtwin.server.background_jobs import ROLES, build_jobs
from fedtwin.store.database import SupersededError, require_not_superseded
from fedtwin_twins.errors import InputError
from fedtwin_ui.cli import app
from tests.live import empty_plant
from tests.support.servers import free_port

pytestmark = pytest.mark.slow
CONNECTIONS = """
[kafka]
bootstrap_servers = "127.0.0.1:{port}"
topics = ["events"]
publish_topic = "advice"

[mqtt]
host = "127.0.0.1"
port = {port}
topics = ["events"]

[sources.lab]
url = "sqlite:///lab.sqlite"
query = "SELECT * FROM events"
unit = "LF1"
time = "time"
kind = "measurement"
name = "C"
value = "pct"
watermark = "time"
"""
INSIDE_JOBS = {"worker", "database", "historian", "learner", "copying of prices to new units"}


def jobs_and_banners(folder):
    """Return the names of all jobs that a server would run, without running any, and its banners."""
    inner = {}
    with pytest.MonkeyPatch.context() as patch, fedtwin.open_plant(folder) as plant, ExitStack() as stack:
        patch.setattr(background_jobs, "_exclusive_job", lambda _, __, jobs: inner.update(jobs))
        live, jobs = build_jobs(plant, ROLES, None, lambda _: False, stack)
    return {*jobs, *inner}, " ".join(live.problems.values())


def test_a_copy_is_detached_until_it_is_attached(tmp_path, database_toml):
    (original := tmp_path / "original").mkdir()
    with empty_plant(original, toml=CONNECTIONS.format(port=free_port())):
        saved = fedtwin.backup(original, tmp_path / "saved.zip").file
    (copy := tmp_path / "copy").mkdir()
    (copy / "plant.toml").write_text((original / "plant.toml").read_text() + database_toml)
    all_jobs, _ = jobs_and_banners(original)
    assert len(all_jobs - INSIDE_JOBS) == 5  # two ingesters, the publisher, and the source's poll and rereading

    assert "fedtwin attach" in fedtwin.restore(saved, copy).notes[-1]
    jobs, banners = jobs_and_banners(copy)
    assert jobs == INSIDE_JOBS and "restored copy" in banners
    with pytest.raises(InputError, match="restored copy"):
        fedtwin.join(copy, check=True)
    of_copy = fedtwin.backup(copy, tmp_path / "of the copy.zip").file

    with fedtwin.open_plant(copy) as served:
        assert CliRunner().invoke(app, ["attach", "-p", str(copy)]).exit_code == 0
        with pytest.raises(SupersededError, match="attached"):
            require_not_superseded(served.store.engine)
    jobs, banners = jobs_and_banners(copy)
    assert jobs == all_jobs and "restored copy" not in banners
    assert not fedtwin.attach(copy) and len(fedtwin.audit(copy, "replaces the original")) == 1

    fedtwin.restore(saved, copy, replace=True)
    assert jobs_and_banners(copy)[0] == INSIDE_JOBS
    assert CliRunner().invoke(app, ["restore", str(of_copy), "-p", str(copy), "--replace", "--attach"]).exit_code == 0
    assert jobs_and_banners(copy)[0] == all_jobs
