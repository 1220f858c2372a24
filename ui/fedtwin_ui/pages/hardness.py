"""The Hardness page, on which the laboratory measures Vickers indentations.

The user uploads a micrograph, checks the corners that were found, drags any that is off, and accepts the readings for a
heat. Until then the corners are kept only in the browser, in the store "found".
"""

from __future__ import annotations

import base64
import re
from typing import TYPE_CHECKING, Any, Final

import numpy as np
from dash import Dash, Input, Output, Patch, State, dcc, html
from dash.exceptions import PreventUpdate

from fedtwin.access.current_actor import current_actor
from fedtwin.live.live_plant import LivePlant
from fedtwin.operator_input import NumberInput
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.iso_6507 import VickersConditions, VickersReading, diagonals, readings
from fedtwin_ui import figures
from fedtwin_ui.access.permissions import operates
from fedtwin_ui.pages import forms
from fedtwin_ui.pages.page_shell import KEEP_IN_SESSION, Page, Plants

if TYPE_CHECKING:
    from fedtwin_twins.hardness.vickers.synthetic_micrographs import Image

MicrographData = dict[str, Any]  # a `Micrograph` as the browser keeps it

_LOAD, _SCALE = NumberInput("load", "kgf", 0.001, 120), NumberInput("scale", "µm", 0.001, 100)
_MARK_COLOUR: Final = "#19b6ff"
_DRAGGED_UNCERTAINTY_PX: Final = 1.0  # the uncertainty of a dragged corner
_HINT: Final = "Drag a square to move its corner. Scroll to zoom, drag the image to pan, and double-click to see all."
_CONDITION_FIELDS: Final = ("load", "scale", "metal")


def build(app: Dash, plants: Plants) -> html.Div:
    """Add the page's callbacks to `app`, and return its layout."""

    @app.callback(
        Output("found", "data"),
        Output("micrograph", "figure"),
        Output("upload-answer", "children"),
        Output("accept-answer", "children", allow_duplicate=True),
        Output("upload", "contents"),
        Input("upload", "contents"),
        State("upload", "filename"),
        State("plant", "value"),
        prevent_initial_call=True,
    )
    @operates
    async def upload(contents: str | None, name: str, plant: str) -> tuple[Any, ...]:
        """Find the indentations in an uploaded image, and show it with their corners marked."""
        if not contents:
            raise PreventUpdate
        done, refusal = await forms.run_on_own_units(plants, plant, lambda live: _examine(live, name, contents))
        if refusal:
            return None, _figure(), forms.status_message(None, f"{name}: {refusal}"), "", None
        count = len(done[0]["corners_px"])
        words = f"{name}: {count or 'no'} indentation{'s' * (count > 1)} found"
        return *done, forms.status_message(words, ""), "", None  # Without contents, the same file can be chosen again.

    @app.callback(
        Output("found", "data", allow_duplicate=True),
        Output("micrograph", "figure", allow_duplicate=True),
        Input("micrograph", "relayoutData"),
        State("found", "data"),
        prevent_initial_call=True,
    )
    @operates
    def drag(changes: dict[str, Any] | None, found: MicrographData | None) -> tuple[MicrographData, Patch]:
        """Move a corner to where its handle was dragged. Each indentation has four handles, as Plotly annotations."""
        moves = [
            (re.fullmatch(r"annotations\[(\d+)\]\.([xy])", key), position) for key, position in (changes or {}).items()
        ]
        if not found or not any(move for move, _ in moves):
            raise PreventUpdate
        for move, position in moves:
            if move:
                indentation, corner = divmod(int(move[1]), 4)
                found["corners_px"][indentation][corner]["xy".index(move[2])] = position
                found["doubt_px"][indentation][corner] = _DRAGGED_UNCERTAINTY_PX
        figure = Patch()
        figure["data"], figure["layout"]["annotations"] = _marks(found["corners_px"])
        return found, figure

    @app.callback(
        Output("readings", "children"),
        Output("chosen", "options"),
        Output("chosen", "value"),
        Input("found", "data"),
        [Input(name, "value") for name in _CONDITION_FIELDS],
    )
    @operates
    def show(found: MicrographData | None, *conditions: str | None) -> tuple[Any, list[Any], list[int]]:
        """List each indentation's diagonals and hardness, and tick the valid ones."""
        try:
            measured = _readings(found, *conditions)
        except InputError as error:
            return html.Div(f"{str(error).capitalize()}.", className="note refused"), [], []
        rows = [
            [reading.number, _format_diagonals(reading), reading.hardness, reading.remarks or "passed"]
            for reading in measured
        ]
        options = [
            {"label": f"No. {reading.number}", "value": reading.number} for reading in measured if reading.hardness
        ]
        table = forms.table(["No.", "Diagonals", "Hardness", "ISO 6507"], rows) if rows else ""
        return table, options, [reading.number for reading in measured if reading.valid]

    @app.callback(
        Output("accept-answer", "children"),
        Input("accept", "n_clicks"),
        [State(name, "value") for name in ("plant", "heat-number", "unit", "chosen")],
        State("found", "data"),
        [State(name, "value") for name in _CONDITION_FIELDS],
        prevent_initial_call=True,
    )
    @operates
    async def accept(
        _: int,
        plant: str,
        heat: str,
        unit: str,
        chosen: list[int],
        found: MicrographData | None,
        *conditions: str | None,
    ) -> html.Div:
        """Store the ticked readings under the heat's number."""
        from fedtwin.lab.hardness_events import store_readings

        def store(live: LivePlant) -> str:
            ticked = [
                reading
                for reading in _readings(found, *conditions)
                if reading.hardness and reading.number in (chosen or ())
            ]
            if not found or not ticked:
                raise InputError("upload an image, enter the load and the scale, and tick an indentation")
            return store_readings(live, heat or "", (unit or "").strip(), current_actor().name, found["digest"], ticked)

        return forms.status_message(*await forms.run_on_own_units(plants, plant, store))

    config: Any = {
        "edits": {"annotationPosition": True},
        "scrollZoom": True,
        "doubleClick": "autosize",
        "displayModeBar": False,
        "showTips": False,
    }
    choose = html.Button("Choose a micrograph, or drop one here")
    metals: Any = {"steel": "Steel or copper", "light": "Light metal"}
    image = [dcc.Graph(id="micrograph", figure=_figure(), config=config), html.Div(_HINT, className="hint")]
    destination = [
        forms.text_field("Heat", "heat-number"),
        forms.text_field("Unit", "unit", "its last"),
        forms.submit_button("Accept", "accept", repeatable=True),
    ]
    forms.clear_forms_on_change(app, forms.PLANT)
    form = [
        dcc.Upload(choose, id="upload"),
        html.Div(id="upload-answer", role="status"),
        html.Div(
            [
                forms.text_field("Load, kgf", "load", **KEEP_IN_SESSION),
                forms.text_field("µm per pixel", "scale", **KEEP_IN_SESSION),
            ],
            className="row",
        ),
        dcc.RadioItems(metals, "steel", id="metal", className="tabs", **KEEP_IN_SESSION),
        html.Div(id="readings", className="scrolls"),
        dcc.Checklist(id="chosen", className="choices", inline=True),
        html.Div(
            [html.Div(destination, className="row"), forms.answer_line("accept-answer")], **forms.form_of(forms.PLANT)
        ),
        dcc.Store(id="found"),
    ]
    return html.Div([html.Section(image), html.Section(form)], id="hardness", className="panels")


def _examine(live: LivePlant, name: str, contents: str) -> tuple[MicrographData, dict[str, Any]]:
    """Find the indentations in an upload, which is a data URL. Return their corners and the figure."""
    from fedtwin.lab.measure_hardness import measure_micrograph
    from fedtwin.lab.vickers_weights import plant_weights

    data = base64.b64decode(contents.partition(",")[2])
    grey, micrograph = measure_micrograph(name, data, plant_weights(live.plant))
    found = vars(micrograph) | {"corners_px": micrograph.corners_px.tolist(), "doubt_px": micrograph.doubt_px.tolist()}
    return found, _figure(grey, found)


def _readings(
    found: MicrographData | None, load: str | None = "", scale: str | None = "", metal: str | None = ""
) -> list[VickersReading]:
    """Return a reading for each indentation, from its corners and the typed test conditions."""
    load_kgf, um_per_px = (
        each.read(text) if text and text.strip() else None for each, text in ((_LOAD, load), (_SCALE, scale))
    )
    if not found:
        return []
    corners, doubt_px = np.reshape(found["corners_px"], (-1, 4, 2)), np.reshape(found["doubt_px"], (-1, 4))
    if not (diagonals(corners) >= 1).all():
        raise InputError("two opposite corners lie on one another")
    return readings(
        found["name"], found["size_px"], corners, doubt_px, VickersConditions(load_kgf, um_per_px, metal == "light")
    )


def _format_diagonals(reading: VickersReading) -> str:
    """Format both diagonals in µm, or in pixels if the scale is unknown."""
    lengths, unit = (reading.diagonals_um, "µm") if reading.diagonals_um else (reading.diagonals_px, "px")
    return f"{lengths[0]:.1f}, {lengths[1]:.1f} {unit}"


def _marks(indentations: list[Any]) -> tuple[list[Any], list[Any]]:
    """Return the traces that draw each indentation's diagonals and number, and a handle for each corner."""
    style = {"type": "scatter", "mode": "lines+text", "hoverinfo": "skip", "line": {"color": _MARK_COLOUR, "width": 1}}
    lettering = {"textposition": "top right", "textfont": {"color": _MARK_COLOUR, "size": 20}}
    handle = {"text": " ", "showarrow": False, "width": 18, "height": 18, "bordercolor": _MARK_COLOUR, "borderwidth": 2}
    lines = []
    for number, (top, right, bottom, left) in enumerate(indentations, 1):
        x, y = zip(top, bottom, (None, None), left, right, strict=True)
        lines.append(style | lettering | {"x": x, "y": y, "text": [f"\N{EM SPACE}{number}"]})
    centred = {"xanchor": "center", "yanchor": "middle"}
    return lines, [handle | centred | {"x": x, "y": y} for corners in indentations for x, y in corners]


def _figure(grey: Image | None = None, found: MicrographData | None = None) -> dict[str, Any]:
    """Return the micrograph with its marks as a figure, or a placeholder if there is none."""
    if grey is None or found is None:
        return figures.empty_figure("The micrograph shows here, with its indentations marked.")
    from fedtwin.lab.output_files import photo_url

    clear = "rgba(0,0,0,0)"
    layout: dict[str, Any] = {"margin": dict.fromkeys("lrtb", 0), "paper_bgcolor": clear, "plot_bgcolor": clear}
    layout |= {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "showlegend": False, "dragmode": "pan"}
    (width, height), (lines, handles) = found["size_px"], _marks(found["corners_px"])
    place = {"xref": "x", "yref": "y", "x": -0.5, "y": -0.5, "sizex": width, "sizey": height, "layer": "below"}
    layout["xaxis"] |= {"range": [-0.5, width - 0.5], "autorangeoptions": {"include": [0, width]}}
    layout["yaxis"] |= {"range": [height - 0.5, -0.5], "autorangeoptions": {"include": [0, height]}, "scaleanchor": "x"}
    layout |= {"images": [place | {"source": photo_url(grey)}], "annotations": handles, "uirevision": found["digest"]}
    return {"data": lines, "layout": layout}


PAGE = Page("hardness", "Hardness", build, operates, order=45)
