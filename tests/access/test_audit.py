import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy.exc import DBAPIError
from typer.testing import CliRunner

import fedtwin
from fedtwin import model_versions
from fedtwin.access.audit_log import AuditRecord, audit_csv, log_action
from fedtwin.access.current_actor import Actor, acting_as
from fedtwin.access.roles import ROLES, Right
from fedtwin.live.live_plant import LivePlant
from fedtwin.sharing.sent_replies import store_reply
from fedtwin.shop import aims_and_set_points, operator_entries
from fedtwin_twins.errors import InputError
from fedtwin_twins.lf.temperature.twin import TWIN
from fedtwin_ui.cli import app
from tests.live import empty_plant


@pytest.mark.slow
def test_every_change_is_on_a_record_that_cannot_be_changed(tmp_path, database_toml, monkeypatch):
    with empty_plant(tmp_path, toml=database_toml, eaf=True) as plant:
        live, model = LivePlant(plant), model_versions.version_in_use(plant, TWIN).model
        with acting_as(Actor("Özlem", "person", ("operator",), "10.0.0.7", Right.OPERATE)):
            aims_and_set_points.set_aim(live, "LF1", "A1", "1590")
            aims_and_set_points.change_set_points(live, "EAF1", "Özlem", None, {"aim_temperature_c": "1650"})
        for adopt in (True, False):
            model_versions.store_version(
                plant, TWIN, "refitted", model, model_versions.Provenance(verdict="Better."), adopt
            )
        fedtwin.models(tmp_path, rollback=TWIN.name)
        reply = {"twin": TWIN.name, "step": "fit", "heats": 30, "header": "{}", "arrays": b"", "cause": "a\nb\x1b[2J"}
        store_reply(plant, recipient="hub:8443", **reply)
        found = fedtwin.audit(tmp_path)
        assert [(each.action, each.unit, each.words) for each in found] == [
            ("aim", "LF1", "Heat A1: Set the aim to 1590 °C"),
            ("set-point", "EAF1", "Set the tap temperature to 1650 °C"),
            ("promotion", "", "Put v1 of lf-temperature in use: refitted. Better."),
            ("rollback", "", "Rolled lf-temperature back from v1 to priors"),
            ("federation", "", "Reply 1 to hub:8443: lf-temperature fit, on 30 heats. a b [2J"),
        ]
        assert (found[0].user, found[0].source, found[3].user[:3]) == ("Özlem", "10.0.0.7", "os:")
        assert fedtwin.audit(tmp_path, "TAP özlem") == fedtwin.audit(tmp_path, user="ÖZLEM", unit="eaf1") == found[1:2]
        assert (
            fedtwin.audit(tmp_path, user="zle", since="04.01.2020")
            == fedtwin.audit(tmp_path, action="aim")
            == found[:2]
        )
        assert fedtwin.audit(tmp_path, "%") == fedtwin.audit(tmp_path, until="2020-01-01") == []
        assert fedtwin.audit(tmp_path, "\0", since="2020-01-01 06:00", newest=2) == found[-2:]

        replace = "INSERT OR REPLACE INTO audit SELECT * FROM audit"
        for statement in (
            "UPDATE audit SET actor = ''",
            "DELETE FROM audit",
            "TRUNCATE audit" if database_toml else replace,
        ):
            with pytest.raises(DBAPIError, match="only be added to"), plant.store.engine.begin() as connection:
                connection.exec_driver_sql(statement)

        def failing(*arguments):
            log_action(*arguments)
            raise InputError("the disk is full")

        before = plant.store.position()
        monkeypatch.setattr(operator_entries, "log_action", failing)
        with pytest.raises(InputError):
            aims_and_set_points.set_aim(live, "LF1", "A1", "1600")
        assert (plant.store.position(), fedtwin.audit(tmp_path)) == (before, found)


@pytest.mark.slow
def test_the_commands(tmp_path):
    def run(*words):
        return CliRunner().invoke(app, [*words, "-p", str(tmp_path)], catch_exceptions=False).stdout

    with empty_plant(tmp_path):
        token = run("tokens", "add", "=level 2", "--role", "operator:lf1", "--role", "viewer")
    assert token.startswith("fedtwin_")
    assert token.split() == [token.strip()]
    assert run("users", "add", "Ada", "--role", "viewer", "--port", "81").startswith("http://127.0.0.1:81/link#")
    assert CliRunner().invoke(app, ["users", "-p", str(tmp_path), "grant", "ada", "--role", "developer"]).exit_code == 0
    run("users", "revoke", "ada", "--role", "viewer")
    assert [(it["name"], it["roles"]) for it in json.loads(run("users", "--json"))] == [("Ada", ["developer"])]
    assert "operator:LF1, viewer" in run("tokens")
    mistakes = {
        "is taken": ["tokens", "add", "ADA", "--role", "viewer"],
        "not a role": ["users", "add", "Bob", "--role", "admin"],
        "has no unit": ["users", "grant", "Ada", "--role", "viewer:LF9"],
        "has been granted: developer": ["users", "revoke", "Ada", "--role", "developer:LF1"],
        "colon": ["users", "add", "os:root", "--role", "viewer"],
        "a colon": ["users", "add", "os\N{FULLWIDTH COLON}root", "--role", "viewer"],
        "no account": ["users", "link", "Bob"],
        "a token account": ["users", "link", "=level 2"],
        "a person account": ["tokens", "remove", "Ada"],
        "from 1 to": ["tokens", "add", "x", "--role", "viewer", "--days", "0"],
        "not an action": ["audit", "--action", "login"],
        "write a time as": ["audit", "--since", "noon"],
        "File exists": ["audit", "-o", str(tmp_path / "plant.toml")],
    }
    for why, words in mistakes.items():
        with pytest.raises(InputError, match=why):
            run(*words)
    assert "Revoked viewer from Ada" in run("audit", "revoked", "ADA", "--action", "role")
    with acting_as(Actor("=level 2", grants=("administrator",))):
        run("users", "remove", "Ada")
    run("audit", "-o", str(tmp_path / "audit.csv"))
    rows = list(csv.DictReader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines()))
    assert [row["words"] for row in rows] == [each["words"] for each in json.loads(run("audit", "--json"))]
    assert rows[-1]["user"] == "'=level 2"
    run("audit", "nothing", "-o", str(tmp_path / "none.csv"))
    assert (tmp_path / "none.csv").read_text("utf-8-sig").split() == ["number,time,user,source,action,unit,words"]


@pytest.mark.slow
@given(st.text('a;,=+-@"'))
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_takes(words):
    text = audit_csv([AuditRecord(1, "now", words, "", "events", "", words)])
    cells = [*(cell for row in csv.reader(text.splitlines()) for cell in row), *text.split(";")]
    assert not any(re.match(r"[=+@-]", cell) for cell in cells)
    assert not re.search(r';"*[=+@-]', text)


UNITS = ["A", "B", "B:1"]


@given(st.lists(st.tuples(st.sampled_from([*ROLES]), st.sampled_from(["", *UNITS]))), st.sampled_from(Right))
def test_grants_never_add_up_to_more_than_each_gives(grants, right):
    who = Actor("x", grants=tuple(f"{role}:{unit}".removesuffix(":") for role, unit in grants), right=right)
    reached = {unit for role, unit in grants if right in ROLES[role]}
    assert who.has_access() == ("" in reached)
    assert [who.has_access([unit]) for unit in UNITS] == [bool({"", unit} & reached) for unit in UNITS]
