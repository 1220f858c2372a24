"""The rest of a heat, run forward from its state: the practice's baskets, and then the blow that meets the aims."""

from dataclasses import dataclass, field
from typing import Final

import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.eaf import layout as at
from fedtwin_twins.eaf import pieces
from fedtwin_twins.eaf.charge import FULL_SHARE
from fedtwin_twins.eaf.kernel import Schedule
from fedtwin_twins.eaf.materials import CARBON, DRI, HOT_METAL, LIME, SCRAP, TYPICAL_FEEDS
from fedtwin_twins.eaf.outlook import Outlook
from fedtwin_twins.eaf.schedule import begin_row

HORIZON_MIN: Final = 90.0  # of each stage
FLAT_MELTDOWN: Final = 0.998
CARBON_SLACK: Final = 0.08  # relative: as close as a sample can tell
_LANCE_MELTDOWN, _FOAM_MELTDOWN = 0.3, 0.5  # the lance needs a pool, and foam a bath
_HIGHEST_MELTDOWN: Final = 0.98  # for a set-point: the last pieces take for ever
_USUAL_CARBON_PCT: Final = 0.04  # without an aim the lance runs as usual, but does not go on to burn iron
_ROOF_MIN: Final = 2.0
_DRI_T_PER_KWH: Final = 1.8e-3  # 30 kg a minute for each MW
_DIPPED_FULL_SHARE: Final = 0.7  # nobody dips before the last basket, so this much is then the whole charge
_ROWS_MIN: Final = np.concatenate([np.full(12, 1 / 6), np.full(56, 0.5), np.full(30, 2.0)])
_CLOCK_MIN: Final = np.concatenate([[0.0], np.cumsum(_ROWS_MIN)])
# A blow up to 1 is the lance's share of its flow, at full power; from 1 to 2 the power falls away. The least keeps the
# slag foaming: a bare arc wastes power and burns the panels, while carbon can be added in the ladle.
_BLOWS: Final = np.array([0.2, 0.35, 0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0])


@dataclass
class Plan:
    """It grows stage by stage. Times are in minutes from now."""

    outlook: Outlook
    states: Floats
    minutes: Floats = field(default_factory=lambda: np.zeros(1))
    next_basket: int | None = None
    charge: tuple[float, float] | None = None  # of the next basket: minutes and kWh until then
    burners_off_min: float | None = None
    reached: bool = True  # False if some stage did not end within the horizon

    @property
    def state(self) -> Floats:
        return self.states[-1]  # type: ignore[no-any-return]

    def more(self, total: int) -> float:
        """How much a running total of the ledger grows over the plan."""
        return float(self.state[total] - self.states[0, total])

    def try_out(self, inputs: Floats, rows_min: Floats = _ROWS_MIN, charge: Floats | None = None) -> Floats:
        """For each row of `inputs`, the states on the way if it is held from the plan's end."""
        rows = np.zeros((len(inputs), 3 + 2 * len(rows_min), at.CELLS), np.float32)
        begin_row(rows[0, 0], self.outlook.nominal.steel_t)
        rows[:, 0], rows[:, 1] = rows[0, 0], 0.0 if charge is None else charge
        rows[:, 3::2] = inputs[:, None]
        rows[:, 1, at.ACTION], rows[:, 2::2, at.ACTION], rows[:, 3::2, at.MINUTES] = at.CHARGE, at.REPORT, rows_min
        states = Schedule(rows.reshape(-1, at.CELLS)).run(self.outlook.furnace, start=self.state)
        return states.reshape(len(inputs), -1, at.STATE_END)

    def extend(self, states: Floats, minutes: Floats) -> None:
        self.states, self.minutes = (
            np.vstack([self.states, states]),
            np.append(self.minutes, self.minutes[-1] + minutes),
        )

    def hold_for(self, inputs: Floats, minutes: float, charge: Floats | None = None) -> None:
        rows_min = np.full(max(int(minutes), 1), minutes / max(int(minutes), 1))
        self.extend(self.try_out(inputs[None], rows_min, charge)[0], np.append(0.0, np.cumsum(rows_min)))

    def hold_until(self, states: Floats, margin: Floats) -> None:
        """Follow these tried states until the margin, one for each, is no longer negative."""
        self.reached &= bool((margin >= 0).any())
        row, share = _crossing(margin)
        ends = [np.concatenate([a[: row + 1], [a[row] + share * (a[row + 1] - a[row])]]) for a in (states, _CLOCK_MIN)]
        if row or share:
            self.extend(ends[0][1:], ends[1][1:])


def make_plan(outlook: Outlook, aim_c: float, aim_log_carbon: float | None) -> Plan:
    plan, nominal, points = Plan(outlook, outlook.states[-1:]), outlook.nominal, outlook.set_points
    count, metal_t = len(outlook.baskets), outlook.mass_t(SCRAP, DRI, HOT_METAL)
    open_charge = metal_t < (_DIPPED_FULL_SHARE if outlook.trust else FULL_SHARE) * nominal.charge_t
    dri_t = max(nominal.dri_t - outlook.mass_t(DRI), 0.0) * open_charge
    if open_charge and nominal.hot_metal_t and not outlook.mass_t(HOT_METAL):
        plan.hold_for(np.zeros(at.CELLS), 0.0, _charge(outlook, HOT_METAL, nominal.hot_metal_t))
        metal_t += nominal.hot_metal_t
    for number, basket_t in enumerate(nominal.baskets_t[count:].tolist() if open_charge else [], count + 1):
        if metal_t + dri_t >= FULL_SHARE * nominal.charge_t and number > 1:
            break
        if number > 1:
            _melt(plan, min(points.basket_meltdown, _HIGHEST_MELTDOWN), last=False)
        if plan.charge is None:
            plan.next_basket, plan.charge = number, (float(plan.minutes[-1]), plan.more(at.ELECTRICITY_KWH))
        roof = np.zeros(at.CELLS)
        roof[at.ROOF_OPEN] = 1.0
        plan.hold_for(roof, _ROOF_MIN, _charge(outlook, SCRAP, basket_t))
        metal_t += basket_t
    _melt(
        plan,
        min(max(points.burner_meltdown * bool(nominal.per_min[pieces.GAS]), _FOAM_MELTDOWN), _HIGHEST_MELTDOWN),
        last=True,
    )
    if dri_t:
        dri_t_per_min = _DRI_T_PER_KWH * outlook.kwh_per_min
        feeding = _blows(outlook, np.ones(1))[0] + _charge(outlook, DRI, dri_t_per_min)
        plan.hold_for(feeding, min(dri_t / dri_t_per_min, HORIZON_MIN))
    _finish(plan, aim_c, aim_log_carbon)
    return plan


def _charge(outlook: Outlook, material: int, mass_t: float) -> Floats:
    """With its share of the lime and the carbon."""
    nominal = outlook.nominal
    beside = nominal.lime_t * TYPICAL_FEEDS[LIME] + nominal.charge_carbon_t * TYPICAL_FEEDS[CARBON]
    row: Floats = mass_t * (TYPICAL_FEEDS[material] + beside / nominal.charge_t)
    row[at.FEED + at.MIXED_VAR] = 14.0**2 * mass_t / nominal.charge_t
    return row


def _melt(plan: Plan, until: float, last: bool) -> None:
    """At full power up to this meltdown degree, switching the burners, the lance and the carbon on the way."""
    per_min, burners = plan.outlook.nominal.per_min, min(plan.outlook.set_points.burner_meltdown, until)
    melted = float(plan.state[at.MELTDOWN])
    for degree in sorted({burners, _LANCE_MELTDOWN, _FOAM_MELTDOWN if last else until, until}):
        if not melted < degree <= until:
            continue
        inputs = np.zeros(at.CELLS)
        inputs[at.POWER_KWH], inputs[at.GAS_NM3] = plan.outlook.kwh_per_min, per_min[pieces.GAS] * (degree <= burners)
        inputs[at.OXYGEN_NM3] = per_min[pieces.LANCE] * (degree > _LANCE_MELTDOWN)
        inputs[at.CARBON_KG] = per_min[pieces.INJECTION] * (last and degree > _FOAM_MELTDOWN)
        states = plan.try_out(inputs[None])[0]
        plan.hold_until(states, states[:, at.MELTDOWN] - degree)
        if degree == burners and inputs[at.GAS_NM3] and plan.charge is None:
            plan.burners_off_min = float(plan.minutes[-1])


def _blows(outlook: Outlook, blows: Floats) -> Floats:
    inputs, lance = np.zeros((len(blows), at.CELLS)), np.minimum(blows, 1.0)
    inputs[:, at.POWER_KWH] = outlook.kwh_per_min * np.minimum(2 - blows, 1.0)
    inputs[:, at.OXYGEN_NM3] = outlook.nominal.per_min[pieces.LANCE] * lance
    inputs[:, at.CARBON_KG] = outlook.nominal.per_min[pieces.INJECTION] * (blows < 2)
    return inputs


def _finish(plan: Plan, aim_c: float, aim_log_carbon: float | None) -> None:
    """The blow with which the carbon is on aim just as the bath is flat and hot enough; then any oxygen still owed."""

    def hot(states: Floats) -> Floats:
        return np.minimum(states[..., at.TEMPERATURE_C] - aim_c, 1e4 * (states[..., at.MELTDOWN] - FLAT_MELTDOWN))

    tried = plan.try_out(_blows(plan.outlook, _BLOWS))
    ends = zip(map(_crossing, hot(tried)), tried[..., at.LOG_CARBON], strict=True)
    left = np.array([carbon[row] + share * (carbon[row + 1] - carbon[row]) for (row, share), carbon in ends])
    row, share = _crossing((np.log(_USUAL_CARBON_PCT) if aim_log_carbon is None else aim_log_carbon) - left)
    blow = _BLOWS[row] + share * (_BLOWS[row + 1] - _BLOWS[row])
    if np.ptp(tried[..., at.LANCE_NM3]) == 0:  # without a lance, holding back the power gains nothing
        blow, aim_log_carbon = 1.0, None
    elif aim_log_carbon is None:
        blow = min(blow, 1.0)
    elif left.min() > aim_log_carbon:  # no blow is enough: take the one that comes closest with some power
        blow = 1.0 if left[_BLOWS == 1][0] <= aim_log_carbon + CARBON_SLACK else _BLOWS[-2]
    inputs = _blows(plan.outlook, np.array([blow]))
    states = plan.try_out(inputs)[0]
    plan.hold_until(states, hot(states))
    if aim_log_carbon is not None and plan.state[at.LOG_CARBON] > aim_log_carbon + CARBON_SLACK:
        inputs = _blows(plan.outlook, _BLOWS[-1:])
        states = plan.try_out(inputs)[0]
        if (margin := aim_log_carbon + CARBON_SLACK - states[:, at.LOG_CARBON])[_CLOCK_MIN <= 15].max() >= 0:
            plan.hold_until(states, margin)


def _crossing(margin: Floats) -> tuple[int, float]:
    """Where the margin first reaches 0: a row, and the share of the way to the next. The very end, if it never does."""
    after = int(np.argmax(margin >= 0))
    if after == 0:
        return (0, 0.0) if margin[0] >= 0 else (len(margin) - 2, 1.0)
    return after - 1, float(margin[after - 1] / (margin[after - 1] - margin[after]))
