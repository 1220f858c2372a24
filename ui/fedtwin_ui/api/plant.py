"""The plant as a whole: its units, what their screens show, its models and its shifts."""

from dataclasses import dataclass

from fastapi import APIRouter

from fedtwin import model_versions
from fedtwin.access.reach import narrowed, reaches_twin
from fedtwin.catalogue import twins_of
from fedtwin.live.live_plant import UnitState, look
from fedtwin.shop.shifts import ShiftReport, latest_shift, shift_at, shift_report
from fedtwin.typed import time_ms
from fedtwin_ui.access.needs import reads
from fedtwin_ui.api.asking import PlantName, Time, unchecked_plant, unit_of
from fedtwin_ui.pages.page import Plants


@dataclass(frozen=True)
class UnitEntry:
    plant: str
    unit: str
    process: str
    twins: list[str]
    timezone: str
    simulated: bool


@dataclass(frozen=True)
class LiveState:
    problems: list[str]  # While there are any, do not act on the advice.
    twins: dict[str, UnitState | None]  # None while a twin is still loading


def router(plants: Plants) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["plant"])

    @routes.get("/units")
    @reads
    def units() -> list[UnitEntry]:
        """Every unit that you may see, with the twins that serve it."""
        return [
            UnitEntry(c.name, name, unit.process, [t.name for t in twins_of(unit.process)], c.timezone, c.simulated)
            for c in (narrowed(live).plant.config for live in plants.values())
            for name, unit in c.units.items()
        ]

    @routes.get("/units/{unit:path}/state")
    @reads
    def unit_state(unit: str, plant: PlantName = None) -> LiveState:
        """The heat on the unit's screen, with each twin's advice and course. While `problems` has any, do not act."""
        live, unit = unit_of(plants, plant, unit)
        seen = {twin.name: look(live, unit, twin.name) for twin in twins_of(live.plant.config.units[unit].process)}
        problems = dict.fromkeys(problem for _, found in seen.values() for problem in found)
        return LiveState(list(problems), {name: state for name, (state, _) in seen.items()})

    @routes.get("/models")
    @reads
    def models(plant: PlantName = None) -> list[model_versions.ModelEntry]:
        """Every stored version. A twin without one in use runs on its priors."""
        live = unchecked_plant(plants, plant)
        return [each for each in model_versions.versions(live.plant) if reaches_twin(live, each.twin)]

    @routes.get("/shift")
    @reads
    def shift(at: Time = None, plant: PlantName = None) -> ShiftReport:
        """The report of the shift at that time; by default, of the last heat that is over."""
        live = narrowed(unchecked_plant(plants, plant))
        config = live.plant.config
        return shift_report(live, shift_at(config, time_ms(at, config.timezone)) if at else latest_shift(live))

    return routes
