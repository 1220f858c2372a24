"""A running heat has one model, whoever asks."""

from fedtwin.heat_advice import advice_requests
from fedtwin_twins.events import HOUR_MS
from tests.fedtwin.test_advice_worker import NOON, TWIN, Bench
from tests.live import empty_plant, heat_under_way


def test_a_running_heat_keeps_its_model_in_the_api_and_through_a_restart(tmp_path):
    with empty_plant(tmp_path) as plant:
        bench = Bench(plant)

        def asked(heat):
            found = advice_requests(plant, "LF1", heat, at=bench.now_ms)
            return next(each.version.label for each in found if each.twin.name == TWIN.name)

        first = bench.promote()
        bench.after(heat_under_way("A", NOON).events)
        second = bench.promote()
        bench.restart()
        assert (asked("A"), bench.after(minutes=1).model) == (first, first)
        assert (bench.after(heat_under_way("B", NOON + HOUR_MS).events, minutes=60).model, asked("B")) == (second,) * 2
