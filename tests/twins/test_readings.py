import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedtwin
from fedtwin_twins.events import NEVER_MS, event_table
from fedtwin_twins.heats import gather_heats

MOMENTS = st.integers(0, 12)


@pytest.mark.slow
@given(st.lists(st.tuples(st.sampled_from("AB"), MOMENTS, MOMENTS, st.none() | MOMENTS), min_size=1, max_size=12))
def test_last_known_is_the_newest_earlier_event_that_had_arrived_and_still_stood(rows):
    heat, time_ms, late_ms, lasts_ms = zip(*rows, strict=True)
    received_ms = np.add(time_ms, late_ms)
    until_ms = [NEVER_MS if lasts is None else ms + lasts for ms, lasts in zip(received_ms, lasts_ms, strict=True)]
    times = {"time_ms": np.array(time_ms), "received_ms": received_ms, "until_ms": np.array(until_ms)}
    events = event_table(
        unit="U", heat=list(heat), kind="measurement", name="x", value=np.array(time_ms) + 0.5, **times
    )
    heats = gather_heats(events, ["U"], 1000)
    group, at_ms = np.repeat(np.arange(len(heats)), 30), np.tile(np.arange(30), len(heats))

    ms = at_ms[:, None]
    known = (np.array(heat) == heats.heat[group, None]) & (time_ms < ms) & (received_ms <= ms) & (ms < until_ms)
    expected = np.fmax.reduce(np.where(known, events["value"], np.nan), axis=1)
    np.testing.assert_array_equal(fedtwin.last_known(heats, "measurement", "x", group, at_ms).value, expected)
    assert set(fedtwin.readings(heats, "x").time_ms) == set(events["time_ms"][events["until_ms"] == NEVER_MS])
