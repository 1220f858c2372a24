"""The pages' look, for those that stand alone: reports, the coordinator's page and the sign-in."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from typing import Any


def head(title: str, *, pinned: bool = False) -> str:
    """The start of a page that loads nothing. With `pinned`, a script applies the theme that the browser has chosen."""
    style = files("fedtwin_ui").joinpath("pages", "assets", "base.css").read_text("utf-8")
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n<link rel="icon" href="data:,">\n'
        f"<title>{escape(title)} · fedtwin</title>\n<style>{style}</style>\n" + script() * pinned
    )


def script() -> str:
    """It goes right after the styles, or a page that is pinned to dark would flash white as it loads."""
    return f"<script>{files('fedtwin_ui').joinpath('look.js').read_text('utf-8')}</script>\n"


def plots(figures: Iterable[dict[str, Any]]) -> str:
    """The first brings Plotly's script with it."""
    from plotly.io import to_html

    config = {"displaylogo": False, "modeBarButtons": [["autoScale2d"]]}
    drawn = (
        to_html(figure, config, include_plotlyjs=not index, full_html=False, default_height="28rem", validate=False)
        for index, figure in enumerate(figures)
    )
    return f'<section class="plots">{"".join(drawn)}</section>'
