"""One heat: its events, what its twins say of it, a what-if, and its footprint."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Final

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field

from fedtwin.advising import HeatAdvice, advise_in, questions
from fedtwin.shop.ledger import Account, account, heats_between
from fedtwin_connectors.native import native_rows
from fedtwin_twins.footprint import Footprint, footprint
from fedtwin_twins.totals import totals_of
from fedtwin_ui.access.needs import reads
from fedtwin_ui.api.asking import PlantName, Time, heat_of, unit_of
from fedtwin_ui.pages.page import Plants

_END_MS: Final = 2**53 - 1
_Ms = Annotated[int, Query(ge=0, le=_END_MS, description="In ms since 1970.")]


class WhatIf(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    settings: dict[str, float] = Field(max_length=200, examples=[{"aim_temperature_c": 1590, "SiMn.fixed_kg": 200}])
    at: str | None = Field(None, examples=[None])


@dataclass(frozen=True)
class TwinState:
    twin: str
    model: str
    course: dict[str, Any]  # the twin's own


def router(plants: Plants) -> APIRouter:
    routes = APIRouter(prefix="/api/units/{unit:path}/heats", tags=["heats"])

    @routes.get("")
    @reads
    def heats(
        unit: str,
        since_ms: _Ms = 0,
        before_ms: _Ms = _END_MS,
        limit: Annotated[int, Query(ge=1, le=1000)] = 50,
        plant: PlantName = None,
    ) -> list[Account]:
        """The newest heats first, each with its totals, cost and footprint.

        For the next page, pass the last one's `first_ms` as `before_ms`.
        """
        live, unit = unit_of(plants, plant, unit)
        found = totals_of(heats_between(live.plant, unit, since_ms, before_ms, limit))
        return [account(totals, live.plant.config) for totals in reversed(found)]

    @routes.get("/{heat:path}/events")
    @reads
    def events(unit: str, heat: str, plant: PlantName = None) -> list[dict[str, Any]]:
        """The heat's events in time order, as the twins see them: corrected, and without repeats."""
        return native_rows(heat_of(plants, plant, unit, heat)[2].heat.events)

    @routes.get("/{heat:path}/state")
    @reads
    def heat_state(unit: str, heat: str, at: Time = None, plant: PlantName = None) -> list[TwinState]:
        """The heat's course, as each of the unit's twins calculates it."""
        live, unit, seen = heat_of(plants, plant, unit, heat)
        return [
            TwinState(each.twin.name, each.version.label, asdict(each.twin.follow(*each.arguments)))
            for each in questions(live.plant, unit, seen.name, at=at or seen.as_of_ms)
        ]

    @routes.get("/{heat:path}/advice")
    @reads
    def advice(unit: str, heat: str, at: Time = None, plant: PlantName = None) -> HeatAdvice:
        """From what was known `at` that time: by default now, or for a heat that is over, at its last event."""
        live, unit, seen = heat_of(plants, plant, unit, heat)
        return advise_in(live.plant, unit, seen.name, at=at or seen.as_of_ms)

    @routes.post("/{heat:path}/what-if")
    @reads
    def what_if(unit: str, heat: str, asked: WhatIf, plant: PlantName = None) -> HeatAdvice:
        """The advice with these settings in place of the heat's own. Nothing is stored."""
        live, unit, seen = heat_of(plants, plant, unit, heat)
        return advise_in(live.plant, unit, seen.name, at=asked.at or seen.as_of_ms, settings=asked.settings)

    @routes.get("/{heat:path}/footprint", name="footprint")
    @reads
    def heat_footprint(unit: str, heat: str, plant: PlantName = None) -> Footprint:
        """kg CO2e by scope and by input, each factor with its source. It covers climate only."""
        live, _, seen = heat_of(plants, plant, unit, heat)
        return footprint(totals_of(seen.heat)[0], live.plant.config)

    return routes
