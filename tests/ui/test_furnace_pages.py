"""The arc furnace's views, and the corrections of any unit, driven in Chromium."""

import csv
import re
from contextlib import contextmanager
from dataclasses import replace

from playwright.sync_api import expect

from fedtwin.server.event_replay import Replay
from fedtwin.simulator import SHOPS, Furnace, melt, plant_history
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, event_table
from tests.live import PATIENCE_S, empty_plant, heat_under_way, served
from tests.shop import NOON, StandingClock

SHOP = replace(SHOPS[1], history_heats=20)
MARKED_UP = "=<b>7</b>"


@contextmanager
def at_the_last_dip(page, directory):
    """A furnace whose heat is about to be tapped, on a clock that stands still."""
    furnace = melt(Furnace(SHOP, MARKED_UP, NOON, 0))
    events = furnace.events
    now_ms = int(events["time_ms"][events["name"] == "temperature_c"].iloc[1])
    with empty_plant(directory, SHOP, eaf=True) as plant:
        plant.store.append(plant_history(SHOP, NOON))
        plant.store.append(events[events["time_ms"] <= now_ms].assign(received_ms=events["end_ms"]))
        clock = StandingClock(now_ms)
        with served(plant, Replay("a test", iter(()), clock)) as server:
            assert server.plants[0].worker_ready.wait(5 * PATIENCE_S)  # The twin may have to compile.
            page.goto(server.url)
            page.get_by_text("good · EAF1").click()
            expect(page.locator("#heat")).to_contain_text(MARKED_UP)
            yield furnace, plant, clock


def go(page, view):
    page.locator("#view").get_by_text(view).click()


def tile(page, title):
    return page.locator("#furnace-tiles .tile", has_text=title)


def needed_kwh(page):
    return int(tile(page, "Still needed").locator(".value").inner_text().split()[0].replace(",", ""))


def test_a_melter_follows_a_heat_and_changes_a_set_point(page, tmp_path):
    with at_the_last_dip(page, tmp_path) as (furnace, plant, clock):
        expect(tile(page, "Last dip")).to_contain_text(f"{furnace.dips[1][1]} °C")
        expect(tile(page, "Meltdown")).to_contain_text("90 %: ")
        expect(page.locator("#plot")).to_contain_text("Burners off")
        before_kwh = needed_kwh(page)

        go(page, "Carbon and oxygen")
        carbon_pct = furnace.events.query("name == 'C'")["value"].iloc[0]
        expect(tile(page, "Last sample")).to_contain_text(re.compile(f"{carbon_pct:.3f} %.*Cu", re.DOTALL))
        expect(page.locator("#plot")).to_contain_text(f"{carbon_pct:.3f}")

        go(page, "Set-points")
        page.locator("#set-points").get_by_label("Tap temperature").fill("1690")
        page.click("#store-set-points")
        expect(page.locator("#set-points-log")).to_contain_text(re.compile(r"\d\d:\d\dAdaEAF1.*1690 °C"))
        row = page.locator("#set-points tr", has_text="Tap temperature").first
        expect(row).to_contain_text("1690 °C1690 °C")
        go(page, "Temperature")
        expect(tile(page, "Still needed").locator(".value")).not_to_have_text(f"{before_kwh:,} kWh")
        assert needed_kwh(page) > before_kwh + 1000

        clock.now_ms = NOON + HOUR_MS
        plant.store.append(Furnace(SHOP, "next", NOON + HOUR_MS, 0).events)
        expect(page.locator("#heat")).to_contain_text("Heat next")
        page.reload()
        go(page, "Set-points")
        expect(row).to_contain_text("1690 °C1690 °C")


def test_the_history_is_searched_explained_and_exported(page, tmp_path):
    with at_the_last_dip(page, tmp_path):
        go(page, "History")
        expect(page.locator("#found")).to_have_text(re.compile(r"Heats 1 to 14 of 21 · mean \d{3} kWh/t$"))
        page.click("#older")
        expect(page.locator("#heats tbody tr")).to_have_count(7)
        page.get_by_role("button", name="G4002").click()
        expect(page.locator("#balance-title")).to_contain_text("G4002")
        expect(page.locator("#balance")).to_contain_text(re.compile(r"In: (\d{3}) kWh/tOut: \1 kWh/t"))

        page.fill("#search", "<b>")
        expect(page.locator("#heats button")).to_have_text([MARKED_UP])
        with page.expect_download() as download:
            page.click("#export")
        with download.value.path().open(encoding="utf-8") as file:
            assert [row["heat"] for row in csv.DictReader(file)] == [f"'{MARKED_UP}"]


def test_a_ladle_has_a_history_with_its_own_columns_and_the_course_of_a_heat(page, tmp_path):
    with empty_plant(tmp_path, SHOP) as plant:
        plant.store.append(plant_history(replace(SHOP, history_heats=3), NOON))
        with served(plant) as server:
            page.goto(server.url)
            go(page, "History")
            expect(page.locator("#found")).to_have_text(re.compile(r"Heats 1 to 3 of 3( · mean \d+ kWh/t)?$"))
            expect(page.locator("#heats th")).to_contain_text(["Last dip, °C", "kWh/t", "Argon, Nm³", "Mn, %"])
            page.locator("#heats button").last.click()
            expect(page.locator("#balance")).to_contain_text("Calculated, 90 %")


def test_a_melter_corrects_a_heat(page, tmp_path):
    with at_the_last_dip(page, tmp_path) as (furnace, *_):
        page.on("dialog", lambda dialog: dialog.accept())
        go(page, "Corrections")
        expect(page.locator("#mended-heat")).to_have_value(MARKED_UP)
        page.locator("#reading").get_by_text(f"{furnace.dips[1][1]} °C").first.click()
        entries = {
            "strike": {},
            "add": {"material": "scrap", "added-kg": "7700", "added-at": "12:10"},
            "set-conditions": {"conditions input": "25"},
            "renumber": {"right-number": "G77"},
        }
        for count, (button, fields) in enumerate(entries.items(), 1):
            for name, text in fields.items():
                page.fill(f"#{name}", text)
            page.click(f"#{button}")
            expect(page.locator("#correction label")).to_have_count(count)
        expect(page.locator("#heat")).to_contain_text("Heat G77")
        expect(page.locator("#mended-heat")).to_have_value("G77")
        go(page, "Temperature")
        expect(tile(page, "Last dip")).to_contain_text(f"{furnace.dips[0][1]} °C")
        expect(page.locator("#plot")).to_contain_text("7.7 t")


def test_a_ladle_operator_strikes_a_dip_and_takes_that_back(page, tmp_path):
    ladle = heat_under_way("A", NOON)
    dip = {"unit": "LF1", "heat": "A", "kind": "measurement", "name": "temperature_c", "value": 1501}
    with empty_plant(tmp_path) as plant, served(plant) as server:
        plant.store.append_all([ladle.events, event_table(time_ms=[NOON + 7 * MINUTE_MS], **dip)])
        page.goto(server.url)
        expect(page.locator(".tile.measured .value")).to_contain_text("1501")
        expect(page.locator("#view label")).to_have_text(
            ["Temperature", "Dashboard", "What-if", "Analysis", "Prices", "Footprint", "History", "Corrections"]
        )
        go(page, "Corrections")
        page.locator("#reading").get_by_text("1501 °C").click()
        expect(page.locator("#set-conditions")).to_be_hidden()
        page.click("#strike")
        expect(page.locator("#correction")).to_contain_text("Struck 1501 °C")
        go(page, "Temperature")
        expect(page.locator(".tile.measured .value")).to_contain_text("1560")
        go(page, "Corrections")
        page.locator("#correction").get_by_text("Ada · Struck 1501 °C at 12:07:00").click()
        page.click("#undo")
        expect(page.locator("#reading")).to_contain_text("1501 °C")
        go(page, "Temperature")
        expect(page.locator(".tile.measured .value")).to_contain_text("1501")
