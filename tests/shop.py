"""A simulated plant with grades and prices, whose ladle waits for its alloys."""

from dataclasses import replace

from fedtwin.clock import ReplayClock
from fedtwin.simulator import SHOPS, future_heats, plant_history
from fedtwin_twins.events import HOUR_MS
from tests.live import empty_plant

SHOP = replace(SHOPS[1], alloying=True, history_heats=8)
NOON = 1_772_359_200_000  # in the plant's zone


class StandingClock(ReplayClock):
    def __init__(self, now_ms):
        super().__init__(now_ms, 1)
        self.now_ms = now_ms

    def __call__(self):
        return self.now_ms


def awaiting_alloys(directory, shop=SHOP, toml=""):
    """The plant, the heat, and a clock that stands just after its first analysis has arrived."""
    plant = empty_plant(directory, shop, toml, eaf=True)
    furnace, ladle = next(future_heats(shop, NOON))
    events = ladle.events
    now_ms = int(events["received_ms"][events["name"] == "Mn"].min())
    known = events[(events["received_ms"] <= now_ms) & ((events["kind"] != "addition") | (events["time_ms"] < now_ms))]
    plant.store.append_all([plant_history(shop, NOON - HOUR_MS), furnace.events, known])
    return plant, ladle, StandingClock(now_ms + 1000)
