"""What all forms have in common, driven in Chromium: a second click, another unit or heat, and a confirmation."""

import pytest
from playwright.sync_api import expect

import fedtwin
from fedtwin.server.event_replay import Replay
from fedtwin_twins.events import MINUTE_MS
from tests.live import PATIENCE_S, empty_plant, heat_under_way, served
from tests.shop import NOON, StandingClock

pytestmark = pytest.mark.slow
LONGER_THAN_A_DOUBLE_CLICK_MS = 1200


@pytest.fixture
def corrections(page, tmp_path):
    """A plant and its clock, with the view Corrections open on the ladle's running heat A."""
    clock = StandingClock(NOON + 7 * MINUTE_MS)
    with empty_plant(tmp_path, eaf=True) as plant:
        plant.store.append(heat_under_way("A", NOON).events)
        with served(plant, Replay("a test", iter(()), clock)) as server:
            assert server.plants[0].worker_ready.wait(5 * PATIENCE_S)
            page.goto(server.url)
            page.locator("#view").get_by_text("Corrections").click()
            expect(page.locator("#mended-heat")).to_have_value("A")
            yield plant, clock


def corrections_made(plant):
    return [record.words for record in fedtwin.audit(plant.directory, action="correction")]


def test_a_second_click_does_nothing_until_the_form_is_filled_in_again(page, corrections):
    plant, _ = corrections
    for mass in ("100", "200"):
        page.fill("#material", "lime")
        page.fill("#added-kg", mass)
        page.dblclick("#add")
        expect(page.locator("#corrections-answer")).to_contain_text(f"Added {mass} kg of Lime")
        page.wait_for_timeout(LONGER_THAN_A_DOUBLE_CLICK_MS)
        page.click("#add")
        page.wait_for_timeout(LONGER_THAN_A_DOUBLE_CLICK_MS)
        expect(page.locator("#corrections-answer")).to_contain_text(f"Added {mass} kg of Lime")
    assert len(corrections_made(plant)) == 2

    page.fill("#material", "half typed")
    page.get_by_text("good · EAF1").click()
    expect(page.locator("#material")).to_have_value("")
    expect(page.locator("#corrections-answer")).to_be_empty()


def test_a_form_follows_the_heat_in_the_header_and_a_new_number_is_confirmed_by_name(page, corrections):
    plant, clock = corrections
    page.fill("#right-number", "meant for A")
    clock.now_ms += 60 * MINUTE_MS
    plant.store.append(heat_under_way("B", clock() - 7 * MINUTE_MS).events)
    expect(page.locator("#mended-heat")).to_have_value("B")
    expect(page.locator("#right-number")).to_have_value("")
    expect(page.locator("#corrections-answer")).to_contain_text("Heat B is on the screen now")

    questions = []
    page.on("dialog", lambda dialog: (dialog.accept if questions else dialog.dismiss)() or questions.append(dialog))
    for number in ("declined", "C"):
        page.fill("#right-number", number)
        page.click("#renumber")
    expect(page.locator("#heat")).to_contain_text("Heat C")
    expect(page.locator("#corrections-answer")).to_have_text("Renumbered heat B as C.")
    assert [each.message for each in questions] == ["Give heat B the number declined?", "Give heat B the number C?"]
    assert corrections_made(plant) == ["Heat C: Renumbered heat B as C"]
