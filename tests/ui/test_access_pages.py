"""Signing in, and the administrator's pages, in Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect
from sqlalchemy import update
from sqlalchemy.exc import OperationalError

import fedtwin
from fedtwin.access.accounts import first_admin_link, link_url
from fedtwin.clock import wall_ms
from fedtwin.plant import open_plant
from fedtwin.server.run_server import open_listener, running_server
from fedtwin.store.access_tables import secrets
from fedtwin_twins.events import MINUTE_MS
from fedtwin_ui.access import request_guard
from fedtwin_ui.serve import load_web_application
from tests.live import PATIENCE_S
from tests.provider import provider

WORDS = "slag door oxygen lance"
PLANT = 'name = "north"\ntimezone = "UTC"\nunits.K1.process = "kiln"\nunits.LF1.process = "kiln"\n'


@contextmanager
def unclaimed(folder, toml=""):
    """A server with no account, and its first link."""
    (folder / "plant.toml").write_text(PLANT + toml)
    with (
        open_plant(folder) as plant,
        open_listener("127.0.0.1", 0) as port,
        running_server(port, [(plant, None)], load_web_application, roles=["web"]) as it,
    ):
        yield it.url, link_url(it.url, first_admin_link(plant))


def test_an_operator_signs_in_through_the_provider(browser, tmp_path):
    with (
        provider(tmp_path) as idp,
        unclaimed(tmp_path, idp.toml) as (url, _),
        browser.new_context(ignore_https_errors=True) as context,
    ):
        context.set_default_timeout(1000 * PATIENCE_S)
        page = context.new_page()

        def sign_in():
            page.click("#sso")
            page.fill("#person", "grace")
            page.press("#person", "Enter")
            expect(page.locator("#who")).to_have_text("Grace")

        page.goto(f"{url}shop/")
        sign_in()
        assert (page.url, idp.asked.get("prompt")) == (f"{url}shop/", None)
        expect(page.locator("#shop")).to_contain_text("north · LF1")
        expect(page.locator("#shop")).not_to_contain_text("K1")
        expect(page.locator("#pages")).not_to_contain_text("People")

        fedtwin.users(tmp_path).sign_out("Grace")
        expect(page.locator("#shut")).to_contain_text("no longer signed in")
        expect(page.locator("#shop")).to_be_hidden()
        page.click("#way-on")
        sign_in()
        page.click("#sign-out")
        sign_in()
        assert idp.asked["prompt"] == "login"
    done = [each.action for each in fedtwin.audit(tmp_path, user="Grace")]
    assert done == ["account", "role", "sign-in", "sign-in", "sign-out", "sign-in"]


def test_a_screen_sits_out_the_database_and_warns_of_the_sessions_end(signed_out, tmp_path, monkeypatch):
    def failing(*_):
        raise OperationalError("SELECT", None, Exception("gone"))

    page = signed_out
    with unclaimed(tmp_path) as (_, link):
        page.goto(link)
        page.fill("#password", WORDS)
        page.fill("#again", WORDS)
        page.click("#accept")
        page.locator("#view").get_by_text("Corrections").click()
        page.fill("#material", "half typed")
        with monkeypatch.context() as outage:
            outage.setattr(request_guard, "identify", failing)
            expect(page.locator("#undo")).to_be_hidden()
        expect(page.locator("#undo")).to_be_visible()
        expect(page.locator("#material")).to_have_value("half typed")

        expect(page.locator("#ending")).to_be_hidden()
        with open_plant(tmp_path) as plant, plant.store.engine.begin() as connection:
            connection.execute(update(secrets).values(expires_ms=wall_ms() + 20 * MINUTE_MS))
        expect(page.locator("#ending")).to_be_visible()
        expect(page.locator("#ending")).to_contain_text("signed out in 20 min")
        page.click("#renew")
        page.fill("#name", "admin")
        page.fill("#password", WORDS)
        page.click("#sign-in")
        expect(page.locator("#headline")).to_have_text("No live twin")
        expect(page.locator("#ending")).to_be_hidden()


def test_an_administrator_sets_a_display_up_and_takes_its_unit_away(signed_out, browser, tmp_path):
    page = signed_out
    with unclaimed(tmp_path) as (url, link), browser.new_context() as wall:
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(link)
        page.fill("#password", WORDS)
        page.fill("#again", WORDS)
        page.click("#accept")
        page.click("#sign-out")
        page.fill("#name", "admin")
        page.fill("#password", WORDS)
        page.click("#sign-in")
        page.locator("#view").get_by_text("Corrections").click()
        expect(page.locator("#undo")).to_be_visible()

        page.goto(f"{url}people/")
        page.fill("#name", "<i>Wall</i>")
        page.click("#unit")
        page.get_by_role("option", name="LF1").click()
        page.locator("#kind").get_by_text("Display").click()
        page.dblclick("#add")
        wall.set_default_timeout(1000 * PATIENCE_S)
        screen = wall.new_page()
        screen.goto(page.inner_text("#secret"))
        screen.click("#accept")
        expect(screen.locator("#screen")).to_have_text("north · LF1")
        screen.locator("#view").get_by_text("Corrections").click()
        expect(screen.locator("#correction")).to_be_attached()
        expect(screen.locator("#headline")).to_have_text("No live twin")
        expect(screen.locator("#undo")).to_be_hidden()

        fedtwin.users(tmp_path).grant("<i>Wall</i>", "viewer:K1")
        expect(screen.locator("#screen")).to_contain_text("K1")
        expect(screen.locator("#screen label:has(:checked)")).to_have_text("north · LF1")
        expect(page.locator("#everyone")).to_contain_text("viewer:K1")
        page.get_by_text("viewer:LF1 ✕").click()
        expect(screen.locator("#shut")).to_contain_text("viewer for LF1")
        expect(screen.locator("#headline")).to_be_hidden()
        screen.close()
        page.get_by_text("administrator ✕").click()
        expect(page.locator("#answer")).to_contain_text("lock you out")

        page.goto(f"{url}audit/")
        page.fill("#text", "revoked")
        expect(page.locator("#records tbody tr")).to_have_count(1)
        expect(page.locator("#records")).to_contain_text("adminroleRevoked viewer:LF1 from <i>Wall</i>127.0.0.1")
        with page.expect_download() as download:
            page.click("#export")
        assert len(download.value.path().read_text("utf-8-sig").splitlines()) == 2
