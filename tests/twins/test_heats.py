import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fedtwin_twins.events import HOUR_MS
from fedtwin_twins.heats import gather_heats, heat_at
from tests.ladles import dip, event, ms, simulated, table

GAP_MS = 12 * HOUR_MS
EVENTS = simulated(4)


def values(heats, index):
    return heats.one(index).events["value"].dropna().tolist()


def test_heats_come_in_the_order_they_began_not_by_name():
    heats = gather_heats(
        table(dip(60, 2, heat="10"), dip(0, 1, heat="9"), dip(5, 3, heat="1", unit="EAF")), ["LF1"], GAP_MS
    )
    assert heats.heat.tolist() == ["9", "10"]


def test_a_number_used_again_after_a_long_gap_is_a_new_heat():
    events = table(dip(0, 1), dip(400, 2), dip(5000, 3))
    heats = gather_heats(events, ["LF1"], GAP_MS)
    assert [values(heats, 0), values(heats, 1)] == [[1, 2], [3]]
    assert values(heat_at(events, "LF1", "H", ms(4999), GAP_MS), 0) == [1, 2]
    assert values(heat_at(events, "LF1", "H", ms(5000), GAP_MS), 0) == [3]


def test_a_number_that_sticks_is_cut_into_heats():
    events = table(*(dip(600 * turn, 1570) for turn in range(10)))
    assert gather_heats(events, ["LF1"], GAP_MS).offsets.tolist() == [0, 8, 10]


def test_events_without_a_heat_go_to_the_one_on_the_unit():
    named = [dip(10, 1, heat="A"), event(20, "setting", "grade", heat="B"), event(40, "marker", "end", heat="A")]
    loose = [dip(minute, minute, heat="") for minute in (5, 30, 45, 55, 5000)]
    heats = gather_heats(table(*named, dip(50, 2, heat="B"), *loose), ["LF1"], GAP_MS)
    assert [values(heats, 0), values(heats, 1)] == [[1, 30], [2, 55]]


def test_equal_doses_under_two_ids_both_count():
    doses = [event(0, "addition", "Lime", 100, id=key) for key in ("a", "b", "a")]
    assert values(gather_heats(table(*doses), ["LF1"], GAP_MS), 0) == [100, 100]


def test_a_heat_shows_the_version_that_was_known_then():
    events = table(dip(0, 1571, id="a", until=5), dip(0, 1581, id="a", received=5))
    assert [values(heat_at(events, "LF1", "H", ms(at), GAP_MS), 0) for at in (4, 5)] == [[1571], [1581]]
    assert heat_at(events, "LF1", "H", ms(-1), GAP_MS) is None


@given(st.lists(st.integers(0, len(EVENTS) - 1), max_size=40), st.integers(0, 99))
def test_order_and_repeats_change_nothing(repeats, seed):
    mixed = table(EVENTS, EVENTS.iloc[repeats]).sample(frac=1, random_state=seed)
    found, expected = (gather_heats(events, ["LF1"], GAP_MS).events for events in (mixed, EVENTS))
    pd.testing.assert_frame_equal(found, expected)
