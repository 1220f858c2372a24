"""Results as text or JSON on standard output; progress and remarks on standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from typing import TYPE_CHECKING, Any, TypeVar

from fedtwin_ui.scoring import SIMULATED, score_rows, summary

if TYPE_CHECKING:
    from fedtwin.advising import HeatAdvice
    from fedtwin.learning.evaluating import Evaluation
    from fedtwin.learning.fitting import FitReport
    from fedtwin.model_versions import ModelEntry
    from fedtwin.sharing.federating import FederationReport
    from fedtwin_twins.contract import FittedParameter

Result = TypeVar("Result")


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("starting") as status:
        yield lambda text: status.update(Text(text))


def result(found: Result, as_json: bool, as_text: Callable[[Result], None]) -> None:
    if as_json:
        print(
            json.dumps(found, indent=2, default=lambda it: {f.name: getattr(it, f.name) for f in fields(it) if f.repr})
        )
    else:
        as_text(found)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in header:
        shown.add_column(name, overflow="fold")
    for row in rows:
        shown.add_row(*(Text(cell_text(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(shown)


def cell_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if cell is None else f"{cell:.2f}" if isinstance(cell, float) else str(cell)


def fitted(report: FitReport) -> None:
    score = "" if report.mae is None else f" MAE on heats kept out of the fit: {report.mae:.2f}."
    print(f"{report.twin} {report.version}, from {report.heats:,} heats.{score}")
    print(f"{'Adopted' if report.adopted else 'Not adopted'}: {report.reason}. In use: {report.in_use}.")
    if report.parameters:
        table(
            [f"parameter of {report.in_use}", "value", "sd", "prior", "shared", "remark"],
            [
                [p.name, f"{p.value:.4g}", f"{p.sd:.2g}", f"{p.prior:.4g}", p.shared, _remark(p)]
                for p in report.parameters
            ],
        )
    _label(report.simulated)


def federation(report: FederationReport) -> None:
    print(f"{report.twin}, {report.rounds} rounds of {report.strategy}. MAE on each plant's newest heats, kept out:")
    table(
        ["plant", "heats", "judged", "alone", "federated", "adopted", "in use", "why"],
        [
            [p.plant, p.heats, p.judged_heats, p.alone_mae, p.federated_mae, p.adopted, p.in_use, p.reason]
            for p in report.plants
        ],
    )
    for plant in report.plants:
        if plant.dropped:
            print(f"{plant.plant} was left out of a round: {plant.dropped}")
    _label(report.simulated)


def evaluation(found: Evaluation) -> None:
    table(*score_rows(found))
    print(*summary(found), sep="\n")


def advice(found: HeatAdvice) -> None:
    print(f"Heat {found.heat} on {found.unit}, at {found.at}")
    for each in found.twins:
        print(f"{each.twin} ({each.model}): {each.advice.headline}. {getattr(each.advice, 'detail', '')}")
    _label(found.simulated)


def versions(entries: list[ModelEntry]) -> None:
    if not entries:
        print("No model has been fitted, so the twins run on their priors.")
        return
    table(
        ["version", "twin", "origin", "in use", "created", "heats", "MAE at the gate", "verdict"],
        [
            [
                e.version,
                e.twin,
                e.origin + ", simulated" * e.simulated,
                e.in_use,
                e.created,
                e.heats,
                e.gate_mae,
                e.verdict,
            ]
            for e in entries
        ],
    )


def _remark(parameter: FittedParameter) -> str:
    return ", ".join(["not identified"] * (not parameter.identified) + ["on a bound"] * parameter.on_bound)


def _label(simulated: bool) -> None:
    if simulated:
        print(SIMULATED, flush=True)
