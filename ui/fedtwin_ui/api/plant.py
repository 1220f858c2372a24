"""The API routes for the plant as a whole: its units and their live state, its models and its shift reports."""

from dataclasses import dataclass

from fastapi import APIRouter

from fedtwin import model_versions
from fedtwin.access.unit_scope import may_access_twin, restrict_to_actor_units
from fedtwin.installed_twins import twins_of
from fedtwin.live.live_plant import UnitState, read_unit_state
from fedtwin.operator_input import parse_time_ms
from fedtwin.shop.shift_reports import ShiftReport, latest_shift, shift_at, shift_report
from fedtwin_ui.access.permissions import reads
from fedtwin_ui.api.lookup import PlantName, Time, unchecked_plant, unit_of
from fedtwin_ui.pages.page_shell import Plants


@dataclass(frozen=True)
class UnitEntry:
    """One unit, such as a furnace, with its plant and the twins that serve it."""

    plant: str
    unit: str
    process: str
    twins: list[str]
    timezone: str
    simulated: bool


@dataclass(frozen=True)
class LiveState:
    """What a unit's screen shows: the state of each twin, and any problems that make the advice unreliable."""

    problems: list[str]  # While there are any, do not act on the advice.
    twins: dict[str, UnitState | None]  # None while a twin is still loading


def router(plants: Plants) -> APIRouter:
    """Return the routes for units, models and shifts."""
    routes = APIRouter(prefix="/api", tags=["plant"])

    @routes.get("/units")
    @reads
    def units() -> list[UnitEntry]:
        """List every unit that you may see, with the twins that serve it."""
        return [
            UnitEntry(
                config.name,
                name,
                unit.process,
                [twin.name for twin in twins_of(unit.process)],
                config.timezone,
                config.simulated,
            )
            for config in (restrict_to_actor_units(live).plant.config for live in plants.values())
            for name, unit in config.units.items()
        ]

    @routes.get("/units/{unit:path}/state")
    @reads
    def unit_state(unit: str, plant: PlantName = None) -> LiveState:
        """Return the heat that is on the unit's screen, with each twin's advice and calculated course.

        Do not act on the advice while `problems` is not empty.
        """
        live, unit = unit_of(plants, plant, unit)
        states_and_problems = {
            twin.name: read_unit_state(live, unit, twin.name)
            for twin in twins_of(live.plant.config.units[unit].process)
        }
        problems = dict.fromkeys(
            problem for _, twin_problems in states_and_problems.values() for problem in twin_problems
        )
        return LiveState(list(problems), {name: state for name, (state, _) in states_and_problems.items()})

    @routes.get("/models")
    @reads
    def models(plant: PlantName = None) -> list[model_versions.ModelEntry]:
        """List every stored model version. A twin that has none in use runs on its priors."""
        live = unchecked_plant(plants, plant)
        return [each for each in model_versions.list_or_switch_versions(live.plant) if may_access_twin(live, each.twin)]

    @routes.get("/shift")
    @reads
    def shift(at: Time = None, plant: PlantName = None) -> ShiftReport:
        """Return the report of the shift at the time `at`. By default it is the shift of the last finished heat."""
        live = restrict_to_actor_units(unchecked_plant(plants, plant))
        config = live.plant.config
        return shift_report(live, shift_at(config, parse_time_ms(at, config.timezone)) if at else latest_shift(live))

    return routes
