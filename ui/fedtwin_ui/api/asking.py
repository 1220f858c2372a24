"""What the API's routes share: which plant, unit and heat are meant, and how a refusal is told."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError

from fedtwin.access.acting import DeniedError, actor
from fedtwin.access.reach import narrowed
from fedtwin.live.current_heat import Sighting
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.ledger import find_heat
from fedtwin.store.database import first_line
from fedtwin_connectors.names import respell
from fedtwin_twins.errors import InputError
from fedtwin_ui.pages.page import Plants

PlantName = Annotated[str | None, Query(description="Needed only where one server has several plants, as in the demo.")]
Time = Annotated[str | None, Query(description="Such as 2026-03-01T10:15; without a zone, in the plant's.")]


def plant_of(plants: Plants, name: str | None) -> LivePlant:
    """For those whose role holds in the whole plant."""
    actor().require()
    return unchecked_plant(plants, name)


def unchecked_plant(plants: Plants, name: str | None) -> LivePlant:
    """The caller has to keep to the actor's units: see `fedtwin.access.reach`."""
    if name is None and len(plants) == 1:
        return next(iter(plants.values()))
    if name is None or name not in plants:
        raise HTTPException(404 if name else 422, f"name one of these in ?plant=: {', '.join(plants)}")
    return plants[name]


def unit_of(plants: Plants, plant: str | None, unit: str) -> tuple[LivePlant, str]:
    live = unchecked_plant(plants, plant)
    units = live.plant.config.units
    if (known := respell([unit], units)[0]) not in units:
        own = ", ".join(narrowed(live).plant.config.units)
        raise HTTPException(404, f"plant.toml has no unit {unit!r}; it has: {own}")
    actor().require([known])
    return live, known


def heat_of(plants: Plants, plant: str | None, unit: str, heat: str) -> tuple[LivePlant, str, Sighting]:
    live, unit = unit_of(plants, plant, unit)
    try:
        return live, unit, find_heat(live, unit, heat)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def _invalid(error: Any) -> str:
    """FastAPI's own answer repeats the input, and fails on a NaN."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())


def tell_refusals(api: FastAPI) -> None:
    def telling(status: int, words: Callable[[Exception], str]) -> Any:
        async def handler(_: Request, error: Exception) -> JSONResponse:
            return JSONResponse({"detail": words(error)}, status)

        return handler

    api.add_exception_handler(RequestValidationError, telling(422, _invalid))
    api.add_exception_handler(DeniedError, telling(403, str))
    api.add_exception_handler(InputError, telling(422, str))
    api.add_exception_handler(SQLAlchemyError, telling(503, lambda error: f"the database fails: {first_line(error)}"))
