"""`evaluate`'s report: one HTML file that needs no network."""

from importlib.resources import files
from pathlib import Path
from typing import Final

import jinja2
import pandas as pd

from fedtwin.learning.evaluating import Evaluation
from fedtwin.learning.predicting import write_text
from fedtwin_ui import look
from fedtwin_ui.figures.parts import ACTION, INK, Figure, panel, tint
from fedtwin_ui.scoring import quantity_of, score_rows, summary

_MOST_POINTS: Final = 5000


def write_report(found: Evaluation, path: Path, plant_directory: Path) -> None:
    template = jinja2.Template(files("fedtwin_ui").joinpath("report.html").read_text("utf-8"), autoescape=True)
    figures = [
        figure
        for name, rows in found.predictions.groupby("name")
        for figure in (_parity(str(name), rows), _errors_in_time(rows, quantity_of(found, str(name)).unit))
    ]
    header, rows = score_rows(found)
    text = template.render(found=found, summary=summary(found), header=header, rows=rows, look=look, figures=figures)
    write_text(path, text, plant_directory)


def _parity(name: str, rows: pd.DataFrame) -> Figure:
    rows, ends = _thinned(rows), [rows["measured"].min(), rows["measured"].max()]
    equal = {"x": ends, "y": ends, "mode": "lines", "line": {"color": INK, "width": 1}}
    return _figure([_points(rows["measured"], rows["predicted"]), equal], f"measured {name}", f"predicted {name}")


def _errors_in_time(rows: pd.DataFrame, unit: str) -> Figure:
    rows = rows.sort_values("time").assign(error=lambda table: table["predicted"] - table["measured"])
    rows = _thinned(rows.assign(drift=rows["error"].rolling(100, min_periods=1, center=True).median()))
    drift = {"x": rows["time"].tolist(), "y": rows["drift"].tolist(), "mode": "lines", "line": {"color": INK}}
    return _figure(
        [_points(rows["time"], rows["error"]), drift], "time, UTC", f"predicted less measured, {unit}; running median"
    )


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.iloc[:: -(-len(rows) // _MOST_POINTS)]


def _points(x: pd.Series, y: pd.Series) -> Figure:
    return {"x": x.tolist(), "y": y.tolist(), "mode": "markers", "marker": {"color": tint(ACTION, 0.5), "size": 5}}


def _figure(traces: list[Figure], x_title: str, y_title: str) -> Figure:
    return panel([trace | {"showlegend": False} for trace in traces], x_title, y_title)
