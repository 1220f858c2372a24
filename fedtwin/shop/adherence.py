"""Whether the advice was followed: what was on screen at a heat's last decision, against what was done from then on.

Earlier decisions are not judged, since operators rightly arc and alloy in steps towards one advised total.
"""

from typing import Any, Final, NamedTuple

import numpy as np
from sqlalchemy import func, select

from fedtwin.plant import Plant
from fedtwin.store.schema import advice
from fedtwin_twins.events import MINUTE_MS, REUSE_GAP_MS
from fedtwin_twins.flows import amount_within
from fedtwin_twins.footprint import ELECTRICITY
from fedtwin_twins.heats import Heats
from fedtwin_twins.plant import SPECIES, Material
from fedtwin_twins.totals import flows_of

SHARE: Final = 0.2  # of the advised amount, that may be missed
LEAST_KWH_PER_T: Final = 1.0  # that may be missed in any case; about 2.4 K in a ladle
_READING_MIN: Final = 0.5  # for a dip to reach the screen, and the operator's eye


class Followed(NamedTuple):
    """None where no such advice was on screen."""

    electricity: bool | None
    additions: bool | None


def followed(plant: Plant, heat: Heats, mass_t: float) -> Followed:
    return Followed(_electricity(plant, heat, mass_t), _additions(plant, heat))


def _electricity(plant: Plant, heat: Heats, mass_t: float) -> bool | None:
    """The decision is the first arcing after the last dip that arcing followed."""
    dips_min = heat.events["time_ms"].to_numpy()[heat.is_a("measurement", "temperature_c")] / MINUTE_MS + _READING_MIN
    if not len(dips_min):
        return None
    (flows,) = flows_of(heat, ELECTRICITY)
    flows = flows[flows[:, 2] > 0]
    acted_min = [max(dip, later[:, 0].min()) for dip in dips_min if len(later := flows[flows[:, 1] > dip])]
    when_min = acted_min[-1] if acted_min else dips_min[0]
    spent_kwh = amount_within(flows, when_min, heat.events["end_ms"].max() / MINUTE_MS + 1e-6)
    shown = _on_screen(plant, heat, round(when_min * MINUTE_MS))
    advised = [body["energy_kwh"] for body in shown if isinstance(body.get("energy_kwh"), int | float)]
    near = [abs(spent_kwh - kwh) <= max(SHARE * kwh, LEAST_KWH_PER_T * mass_t) for kwh in advised]
    return any(near) if near else None


def _additions(plant: Plant, heat: Heats) -> bool | None:
    """The decision is the first addition after the last sample that an addition followed."""
    events = heat.events
    sampled = heat.is_a("measurement") & events["name"].isin(SPECIES.values()) & (events["where"] != "slag")
    if not sampled.any():
        return None
    made = events[heat.is_a("addition")]
    times_ms, known_ms = made["time_ms"].to_numpy(), np.unique(events["received_ms"][sampled])
    acted_ms = [times_ms[times_ms > ms].min() for ms in known_ms if (times_ms > ms).any()]
    when_ms = int(acted_ms[-1] if acted_ms else events["time_ms"].max())
    added_kg = made[times_ms >= when_ms].groupby("name", observed=True)["value"].sum().to_dict()
    for body in _on_screen(plant, heat, when_ms):
        if "doses" in body and body["action"] in ("add", "hold", "out_of_reach"):
            advised_kg = {dose["material"]: dose["mass_kg"] for dose in body["doses"]}
            steps_kg = {offer["material"]: offer["step_kg"] for offer in body["offers"]}
            return all(
                abs(added_kg.get(name, 0) - advised_kg.get(name, 0)) <= max(SHARE * advised_kg.get(name, 0), step_kg)
                for name, step_kg in steps_kg.items()
                if name in advised_kg or in_scope(plant.config.materials.get(name, Material()).analysis_pct, body)
            )
    return None


def in_scope(analysis_pct: dict[str, float], body: dict[str, Any]) -> bool:
    """Whether a material is mainly what this advice steers. Aluminium for deoxidation, say, is no concern of it."""
    steered = {each["name"] for each in (*body["elements"], *body["slag"]) if each["min"] or each["aim"]}
    main = max(analysis_pct.keys() - {"Fe"}, key=analysis_pct.__getitem__, default="")
    return main in steered or (main == "CaO" and "basicity" in steered)


def _on_screen(plant: Plant, heat: Heats, before_ms: int) -> list[dict[str, Any]]:
    """Each twin's last advice before that time."""
    during = advice.c.as_of_ms.between(int(heat.start_ms[0]) - REUSE_GAP_MS, before_ms - 1)
    of_heat = advice.c.unit == heat.unit[0], advice.c.heat == heat.heat[0], during
    last = select(func.max(advice.c.id)).where(*of_heat).group_by(advice.c.twin)
    with plant.store.engine.connect() as connection:
        return list(connection.scalars(select(advice.c.body).where(advice.c.id.in_(last))))
