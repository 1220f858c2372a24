"""Finds the plant, unit and heat that an API request names, and turns errors into HTTP responses.

A role may be limited to some units. The functions here check that the caller's role covers what was asked for.
"""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import ClientDisconnect

from fedtwin.access.current_actor import AccessDeniedError, current_actor
from fedtwin.access.unit_scope import restrict_to_actor_units
from fedtwin.live.current_heat import HeatSnapshot
from fedtwin.live.live_plant import LivePlant
from fedtwin.shop.heat_accounts import find_heat
from fedtwin.store.database import error_summary
from fedtwin_connectors.event_names import in_known_spelling
from fedtwin_twins.errors import InputError
from fedtwin_ui.pages.page_shell import Plants

PlantName = Annotated[
    str | None, Query(description="The plant's name. It is needed only if the server has several plants.")
]
Time = Annotated[
    str | None, Query(description="A time such as 2026-03-01T10:15. By default it is in the plant's zone.")
]


def unchecked_plant(plants: Plants, name: str | None) -> LivePlant:
    """Return the named plant, or the only one, without checking any role.

    The route must then make sure itself that it touches only the units that the caller's role covers.
    """
    if name is None and len(plants) == 1:
        return next(iter(plants.values()))
    if name is None or name not in plants:
        raise HTTPException(404 if name else 422, f"name one of these in ?plant=: {', '.join(plants)}")
    return plants[name]


def unit_of(plants: Plants, plant: str | None, unit: str) -> tuple[LivePlant, str]:
    """Return the plant and the unit's name as `plant.toml` spells it, after checking the caller's role for it."""
    live = unchecked_plant(plants, plant)
    units = live.plant.config.units
    if (unit_name := in_known_spelling([unit], units)[0]) not in units:
        visible_units = ", ".join(restrict_to_actor_units(live).plant.config.units)
        raise HTTPException(404, f"plant.toml has no unit {unit!r}; it has: {visible_units}")
    current_actor().require([unit_name])
    return live, unit_name


def heat_of(plants: Plants, plant: str | None, unit: str, heat: str) -> tuple[LivePlant, str, HeatSnapshot]:
    """Return the plant, the unit's name and the heat. An unknown heat is answered with status 404."""
    live, unit = unit_of(plants, plant, unit)
    try:
        return live, unit, find_heat(live, unit, heat)
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def _describe_invalid_request(error: Any) -> str:
    """Say what is wrong with a request. FastAPI's own answer repeats the input, and fails on a NaN."""
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())


def add_error_handlers(api: FastAPI) -> None:
    """Answer bad input, denied access and database faults with a fitting status and a JSON `detail`."""

    def handler_for(status: int, describe: Callable[[Exception], str]) -> Any:
        async def handler(_: Request, error: Exception) -> JSONResponse:
            return JSONResponse({"detail": describe(error)}, status)

        return handler

    api.add_exception_handler(RequestValidationError, handler_for(422, _describe_invalid_request))
    api.add_exception_handler(
        ClientDisconnect, handler_for(400, lambda _: "the request broke off, so nothing was done")
    )
    api.add_exception_handler(AccessDeniedError, handler_for(403, str))
    api.add_exception_handler(InputError, handler_for(422, str))
    api.add_exception_handler(
        SQLAlchemyError, handler_for(503, lambda error: f"the database fails: {error_summary(error)}")
    )
