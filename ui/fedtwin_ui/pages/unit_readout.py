"""The `UnitReadout`, which holds everything that a unit's screen shows, and the part of it that all twins share.

`read_out` fills in the clock, the alarms, and the reason if there is no advice. It then hands the readout to a function
in `unit_views`, which adds the advice, tiles and plot of that kind of unit.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple

from dash import html

from fedtwin.clock import ReplayClock, local_text
from fedtwin.live.live_plant import LivePlant, UnitState, read_unit_state
from fedtwin_connectors.kafka import CONNECTING
from fedtwin_twins.events import MINUTE_MS
from fedtwin_ui import figures

NO_VALUE: Final = "\N{EN DASH}"
_ONE_LINE_LETTERS: Final = 30  # letters of a headline that fit any screen
_ORIGINS: Final = {
    "priors": "textbook values, not yet fitted to this plant",
    "local": "fitted on this plant",
    "federated": "federated",
}


class Tile(NamedTuple):
    """One large number on the screen, with a title above it and a note below."""

    title: str
    kind: str  # "calculated", "measured" or ""
    value: str = NO_VALUE
    note: str = ""


@dataclass(frozen=True)
class UnitReadout:
    """The texts, tiles and plot of a unit's screen at one moment. The defaults are for a twin that is loading."""

    labels: str  # such as "Simulated", beside the clock
    clock: str
    alarm: str
    freshness: str  # the CSS class "stale" while the values cannot be trusted
    source: str  # where the events come from
    heat: str = ""  # the heading, with the heat's number and grade
    shown_heat: str = ""  # the number alone
    running_heat: str | None = None  # the number, while aims can still be entered for the heat
    headline: str = "Starting"  # the next action
    detail: str = "The twin is loading. The first time, it compiles for a minute or two."
    tone: str = "idle"  # the advice's CSS classes: "act" asks for an action, and "warn" tells of trouble
    # A ladle's three fixed tiles, each a value and a note: the calculated temperature, the last dip and the aim.
    estimate: str = NO_VALUE
    band: str = ""
    dip: str = NO_VALUE
    dip_note: str = ""
    aim: str = NO_VALUE
    aim_note: str = ""
    tiles: tuple[Tile, ...] = ()
    cautions: str = ""
    assumed: str = ""  # what the twin had to assume for lack of data
    model: str = ""
    figure: figures.Figure = field(default_factory=lambda: figures.empty_figure("The heat's course shows here."))
    panels: Mapping[str, Any] = field(default_factory=dict)  # the contents of the ladle dashboard's panels, by id


FillReadout = Callable[[UnitReadout, UnitState, LivePlant, str, str], UnitReadout]
"""A function of (readout, state, plant, unit, view) that returns the readout with a twin's results filled in."""


def header_properties(plants: Sequence[LivePlant]) -> dict[str, Any]:
    """Return the labels, clock and alarms above a page that is not a unit's screen, as properties by id."""
    problems = [
        f"{live.plant.config.name}: {problem}" if len(plants) > 1 else problem
        for live in plants
        for problem in dict.fromkeys(live.problems.copy().values())
    ]
    texts = {"labels": _labels(plants[0]), "clock": _clock(plants[0]), "alarm": "\n".join(problems)}
    return {name: {"children": text} for name, text in texts.items()}


def read_out(live: LivePlant, unit: str, twin: str, fill: FillReadout, view: str) -> UnitReadout:
    """Return the readout of a unit from a twin's newest state. `fill` is called only if there is advice."""
    config = live.plant.config
    state, problems = read_unit_state(live, unit, twin)
    readout = UnitReadout(
        labels=_labels(live),
        clock=_clock(live),
        alarm="\n".join([*problems, *([state.warning] if state and state.warning else [])]),
        freshness="stale" if problems else "",
        source=f"{live.source} · Times in {config.timezone}",
    )
    if state is None or state.fault:
        return replace(readout, headline="No advice", detail="") if set(problems) - {CONNECTING} else readout
    readout = replace(readout, model=describe_model(state))
    if state.status == "empty":
        ways = (
            "over Kafka, or from fedtwin import"
            if config.kafka
            else "from fedtwin import, or from [kafka] in plant.toml"
        )
        return replace(readout, headline="No heat yet", detail=f"Waiting for events of {unit}. They come {ways}.")
    readout = replace(
        readout, shown_heat=state.heat, heat=" · ".join(filter(None, [f"Heat {state.heat}", state.grade]))
    )
    if state.advice is None or state.course is None:
        detail = "The twin failed on this heat; the server's log says why. It goes on with the next."
        return replace(readout, headline="No advice", detail=detail, tone="warn")
    return fill(readout, state, live, unit, view)


def split_into_clauses(headline: str) -> str | list[Any]:
    """Split a long headline at its punctuation, so that a material, its mass and the unit stay on one line."""
    if len(headline) <= _ONE_LINE_LETTERS:
        return headline
    return [html.Span(part) if part != " " else part for part in re.split(r"(?<=[,:;])( )", headline)]


def describe_model(state: UnitState) -> str:
    """Return which model version the twin uses, and where that came from."""
    return f"Model {state.model}: {_ORIGINS.get(state.origin, state.origin)}" if state.model else ""


def mark_heat_over(readout: UnitReadout, state: UnitState, timezone: str) -> UnitReadout:
    """Return the readout with a headline that says that the heat has ended, or that its events have stopped."""
    last = local_text(state.as_of_ms, timezone, "%Y-%m-%d at %H:%M")
    headline = "Heat ended" if state.status == "ended" else "No news of this heat"
    return replace(readout, headline=headline, detail=f"Shown as of its last event, {last}. Waiting for the next heat.")


def _labels(live: LivePlant) -> str:
    """Return the labels that mark a simulated plant and a replay."""
    pace = _replay_label(live.clock) if isinstance(live.clock, ReplayClock) else ""
    return " · ".join(filter(None, ["Simulated" * live.plant.config.simulated, pace]))


def _clock(live: LivePlant) -> str:
    """Return the plant's local time, with the date during a replay."""
    form = "%Y-%m-%d %H:%M:%S" if isinstance(live.clock, ReplayClock) else "%H:%M:%S"
    return local_text(live.clock(), live.plant.config.timezone, form)


def _replay_label(clock: ReplayClock) -> str:
    return "Replay, finished" if clock.finished else f"Replay, {clock.speed:g}\N{MULTIPLICATION SIGN} speed"


def format_minutes(span_ms: int) -> str:
    """Format a duration in whole minutes."""
    return f"{span_ms // MINUTE_MS} min" if span_ms >= MINUTE_MS else "under 1 min"
