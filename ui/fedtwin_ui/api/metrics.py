"""The route `/metrics` for Prometheus. It is on the same port as the pages, so it needs a token."""

from fastapi import APIRouter, Response

from fedtwin.server import health_endpoints
from fedtwin_ui.access.permissions import reads_all
from fedtwin_ui.pages.page_shell import Plants


def router(plants: Plants) -> APIRouter:
    """Return the route `GET /metrics`."""
    routes = APIRouter(include_in_schema=False)

    @routes.get("/metrics")
    @reads_all
    def metrics() -> Response:
        """Return the metrics of all plants, in Prometheus's text format."""
        return health_endpoints.metrics_response(list(plants.values()))

    return routes
