"""Ladle heats as examples for `lf-temperature`."""

from typing import Final

import numpy as np

from fedtwin_twins.contract import Examples
from fedtwin_twins.heats import Heats
from fedtwin_twins.learning.drift import places
from fedtwin_twins.lf.log import DIP
from fedtwin_twins.lf.past import log_of, slots, with_past
from fedtwin_twins.lf.windows import ABSURD, SINCE_DIP, cut_windows
from fedtwin_twins.plant import PlantDescription

END_VIEW: Final = "end from the first dip alone"


def prepare(heats: Heats, plant: PlantDescription) -> Examples:
    """A row for each dip that has one or a tap before it, and one for each heat's last dip from its first alone."""
    log = log_of(heats, plant)
    dips = log.readings(DIP)
    of_dip = log.rows.heat[dips]
    ordinal = np.arange(len(dips)) - np.searchsorted(of_dip, of_dip)
    last = np.diff(of_dip, append=-1) != 0
    asked = np.concatenate([np.arange(len(dips)), np.flatnonzero(last & (ordinal > 1))])
    main = np.arange(len(asked)) < len(dips)
    heat, time_ms = of_dip[asked], log.rows.time_ms[dips[asked]]
    inputs = cut_windows(log, heat, time_ms, time_ms, first_only=~main)
    inputs["untimed"] = heats.events["untimed"].to_numpy()[heats.offsets[heat + 1] - 1]
    measured, before_c = log.rows.value[dips[asked]], inputs["dips_c"][:, SINCE_DIP]
    ordinal, last, tapped = ordinal[asked], last[asked] & ~inputs["from_tap"], inputs["from_tap"]
    examples = Examples(
        group=heat,
        unit=heats.unit[heat],
        heat=heats.heat[heat],
        time_ms=time_ms,
        name=np.full(len(heat), "temperature_c", object),
        measured=measured,
        main=main,
        inputs=inputs,
        views={
            "without held values and last readings": ~last & ~tapped & (measured != before_c),
            "first dip, from the tap": tapped,
            "second dip": ~last & (ordinal == 1),
            "middle dips": ~last & (ordinal > 1),
            "last dip": main & last,
            END_VIEW: last & (~main | (ordinal == 1)),
        },
        baselines={"last dip": before_c},
        labels=log.materials,
    )
    kept = np.isfinite(before_c) & (inputs["windows"][:, SINCE_DIP, ABSURD] == 0)
    slot, received_ms = slots(places(heats)[heat], tapped), log.rows.received_ms[dips[asked]]
    return with_past(examples.take(kept), slot[kept], received_ms[kept])
