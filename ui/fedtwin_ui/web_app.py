"""Assembles the web application from the HTTP API, the sign-in routes and the Dash pages.

It is one FastAPI application. Every request first passes the `RequestGuard`, which checks the caller's permissions.
"""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from fedtwin.live.live_plant import LivePlant
from fedtwin_ui.access import sign_in_routes
from fedtwin_ui.access.permissions import reads, signed_in
from fedtwin_ui.access.request_guard import RequestGuard
from fedtwin_ui.api.description import DOCS_URL, complete_description
from fedtwin_ui.api.lookup import add_error_handlers
from fedtwin_ui.module_discovery import collect_from_modules
from fedtwin_ui.pages import live_updates
from fedtwin_ui.pages.page_shell import Page, Plants, create_dash_app


def create_application(plants: Sequence[LivePlant]) -> ASGIApp:
    """Return the whole application, behind the guard.

    Where there are several plants, as in the demo, the accounts of the first one are used for all of them.
    """
    return RequestGuard(
        create_unguarded_application({live.plant.config.name: live for live in plants}), plants[0].plant.with_accounts
    )


def create_unguarded_application(plants: Plants) -> FastAPI:
    """Return a FastAPI application with all routes, but without the guard.

    Each page is mounted below its own path. `state.pages` holds the pages' Dash applications, by URL.
    """
    paths = {"docs_url": DOCS_URL, "openapi_url": "/api/openapi.json", "static_url": "/api/docs/static"}
    # Swagger UI would otherwise send the description's address to a validator on the internet.
    offline: dict[str, Any] = {"redoc_url": None, "swagger_ui_parameters": {"validatorUrl": None}}
    api = FastAPIOffline(title="fedtwin", version=version("fedtwin"), **paths, **offline)
    # Of FastAPI's built-in routes, keep only the API's documentation, and open it to whoever may read.
    api.router.routes = [
        reads(route) for route in api.routes if isinstance(route, Route | Mount) and route.path in paths.values()
    ]
    add_error_handlers(api)
    complete_description(api)
    pages: list[Page] = sorted(collect_from_modules("fedtwin_ui.pages", "PAGE"), key=lambda page: page.order)
    routers = [router(plants) for router in collect_from_modules("fedtwin_ui.api", "router")]
    for router in (
        *routers,
        live_updates.router(plants, pages),
        sign_in_routes.router(next(iter(plants.values())).plant.with_accounts),
    ):
        api.router.routes += router.routes  # An included router would hide its routes from the guard.
    api.state.pages = {page.url: create_dash_app(page, pages, plants) for page in pages}
    for url in sorted(api.state.pages, reverse=True):  # The root comes last, since it matches every path.
        if url != "/":
            api.router.routes.append(signed_in(Route(url.rstrip("/"), RedirectResponse(url), methods=["GET"])))
        api.mount(url.rstrip("/"), api.state.pages[url].server)
    return api
