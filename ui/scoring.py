"""An evaluation in words and rows, for the terminal and the report alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from fedtwin.evaluating import Evaluation
    from twins.contract import Quantity

SIMULATED: Final = "Simulated data: this says nothing about accuracy on a real furnace."


def quantity_of(found: Evaluation, name: str) -> Quantity:
    from twins.contract import Quantity

    return found.quantities.get(name) or Quantity(found.tolerance, found.error_unit)


def score_rows(found: Evaluation) -> tuple[list[str], list[list[str]]]:
    unit, tolerance = (f", {found.error_unit}", f"{found.tolerance:g} {found.error_unit}")
    if found.quantities:
        unit, tolerance = "", "tolerance"
    rows, before = [], ""
    for score in found.scores:
        quantity = quantity_of(found, score.name)
        label = f"{score.name} ({quantity.unit}, within {quantity.tolerance:g}): " * bool(score.name) + score.view
        decimals = 4 if quantity.tolerance < 0.1 else 2
        rows.append(
            [
                label if label != before else "",
                score.predictor,
                f"{score.readings:,}",
                f"{score.mae:.{decimals}f}",
                f"{score.bias:+.{decimals}f}",
                f"{score.within_tolerance:.0%}",
                "" if score.coverage is None else f"{score.coverage:.1%}",
            ]
        )
        before = label
    return [
        "readings",
        "predictor",
        "count",
        f"MAE{unit}",
        f"bias{unit}",
        f"within {tolerance}",
        "in the 90 % interval",
    ], rows


def summary(found: Evaluation) -> list[str]:
    which = "the newest" if found.split == "time" else "a random"
    return [
        f"Fitted on {found.fitted_heats:,} heats, scored on {which} {found.scored_heats:,}.",
        f"Physical checks: {'; '.join(found.faults) or 'all passed'}.",
        *found.remarks,
        *([SIMULATED] if found.simulated else []),
    ]
