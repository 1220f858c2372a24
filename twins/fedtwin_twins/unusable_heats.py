"""Say why a twin gets no example from a heat.

A twin may list the names that it predicts as `predicted_names`. It may also have a method `missing_inputs(heats,
plant)`, which returns for each heat what is wrong with its inputs, or "". Without them the reasons are less exact.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedtwin_twins.contract import Examples, Mask, Twin
from fedtwin_twins.heats import Heats
from fedtwin_twins.installed_processes import load_process
from fedtwin_twins.plant_description import PlantDescription


def reasons_unusable(twin: Twin, heats: Heats, examples: Examples, plant: PlantDescription) -> NDArray[np.object_]:
    """Return for each heat the reason, as the end of a sentence that begins "In 12, ", or "" if it has an example."""
    names = _predicted_names(twin)
    what = names[0] if len(names) == 1 else f"{names[0]}, {names[1]} or the like" if names else "a result"
    is_reading = _is_predicted_reading(twin, heats)
    is_plausible = is_reading & _is_plausible(twin, heats)
    plausible = pd.DataFrame(
        {"heat": heats.of_event, "name": heats.events["name"].cat.codes, "ms": heats.events["time_ms"]}
    )[is_plausible]
    times_of_one_name = plausible.groupby(["heat", "name"])["ms"].nunique().groupby("heat").max()
    most_readings = times_of_one_name.reindex(range(len(heats)), fill_value=0).to_numpy()

    reasons = np.full(
        len(heats), "an amount or a reading before the one to predict is missing or not plausible", object
    )
    reasons[most_readings == 1] = f"there is only one reading of {what}, and so none to start from"
    if hasattr(twin, "missing_inputs"):
        missing = twin.missing_inputs(heats, plant)
        reasons[:] = np.where(missing != "", missing, "the inputs came after the result")
    reasons[most_readings == 0] = f"no reading of {what} is in its plausible range"
    reasons[np.bincount(heats.of_event[is_reading], minlength=len(heats)) == 0] = f"there is no reading of {what}"
    used = set(zip(examples.unit, examples.heat, strict=True))
    reasons[np.array([key in used for key in zip(heats.unit, heats.heat, strict=True)], bool)] = ""
    return reasons


def _predicted_names(twin: Twin) -> list[str]:
    declared = [reading.name for reading in load_process(twin.process).readings]
    return list(dict.fromkeys(getattr(twin, "predicted_names", declared)))


def _is_predicted_reading(twin: Twin, heats: Heats) -> Mask:
    is_reading = heats.is_a("measurement") & (heats.events["where"] != "slag").to_numpy()
    return is_reading & heats.events["name"].isin(names).to_numpy() if (names := _predicted_names(twin)) else is_reading


def _is_plausible(twin: Twin, heats: Heats) -> Mask:
    is_plausible, values = np.ones(len(heats.events), bool), heats.events["value"].to_numpy()
    for reading in load_process(twin.process).readings:
        if "bath" in reading.places:
            is_plausible &= ~heats.is_a("measurement", reading.name) | reading.accepts(values)
    return is_plausible
