"""Write the tutorial's files, from a simulated ladle furnace: python examples/simulated_exports.py

`exports/` gets 150 past heats as three tables, such as a plant's level 2 system would export. `later.csv` gets ten
further heats in fedtwin's own format, to be replayed on the live page.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

import fedtwin
from fedtwin.simulator import SHOPS, ladle_history

PAST_HEATS, LATER_HEATS = 150, 10
LAST_HEAT_END_MS = int(pd.Timestamp("2026-03-09T00:00Z").timestamp() * 1000)


def write_exports(events: pd.DataFrame, folder: Path) -> None:
    """Write the dips, the heating periods and the additions, each as a table of its own."""
    start, end = (pd.to_datetime(events[column], unit="ms") for column in ("time_ms", "end_ms"))
    rows = pd.DataFrame({"Heat": events["heat"], "Time": start})
    dips = rows.assign(**{"Temperature [°C]": events["value"]})
    heating = pd.DataFrame({"Heat": events["heat"], "Start": start, "End": end, "Energy [kWh]": events["value"]})
    additions = rows.assign(**{"Material": events["name"], "Mass [kg]": events["value"]})
    folder.mkdir(exist_ok=True)
    dips[events["name"] == "temperature_c"].to_csv(folder / "dips.csv", index=False)
    heating[events["name"] == "electricity_kwh"].to_csv(folder / "heating.csv", index=False)
    additions[events["kind"] == "addition"].to_csv(folder / "additions.csv", index=False)


def main() -> None:
    events = ladle_history(replace(SHOPS[1], history_heats=PAST_HEATS + LATER_HEATS), LAST_HEAT_END_MS)
    is_past = events["heat"].isin(events["heat"].unique()[:PAST_HEATS])
    write_exports(events[is_past], Path("exports"))
    fedtwin.write_native(events[~is_past], Path("later.csv"))
    print(f"Wrote {PAST_HEATS} simulated heats to exports/, and {LATER_HEATS} later ones to later.csv")


if __name__ == "__main__":
    main()
