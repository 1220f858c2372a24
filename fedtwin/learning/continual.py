"""Continual learning: score the model in use on each new heat, watch for drift, and refit through the gate."""

import logging
import os
import sys
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any, Final, cast

import numpy as np
import pandas as pd
from sqlalchemy import URL, func, insert, select

from fedtwin.catalogue import load_twin, twins_of
from fedtwin.child_process import Tell, apart
from fedtwin.clock import wall_ms
from fedtwin.config import PlantConfig
from fedtwin.learning.contest import Contest, heats_since
from fedtwin.learning.history import examples_of
from fedtwin.live.live_plant import HeldBack, LivePlant
from fedtwin.model_versions import PRIORS, Version, in_use, tried_until_ms
from fedtwin.plant import Plant
from fedtwin.store import open_store
from fedtwin.store.database import transaction
from fedtwin.store.learning import scores
from fedtwin.store.schema import heats
from fedtwin_federation.aggregation import shared_by
from fedtwin_twins.context import feeding_units, heats_before, heats_for
from fedtwin_twins.contract import Arrays, Examples, Model, Twin
from fedtwin_twins.events import HOUR_MS, MINUTE_MS, concat_events
from fedtwin_twins.learning import alarm, gate

# By twin and unit: the version, the time from which heats may still change, and `by_heat` of the newest heats.
Kept = dict[tuple[str, str], tuple[str, int, pd.DataFrame]]

ROLE: Final = "learner"
_PAUSE_S: Final = 30.0
_REVIEW_MS: Final = 10 * MINUTE_MS  # while events arrive, and no new heat begins
_WATCHED_HEATS, _USUAL_HEATS = 100, 200  # the newest, and those before them that they are compared with
_FEWEST_NEW_HEATS, _GROWTH, _MOST_NEW_HEATS = 10, 0.25, 250  # between refits
_SETTLING_HEATS: Final = 100  # after a drift, which until then may prove to have been a passing one
_HEATS_AT_ONCE, _OPEN_HEATS = 25, 5  # the latter with those that are only planned
_FED_WITHIN_MS: Final = 6 * HOUR_MS
_COLUMNS: Final = {"unit": str, "heat": str, "error": float} | dict.fromkeys(
    ("time_ms", "last_ms", "readings", "covered"), int
)
_NO_HEATS: Final = pd.DataFrame(columns=list(_COLUMNS)).astype(_COLUMNS)
_log: Final = logging.getLogger(__name__)


def keep_learning(live: LivePlant, held_back: HeldBack, stop: Event) -> None:
    """A twin that fails here is only logged: the advice on the screen is as good as before."""
    plant, done, kept = live.plant, (0, 0, 0), Kept()
    while not stop.wait(_PAUSE_S):
        with plant.store.engine.connect() as connection:
            begun = connection.scalar(select(func.count()).select_from(heats)) or 0
        live.report(ROLE, None)
        now = plant.store.position(), begun, wall_ms() // _REVIEW_MS
        if now[0] == done[0] or now[1:] == done[1:]:
            continue
        done, processes = now, sorted({unit.process for unit in plant.config.units.values()})
        for twin in (twin for process in processes for twin in twins_of(process) if not held_back(twin.name)):
            try:
                if said := catch_up_apart(plant, twin, kept, stop):
                    _log.warning("%s: %s", plant.config.name, said)
            except InterruptedError:
                return
            except Exception:
                _log.exception("The learner of %s failed on %s", plant.config.name, twin.name)


def catch_up_apart(plant: Plant, twin: Twin, kept: Kept, stop: Event) -> str | None:
    url = plant.store.engine.url
    place = Path(url.database or "") if plant.store.engine.name == "sqlite" else url
    with apart(_learner, plant.directory, plant.config, place, twin.name, kept, stop=stop) as news:
        ((said, renewed),) = news
    kept.update(renewed)
    return cast(str | None, said)


def _learner(tell: Tell, directory: Path, config: PlantConfig, place: Path | URL, twin: str, kept: Kept) -> None:
    if sys.platform != "win32":
        os.nice(10)
    with Plant(directory, config, open_store(place)) as plant:
        tell((catch_up(plant, load_twin(twin), kept), kept))


def catch_up(plant: Plant, twin: Twin, kept: Kept | None = None) -> str | None:
    """Review the heats that have ended since last time. Returns the gate's verdict, if there was a refit."""
    version, kept, tables = in_use(plant, twin), {} if kept is None else kept, []
    for unit in plant.config.units_of(twin.process):
        label, open_ms, table = kept.get((twin.name, unit), ("", 0, _NO_HEATS))
        open_ms, table = _read_on(plant, twin, version, unit, *((open_ms, table) if label == version.label else ()))
        kept[twin.name, unit] = version.label, open_ms, table
        tables.append(table[:-1] if (table["time_ms"] >= open_ms).any() else table)  # The newest may still be running.
    recent = pd.concat(tables).sort_values("time_ms", kind="stable")

    def history() -> Examples:
        examples, last_ms = examples_of(plant, twin), recent.groupby("unit")["last_ms"].max()
        later = examples.time_ms > pd.Series(examples.unit).map(last_ms).fillna(0).to_numpy()
        return examples.without(examples.group[later])

    return review(plant, twin, version, recent, history)


def _read_on(
    plant: Plant, twin: Twin, version: Version, unit: str, open_ms: int = 0, table: pd.DataFrame = _NO_HEATS
) -> tuple[int, pd.DataFrame]:
    """Renew the table from `open_ms` on, a few heats at a time: with signals at 1 Hz each has 20,000 events."""
    store, before, most = plant.store, heats_before(twin), _WATCHED_HEATS + _USUAL_HEATS
    until_ms = wall_ms() + 24 * HOUR_MS  # Anything later has a mistyped year.
    past = heats.c.unit == unit, heats.c.heat != "", heats.c.start_ms <= until_ms
    with store.engine.connect() as connection:
        newest = select(heats.c.start_ms).where(*past).order_by(heats.c.start_ms.desc()).limit(most + before)
        starts_ms = connection.scalars(newest).all()[::-1]
    parts = [table[table["time_ms"] < open_ms]]
    for first in range(max(bisect_left(starts_ms, open_ms), len(starts_ms) - most), len(starts_ms), _HEATS_AT_ONCE):
        from_ms, to_ms = starts_ms[max(first - before, 0)], starts_ms[: first + _HEATS_AT_ONCE][-1]
        fed = [store.period_events(it, from_ms - _FED_WITHIN_MS, to_ms) for it in feeding_units(twin, plant.config)]
        events = concat_events([store.period_events(unit, from_ms, to_ms), *fed])
        found = by_heat(twin, version.model, twin.prepare(heats_for(twin, events, plant.config), plant.config))
        parts.append(found[found["time_ms"].between(starts_ms[first], until_ms)])
    table = pd.concat(parts).drop_duplicates(["heat", "time_ms"]).sort_values("time_ms")[-most:]
    return (starts_ms[-_OPEN_HEATS:][0] if starts_ms else 0), table


def by_heat(twin: Twin, model: Model, examples: Examples) -> pd.DataFrame:
    """A row for each heat: how the model did on it, and then a column for each of `alarm.surprises`."""
    if not len(main := examples.take(examples.main)):
        return _NO_HEATS
    prediction = twin.predict(model, main)
    covered = (prediction.low <= main.measured) & (main.measured <= prediction.high)
    readings = pd.DataFrame({"time": main.time_ms, "unit": main.unit, "heat": main.heat, "covered": covered})
    table = readings.groupby(main.group).agg(
        time_ms=("time", "min"), last_ms=("time", "max"), unit=("unit", "first"), heat=("heat", "first"),
        readings=("time", "size"), covered=("covered", "sum"),
    )  # fmt: skip
    names = [f"{way} {name}" for way in ("above", "below", "off") for name in np.unique(main.name)]
    surprises = pd.DataFrame(alarm.surprises(main, prediction), table.index, names)
    return table.assign(error=gate.errors_in(twin, main, prediction).total).join(surprises)


def review(
    plant: Plant, twin: Twin, version: Version, recent: pd.DataFrame, history: Callable[[], Examples]
) -> str | None:
    """Score the `recent` heats, given `by_heat` for the version in use, and refit on the `history` if that is due."""
    recent = recent[recent["time_ms"] >= (version.provenance.since_ms or 0)]
    drift_ms = _score(plant, twin, version, recent)
    if version.origin == PRIORS or not plant.config.auto_refit:
        return None
    new = (recent["time_ms"] > (tried_until_ms(plant, twin) or 0)).sum()
    if drift_ms is None:
        due = new >= min(max(_FEWEST_NEW_HEATS, _GROWTH * version.provenance.heats), _MOST_NEW_HEATS)
    else:
        due = min(new, (recent["time_ms"] >= drift_ms).sum()) >= _FEWEST_NEW_HEATS
    return _refit(plant, twin, version, history(), drift_ms) if due else None


def _score(plant: Plant, twin: Twin, version: Version, recent: pd.DataFrame) -> int | None:
    """Store how the model did on the heats that are new to it, and return when a drift began, if one has."""
    if not (count := min(int((recent["time_ms"] > (version.provenance.last_ms or 0)).sum()), _WATCHED_HEATS)):
        return None
    new, surprises = recent[-count:], recent.drop(columns=_NO_HEATS.columns).to_numpy(float)
    found = alarm.watch(surprises[:-count][-_USUAL_HEATS:], surprises[-count:])
    rows = new.assign(twin=twin.name, model=version.label, drift=found.levels)[scores.c.keys()].to_dict("records")
    near = scores.c.twin == twin.name, scores.c.time_ms > int(new["time_ms"].min()) - HOUR_MS
    with transaction(plant.store.engine, write=True) as connection:
        known = {tuple(row) for row in connection.execute(select(scores.c.unit, scores.c.heat).where(*near))}
        if fresh := [row for row in rows if (row["unit"], row["heat"]) not in known]:
            connection.execute(insert(scores), cast(list[dict[str, Any]], fresh))
    return None if found.onset is None else int(new["time_ms"].iloc[found.onset])


def _refit(plant: Plant, twin: Twin, version: Version, history: Examples, drift_ms: int | None) -> str:
    """Try each way of refitting on the same heats, and send the best to the gate."""
    since_ms = version.provenance.since_ms if drift_ms is None else drift_ms
    contest = Contest(plant, twin, version, heats_since(history, since_ms), since_ms, unattended=True)
    ways = [(contest, version.shared)]
    if since_ms is not None and len(contest.examples.groups) < _SETTLING_HEATS:
        # The heats before the drift still tell of the physics, and the whole history is right if the drift has passed.
        shared = version.shared or shared_by(twin, [history.without(contest.examples.groups)])
        ways = [(contest, shared), (contest, {}), (replace(contest, examples=history, since_ms=None), version.shared)]
    parts = gate.folds(contest.examples, contest.fresh)
    tried = [gate.try_out(twin, _fitter(twin, shared), way.examples, parts) for way, shared in ways]
    best = _best([each.errors for each in tried], alarmed=drift_ms is not None)
    (chosen, shared), challenger = ways[best], tried[best]
    origin = "refitted" if chosen.since_ms is None else "refitted after drift"
    rivals = {version.label: contest.incumbent_errors(gate.judged(parts))}
    simulated = plant.config.simulated or version.provenance.simulated
    label, verdict = chosen.settle(origin, challenger, rivals, simulated, shared=shared)
    return f"{twin.name} {label}, {origin}, is {'adopted' if verdict.adopted else 'not adopted'}: {verdict.reason}"


def _best(errors: list[gate.HeatErrors], alarmed: bool) -> int:
    """A way that forgets something must beat those before it by more than luck.

    The second forgets the heats before the drift. The third forgets the drift for good, which a new alarm excuses.
    """
    earlier = [{str(other): errors[other] for other in range(way)} for way in range(len(errors))]
    allowed = [
        way for way, each in enumerate(errors) if (alarmed and way == 2) or gate.decide(each, earlier[way], []).adopted
    ]
    return min(allowed, key=lambda way: errors[way].mae or 0)


def _fitter(twin: Twin, shared: Arrays) -> Callable[[Examples], Model]:
    return lambda examples: twin.adapt(shared, examples, 0) if shared else twin.fit(examples, 0)
