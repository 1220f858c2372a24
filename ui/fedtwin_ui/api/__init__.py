"""The HTTP API. A module here adds routes by defining `router(plants) -> APIRouter`.

Each route states one of `fedtwin_ui.access.needs`, and finds its plant or unit through `asking`.
"""
