"""The HTTP API. A module in this package adds routes by defining `router(plants) -> APIRouter`.

Each route states the permission that it needs with a decorator of `fedtwin_ui.access.permissions`. It finds its plant,
unit or heat through `lookup`, which checks that the caller may see it. A route's docstring is its description in the
OpenAPI document.
"""
