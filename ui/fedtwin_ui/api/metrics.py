"""`/metrics`, on the pages' port."""

from fastapi import APIRouter, Response

from fedtwin.server import probes
from fedtwin_ui.access.needs import reads_all
from fedtwin_ui.pages.page import Plants


def router(plants: Plants) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get("/metrics")
    @reads_all
    def metrics() -> Response:
        return probes.metrics(list(plants.values()))

    return routes
