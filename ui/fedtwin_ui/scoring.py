"""An evaluation in words and rows, for the terminal and the report alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from fedtwin.learning.evaluating import Evaluation
    from fedtwin.learning.savings import Saving, Savings
    from fedtwin_twins.contract import Quantity

SIMULATED: Final = "Simulated data: this says nothing about accuracy on a real furnace."


def quantity_of(found: Evaluation, name: str) -> Quantity:
    from fedtwin_twins.contract import Quantity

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
        *(_savings(found.savings) if found.savings else []),
        *([SIMULATED] if found.simulated else []),
    ]


def _savings(found: Savings) -> list[str]:
    def words(saving: Saving, unit: str) -> str:
        error = "" if saving.saved_se is None else f" ± {saving.saved_se:.2f}"
        change = f"{abs(saving.saved):.2f}{error} {'less' if saving.saved >= 0 else 'more'}"
        return f"{saving.advised:.2f} {unit} advised against {saving.added:.2f} added, {change}"

    skipped = ", ".join(f"{count} ({reason})" for reason, count in found.skipped.items())
    left_out = [f"Heats left out of the savings back-test: {skipped}."] if skipped else []
    if found.cost_per_t is None or found.kg_co2e_per_t is None:
        return left_out
    lacking = ", ".join(found.without_factor)
    materials = ", ".join(f"{name} {s.advised:.2f} against {s.added:.2f}" for name, s in found.kg_per_t.items())
    return [
        f"Savings back-test of the alloys after the first sample, on {found.heats} heats. {found.basis}",
        f"Cost: {words(found.cost_per_t, f'{found.currency}/t')} (± is one standard error over the heats).",
        f"CO2e: {words(found.kg_co2e_per_t, 'kg/t')}." + f" It leaves out making {lacking}." * bool(lacking),
        *([f"In kg/t: {materials}."] if materials else []),
        f"With what was really added, {found.really_in_grade} of these heats ended in their grade.",
        *left_out,
    ]
