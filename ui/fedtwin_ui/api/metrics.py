"""The route `/metrics` for Prometheus. It is on the same port as the pages, so it needs a token."""

from fastapi import APIRouter, Response

from fedtwin.server import probes
from fedtwin_ui.access.needs import reads_all
from fedtwin_ui.pages.page import Plants


def router(plants: Plants) -> APIRouter:
    """Return the route `GET /metrics`."""
    routes = APIRouter(include_in_schema=False)

    @routes.get("/metrics")
    @reads_all
    def metrics() -> Response:
        """Return the metrics of all plants, in Prometheus's text format."""
        return probes.metrics(list(plants.values()))

    return routes
