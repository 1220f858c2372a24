"""The plain HTML pages around signing in. They are forms, so that password managers know them, and need no Dash."""

from typing import Any, Final

from jinja2 import Environment, PackageLoader
from starlette.responses import HTMLResponse

from fedtwin.access.passwords import SHORTEST
from fedtwin_ui.look import head

_TEMPLATES: Final = Environment(loader=PackageLoader("fedtwin_ui.access", "."), autoescape=True)


def sheet(form: str, status: int = 200, refusal: str = "", **values: Any) -> HTMLResponse:
    values |= {"form": form, "refusal": refusal[:1].upper() + refusal[1:], "head": head, "shortest": SHORTEST}
    return HTMLResponse(_TEMPLATES.get_template("sheet.html").render(values), status, {"Cache-Control": "no-store"})
