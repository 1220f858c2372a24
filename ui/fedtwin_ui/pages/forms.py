"""What the pages' forms and tables are made of."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from dash import dcc, html
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.access.acting import actor
from fedtwin.access.reach import narrowed, reaches_twin, require_twin
from fedtwin.clock import local
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.journal import Line
from fedtwin.store.database import first_line
from fedtwin_twins.errors import InputError
from fedtwin_ui.pages.frame import NONE
from fedtwin_ui.pages.page import Plants


class Screens(Mapping[str, tuple[LivePlant, str]]):
    """By label, the plant and its unit. It holds only those on which the actor of the moment has the right at hand."""

    def __init__(self, plants: Plants) -> None:
        self.all = {f"{name} · {unit}": (it, unit) for name, it in plants.items() for unit in it.plant.config.units}

    def __getitem__(self, label: str) -> tuple[LivePlant, str]:
        if not actor().reaches([self.all[label][1]]):
            raise KeyError(label)
        return self.all[label]

    def __iter__(self) -> Iterator[str]:
        return (label for label in self.all if label in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def field(label: str, name: str, example: str = "", **more: Any) -> html.Div:
    typing = dcc.Input(id=name, value="", placeholder=example, autoComplete="off", **more)
    return html.Div([html.Label(label, htmlFor=name), typing], className="field")


def choice(label: str, name: str, options: Iterable[str], value: str | None = None) -> html.Div:
    """Without a value, it may be left at "all"."""
    listed = dcc.Dropdown(list(options), value, id=name, placeholder="all", clearable=not value, searchable=False)
    return html.Div([html.Label(label, htmlFor=name), listed], className="field")


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> html.Table:
    body = [html.Tr([html.Td(cell) for cell in row]) for row in rows]
    return html.Table([html.Thead(html.Tr([html.Th(title) for title in head])), html.Tbody(body)])


def hint(text: str) -> html.Div:
    return html.Div(text, className="hint")


def trouble(text: str) -> html.Span:
    return html.Span(text, className="refused")


def pct(value: float | None, like: float | None = None) -> str:
    """With as many decimals as a laboratory gives for a value of this size, or of the size of `like`."""
    if value is None:
        return NONE
    size = abs(value if like is None else like)
    return f"{value:.{4 if size < 0.05 else 3 if size < 2 else 1 if size < 100 else 0}f}"


def limits(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return f"≥ {low:g}" if low is not None else "" if high is None else f"≤ {high:g}"
    return f"{low:g} to {high:g}"


def verdict(value: float | None, low: float | None, high: float | None) -> html.Span | str:
    if value is not None and low is not None and value < low:
        return trouble("too low")
    return trouble("too high") if value is not None and high is not None and value > high else ""


def key(text: str) -> str:
    """For an id, since Dash cannot match one that holds just any text."""
    return text.encode().hex()


def typed(fields: Iterable[Mapping[str, Any]], kind: str) -> dict[str, str]:
    """The texts of matched fields, by the text of their `key`."""
    return {bytes.fromhex(each["id"][kind]).decode(): str(each.get("value") or "") for each in fields}


def when(live: LivePlant, time: int | str, seconds: bool = False) -> str:
    """From ms since 1970, or from ISO text."""
    time_ms = int(1000 * datetime.fromisoformat(time).timestamp()) if isinstance(time, str) else time
    return local(time_ms, live.plant.config.timezone, "%Y-%m-%d %H:%M" + ":%S" * seconds)


def said(live: LivePlant, line: Line) -> list[str]:
    return [when(live, line.entry.entered_ms), line.entry.author, line.entry.words]


def screens_of(plants: Plants) -> Screens:
    return Screens(plants)


async def tried(work: Callable[[], Any]) -> tuple[Any, str]:
    """The result of some work, or else why it failed.

    Dash runs callbacks on the event loop, where one wait for the database would stop every screen.
    """
    try:
        return await asyncio.to_thread(work), ""
    except InputError as error:
        return None, str(error)
    except SQLAlchemyError as error:
        return None, f"the database fails: {first_line(error)}"


async def on_plant(plants: Plants, name: str, work: Callable[[LivePlant], Any]) -> tuple[Any, str]:
    """For those whose role holds in the whole plant."""
    return await _checked(plants, name, lambda _: actor().require(), work)


async def on_twin(plants: Plants, name: str, twin: str, work: Callable[[LivePlant], Any]) -> tuple[Any, str]:
    """For those whose role holds on all units that the twin serves."""
    return await _checked(plants, name, lambda live: require_twin(live, twin), work)


async def on_units(plants: Plants, name: str, work: Callable[[LivePlant], Any]) -> tuple[Any, str]:
    """`work` gets a plant that lists only the actor's units, and has to keep to them."""
    return await _checked(plants, name, lambda _: None, lambda live: work(narrowed(live)))


async def own_twins(plants: Plants, name: str, among: Callable[[LivePlant], list[str]]) -> list[str]:
    def work(live: LivePlant) -> list[str]:
        return [twin for twin in among(live) if reaches_twin(live, twin)]

    return (await _checked(plants, name, lambda _: None, work))[0] or []


def has_twins(plants: Plants, among: Callable[[LivePlant], list[str]]) -> bool:
    return actor().reaches() or any(reaches_twin(live, twin) for live in plants.values() for twin in among(live))


async def _checked(
    plants: Plants, name: str, check: Callable[[LivePlant], None], work: Callable[[LivePlant], Any]
) -> tuple[Any, str]:
    def both() -> Any:
        if name not in plants:
            raise InputError("the server no longer has this plant: reload the page")
        check(plants[name])
        return work(plants[name])

    return await tried(both)


async def attempt(screens: Screens, screen: str, work: Callable[[LivePlant, str], Any]) -> tuple[Any, str]:
    if screen not in screens.all:
        return None, "the server no longer has this unit: reload the page"
    if screen not in screens:
        return None, actor().lacking(screens.all[screen][1])
    return await tried(lambda: work(*screens[screen]))


def answer(done: str | None, refusal: str) -> html.Div:
    return html.Div(f"Not done: {refusal}." if refusal else f"{done}.", className="note refused" if refusal else "note")
