"""What every unit's page says, whatever its twin: the clock, the alarms, and why there may be no advice."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple

from dash import html

from fedtwin.clock import ReplayClock, local
from fedtwin.live.live_plant import LivePlant, UnitState, look
from fedtwin_connectors.kafka import CONNECTING
from fedtwin_twins.events import MINUTE_MS
from fedtwin_ui import figures

NONE: Final = "\N{EN DASH}"
_ONE_LINE: Final = 30  # letters of a headline that fit any screen
_ORIGINS: Final = {
    "priors": "textbook values, not yet fitted to this plant",
    "local": "fitted on this plant",
    "federated": "federated",
}


class Tile(NamedTuple):
    title: str
    kind: str  # "calculated", "measured" or ""
    value: str = NONE
    note: str = ""


@dataclass(frozen=True)
class Readout:
    labels: str
    clock: str
    alarm: str
    freshness: str
    source: str
    heat: str = ""
    shown_heat: str = ""
    running_heat: str | None = None
    headline: str = "Starting"
    detail: str = "The twin is loading. The first time, it compiles for a minute or two."
    tone: str = "idle"
    estimate: str = NONE
    band: str = ""
    dip: str = NONE
    dip_note: str = ""
    aim: str = NONE
    aim_note: str = ""
    tiles: tuple[Tile, ...] = ()
    cautions: str = ""
    assumed: str = ""
    model: str = ""
    figure: figures.Figure = field(default_factory=lambda: figures.blank("The heat's course shows here."))
    panels: Mapping[str, Any] = field(default_factory=dict)  # children by id


Draw = Callable[[Readout, UnitState, LivePlant, str, str], Readout]
"""Fills in a twin's advice and course, given also the unit and the view."""


def surroundings(lives: Sequence[LivePlant]) -> dict[str, Any]:
    """What stands around any other page, as properties by id."""
    problems = [
        f"{live.plant.config.name}: {problem}" if len(lives) > 1 else problem
        for live in lives
        for problem in dict.fromkeys(live.problems.copy().values())
    ]
    texts = {"labels": _labels(lives[0]), "clock": _clock(lives[0]), "alarm": "\n".join(problems)}
    return {name: {"children": text} for name, text in texts.items()}


def read_out(live: LivePlant, unit: str, twin: str, draw: Draw, view: str) -> Readout:
    config = live.plant.config
    state, problems = look(live, unit, twin)
    page = Readout(
        labels=_labels(live),
        clock=_clock(live),
        alarm="\n".join([*problems, *([state.warning] if state and state.warning else [])]),
        freshness="stale" if problems else "",
        source=f"{live.source} · Times in {config.timezone}",
    )
    if state is None or state.fault:
        return replace(page, headline="No advice", detail="") if set(problems) - {CONNECTING} else page
    page = replace(page, model=model_words(state))
    if state.status == "empty":
        ways = (
            "over Kafka, or from fedtwin import"
            if config.kafka
            else "from fedtwin import, or from [kafka] in plant.toml"
        )
        return replace(page, headline="No heat yet", detail=f"Waiting for events of {unit}. They come {ways}.")
    page = replace(page, shown_heat=state.heat, heat=" · ".join(filter(None, [f"Heat {state.heat}", state.grade])))
    if state.advice is None or state.course is None:
        detail = "The twin failed on this heat; the server's log says why. It goes on with the next."
        return replace(page, headline="No advice", detail=detail, tone="warn")
    return draw(page, state, live, unit, view)


def in_clauses(headline: str) -> str | list[Any]:
    """A long headline wraps after a comma, so that a material, its mass and the unit stay on one line."""
    if len(headline) <= _ONE_LINE:
        return headline
    return [html.Span(part) if part != " " else part for part in re.split(r"(?<=[,:;])( )", headline)]


def model_words(state: UnitState) -> str:
    return f"Model {state.model}: {_ORIGINS.get(state.origin, state.origin)}" if state.model else ""


def over(page: Readout, state: UnitState, timezone: str) -> Readout:
    last = local(state.as_of_ms, timezone, "%Y-%m-%d at %H:%M")
    headline = "Heat ended" if state.status == "ended" else "No news of this heat"
    return replace(page, headline=headline, detail=f"Shown as of its last event, {last}. Waiting for the next heat.")


def _labels(live: LivePlant) -> str:
    pace = _pace(live.clock) if isinstance(live.clock, ReplayClock) else ""
    return " · ".join(filter(None, ["Simulated" * live.plant.config.simulated, pace]))


def _clock(live: LivePlant) -> str:
    form = "%Y-%m-%d %H:%M:%S" if isinstance(live.clock, ReplayClock) else "%H:%M:%S"
    return local(live.clock(), live.plant.config.timezone, form)


def _pace(clock: ReplayClock) -> str:
    return "Replay, finished" if clock.finished else f"Replay, {clock.speed:g}\N{MULTIPLICATION SIGN} speed"


def minutes(span_ms: int) -> str:
    return f"{span_ms // MINUTE_MS} min" if span_ms >= MINUTE_MS else "under 1 min"
