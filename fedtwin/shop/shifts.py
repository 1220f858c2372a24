"""The shift report: hit rates, energy, cost and CO2e of the heats that began in one shift and are over."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import pairwise
from typing import Final, NamedTuple
from zoneinfo import ZoneInfo

from sqlalchemy import exists, func, select

from fedtwin.config import PlantConfig
from fedtwin.live.current_heat import SILENT_MS
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.adherence import Followed, followed
from fedtwin.shop.ledger import Account, account, heats_between
from fedtwin.store.schema import events, heats
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import HOUR_MS
from fedtwin_twins.footprint import ELECTRICITY
from fedtwin_twins.totals import totals_of

_YEARS: Final = range(1971, 3000)
_NEWEST_HEATS: Final = 40  # A day's grades may be sent at once, and then tell nothing of the order.
_ANNOUNCED_MS: Final = 48 * HOUR_MS  # how long before a heat its grade may come


class Shift(NamedTuple):
    start_ms: int
    stop_ms: int


@dataclass(frozen=True)
class Rate:
    hits: int
    of: int  # the heats that can be judged


@dataclass(frozen=True)
class HeatReport:
    account: Account
    electricity_followed: bool | None
    additions_followed: bool | None


@dataclass(frozen=True)
class UnitReport:
    unit: str
    steel_mass_t: float  # nominal for a heat that was not weighed
    temperature: Rate
    analysis: Rate
    electricity_followed: Rate
    additions_followed: Rate
    kwh_per_t: float | None  # over the heats that report electricity
    cost_per_t: float | None
    kg_co2e_per_t: float | None
    without_price: list[str]
    without_factor: list[str]
    heats: list[HeatReport]


@dataclass(frozen=True)
class ShiftReport:
    plant: str
    simulated: bool
    start_ms: int
    stop_ms: int
    currency: str
    units: list[UnitReport]


def shift_at(config: PlantConfig, time_ms: int) -> Shift:
    """By the plant's clocks, so a night in which they change is an hour longer or shorter."""
    zone = ZoneInfo(config.timezone)
    today = datetime.fromtimestamp(time_ms / 1000, zone).date()
    starts = (datetime.combine(today + timedelta(d), at, zone) for d in (-1, 0, 1) for at in config.shift_starts)
    starts_ms = sorted({round(1000 * start.timestamp()) for start in starts})
    return next(Shift(*pair) for pair in pairwise(starts_ms) if time_ms < pair[1])


def first_shift_of(config: PlantConfig, day: str) -> Shift:
    try:
        start = datetime.combine(date.fromisoformat(day.strip()), min(config.shift_starts), ZoneInfo(config.timezone))
    except ValueError:
        start = datetime.min
    if start.year not in _YEARS:
        raise InputError(f"{day.strip()} is not a day: write year-month-day")
    return shift_at(config, round(1000 * start.timestamp()))


def latest_shift(live: LivePlant) -> Shift:
    """That of the last heat that is over; or else the present one."""
    now_ms, own = live.clock(), (events.c.unit == heats.c.unit, events.c.heat == heats.c.heat)
    ended = exists().where(
        *own, events.c.time_ms >= heats.c.start_ms, events.c.kind == "marker", events.c.name == "end"
    )
    happened = *own, events.c.time_ms >= heats.c.start_ms, events.c.time_ms <= heats.c.last_ms
    began = select(func.min(events.c.time_ms)).where(*happened, events.c.kind != "setting").scalar_subquery()
    over = (
        select(began)
        .select_from(heats)
        .where(heats.c.start_ms <= now_ms, ended | (heats.c.last_ms < now_ms - SILENT_MS))
    )
    last = over.order_by(heats.c.start_ms.desc()).limit(_NEWEST_HEATS)
    queries = [last.where(heats.c.unit == unit) for unit in live.plant.config.units]
    with live.plant.store.engine.connect() as connection:
        starts_ms = [ms for query in queries for ms in connection.scalars(query) if ms is not None]
    return shift_at(live.plant.config, max(starts_ms, default=now_ms))


def shift_report(live: LivePlant, shift: Shift) -> ShiftReport:
    config = live.plant.config
    units = [_unit_report(live, unit, shift) for unit in config.units]
    return ShiftReport(config.name, config.simulated, *shift, config.currency, units)


def _unit_report(live: LivePlant, unit: str, shift: Shift) -> UnitReport:
    # A grade or an aim may be sent in an earlier shift, and does not begin the heat.
    near = heats.c.start_ms.between(shift.start_ms - _ANNOUNCED_MS, shift.stop_ms), heats.c.last_ms >= shift.start_ms
    with live.plant.store.engine.connect() as connection:
        first_ms = connection.scalar(select(func.min(heats.c.start_ms)).where(heats.c.unit == unit, *near))
    found, rows = heats_between(live.plant, unit, first_ms or shift.start_ms, shift.stop_ms), []
    for index, totals in sorted(enumerate(totals_of(found)), key=lambda pair: pair[1].start_ms or 0):
        begun = totals.start_ms is not None and shift.start_ms <= totals.start_ms < shift.stop_ms
        if begun and (totals.ended or live.clock() - totals.last_ms > SILENT_MS):
            booked = account(totals, live.plant.config)
            mass_t = booked.footprint.steel_mass_t
            heeded = followed(live.plant, found.one(index), mass_t) if mass_t else Followed(None, None)
            rows.append(HeatReport(booked, *heeded))
    accounts = [row.account for row in rows]

    def per_t(amounts: Iterable[float | None]) -> float | None:
        masses_t = (each.footprint.steel_mass_t for each in accounts)
        known = [(amount, t) for amount, t in zip(amounts, masses_t, strict=True) if amount is not None and t]
        return sum(amount for amount, _ in known) / sum(t for _, t in known) if known else None

    return UnitReport(
        unit=unit,
        steel_mass_t=sum(each.footprint.steel_mass_t or 0 for each in accounts),
        temperature=_rate(each.temperature_hit for each in accounts),
        analysis=_rate(None if each.missed is None else not each.missed for each in accounts),
        electricity_followed=_rate(row.electricity_followed for row in rows),
        additions_followed=_rate(row.additions_followed for row in rows),
        kwh_per_t=per_t(each.totals.flows.get(ELECTRICITY) for each in accounts),
        cost_per_t=per_t(each.cost for each in accounts),
        kg_co2e_per_t=per_t(each.footprint.kg_co2e for each in accounts),
        without_price=sorted({name for each in accounts for name in each.without_price}),
        without_factor=sorted({name for each in accounts for name in each.footprint.without_factor}),
        heats=rows,
    )


def _rate(verdicts: Iterable[bool | None]) -> Rate:
    judged = [verdict for verdict in verdicts if verdict is not None]
    return Rate(sum(judged), len(judged))
