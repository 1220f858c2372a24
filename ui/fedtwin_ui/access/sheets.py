"""Renders the plain HTML pages around signing in, from the template `html_forms.html`.

They are ordinary forms and not Dash pages, so that password managers recognise them.
"""

from typing import Any, Final

from jinja2 import Environment, PackageLoader
from starlette.responses import HTMLResponse

from fedtwin.access.passwords import SHORTEST
from fedtwin_ui.look import head

_TEMPLATES: Final = Environment(loader=PackageLoader("fedtwin_ui.access", "."), autoescape=True)


def sheet(form: str, status: int = 200, refusal: str = "", **values: Any) -> HTMLResponse:
    """Return one of the pages "login", "link", "invitation", "account" and "refusal".

    `refusal` is an error message to show at the top, and `values` are the template's other variables.
    """
    values |= {"form": form, "refusal": refusal[:1].upper() + refusal[1:], "head": head, "shortest": SHORTEST}
    return HTMLResponse(
        _TEMPLATES.get_template("html_forms.html").render(values), status, {"Cache-Control": "no-store"}
    )
