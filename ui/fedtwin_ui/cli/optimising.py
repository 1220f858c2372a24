"""`fedtwin optimise`."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fedtwin
from fedtwin_twins.errors import InputError
from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import AsJson, Seed

if TYPE_CHECKING:
    from fedtwin_twins.heat_treatment.optimise import Optimum, Schedule

_NO_SCHEDULE = 3  # the exit status, so that a script cannot take the nearest schedule for a good one
_FRONT_ROWS = 6


def optimise(
    twin: Annotated[str, typer.Argument(metavar="TWIN", help="ageing, quench, temper, recrystallisation or recipe.")],
    given: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE...]")] = None,
    plant: Annotated[
        Path | None, typer.Option("--plant", "-p", metavar="DIR", help="Use this plant's model, not the priors.")
    ] = None,
    least: Annotated[str | None, typer.Option(metavar="NAME", help="The goal, such as time_h or energy_kwh.")] = None,
    most: Annotated[str | None, typer.Option(metavar="NAME", help="The goal, such as yield_mpa.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="least:NAME|most:NAME", help="The second axis of the Pareto front.")
    ] = None,
    margin: Annotated[float, typer.Option(help="Half widths of the 90 % interval to keep from each limit.")] = 1.0,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="For recipe: a table of trials.")] = None,
    settings: Annotated[str, typer.Option(metavar="A,B", help="The table's columns that can be set.")] = "",
    results: Annotated[str, typer.Option(metavar="C,D", help="Its columns that were measured.")] = "",
    part: Annotated[str, typer.Option(metavar="E,F", help="Its columns that describe the part.")] = "",
    micrographs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For recrystallisation: a table of your micrographs.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save it as CSV.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """The best schedule or recipe for a specification.

    NAME=VALUE describes the part (mass_kg=5), specifies a result (yield_mpa=230..280, or 230.. for at least), limits a
    setting (ageing_c=160..180) or fixes it (ageing_c=170).
    """
    with printing.progress() as progress:
        progress("searching")
        found = fedtwin.optimise(
            twin,
            _pairs(given or []),
            directory=plant,
            least=least,
            most=most,
            against=against,
            margin=margin,
            table=table,
            settings=_names(settings),
            results=_names(results),
            part=_names(part),
            micrographs=micrographs,
            output=output,
            seed=seed,
        )
    printing.result(found, as_json, _print)
    if not found.feasible:
        raise typer.Exit(_NO_SCHEDULE)


def _names(text: str) -> list[str]:
    """A name that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader([" ".join(text.split())], skipinitialspace=True) for name in row if name]


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        if not name or not value:
            raise InputError(f"{word!r} is not NAME=VALUE, such as mass_kg=5")
        if name in pairs:
            raise InputError(f"{name} is given twice; a range is written {name}=230..280")
        pairs[name] = value
    return pairs


def _print(found: Optimum) -> None:
    print(found.headline)
    print(
        ", ".join(
            [
                f"Model: {found.model}",
                *(f"{name} {str(value).removesuffix('.0')}" for name, value in found.part.items() if value),
            ]
        )
    )
    printing.table(
        ["setting", "value", "unit", "searched"],
        (
            [each.name, f"{found.best.settings[each.name]:g}", each.unit, _span(each.low, each.high, "fixed")]
            for each in found.variables
        ),
    )
    printing.table(
        ["result", "expected", "unit", "90 % interval", "specification", "chance to meet it"],
        (
            [name, _number(it.value), it.unit, _span(it.low, it.high), _span(*it.limits), _percent(it.chance)]
            for name, it in found.best.outputs.items()
        ),
    )
    axes = [each.name for each in (found.goal, found.trade_off) if each]
    shown = [name for name, it in found.best.outputs.items() if it.limits != (None, None) or name in axes]
    if found.binding:
        print(f"Held by {'; '.join(found.binding)}.")
    if found.drivers:
        rows = ([it.name, f"{it.change:+g}", *(f"{it.effects[name]:+.3g}" for name in shown)] for it in found.drivers)
        printing.table(["if this changes", "by", *shown], rows)
    if found.trade_off and len(found.front) > 1:
        print(f"Pareto front, {found.goal.name} against {found.trade_off.name}:")
        places = sorted({round(i * (len(found.front) - 1) / (_FRONT_ROWS - 1)) for i in range(_FRONT_ROWS)})
        _schedules(found, [found.front[row] for row in places], shown)
    if found.trials:
        print("Trials to run next:")
        _schedules(found, found.trials, list(found.best.outputs))
    _print_extras(found.extras)
    for text in found.extrapolation:
        print(f"Extrapolation: {text}.")
    for text in found.cautions:
        print(f"Caution: {text.rstrip('.')}.")


def _print_extras(extras: dict[str, Any]) -> None:
    if checks := extras.get("checks"):
        columns = ("left_out", "groups", "rmse", "mean_rmse", "r2", "beats_mean")
        printing.table(
            ["surrogate of", "checked on unseen", "count", "RMSE", "RMSE of the mean", "R²", "beats the mean"],
            ([name, *(check[column] for column in columns)] for name, check in checks.items()),
        )
    if image := extras.get("micrograph"):
        state = f"{image['recrystallised_pct']:g} % recrystallised, grains of {image['grain_size_um']:g} µm"
        print(f"{image['label']}: {image['image']} ({state}){'' if image['similar'] else ', and not a close one'}.")
        printing.table(
            ["image statistic", "expected", "90 % interval", "retrieved image"],
            (
                [name, _number(value), _span(low, high), _number(image["image_statistics"][name])]
                for name, (value, low, high) in image["expected_statistics"].items()
            ),
        )


def _schedules(found: Optimum, schedules: list[Schedule], names: list[str]) -> None:
    free = [each.name for each in found.variables if each.low < each.high]
    outputs = [name for name in found.best.outputs if name in names]
    printing.table(
        [*free, *outputs],
        (
            [*(f"{it.settings[name]:g}" for name in free), *(_number(it.outputs[name].value) for name in outputs)]
            for it in schedules
        ),
    )


def _number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _span(low: float | None, high: float | None, single: str = "") -> str:
    if low == high:
        return single
    if low is None or high is None:
        return f"at least {low:g}" if high is None else f"at most {high:g}"
    return f"{_number(low)} to {_number(high)}"


def _percent(chance: float | None) -> str:
    return "" if chance is None else f"{min(chance, 0.99):.0%}"
