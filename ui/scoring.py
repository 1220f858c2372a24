"""An evaluation in words and rows, for the terminal and the report alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

if TYPE_CHECKING:
    from fedtwin.evaluating import Evaluation

SIMULATED: Final = "Simulated data: this says nothing about accuracy on a real furnace."


def score_rows(found: Evaluation) -> tuple[list[str], list[list[str]]]:
    unit = found.error_unit
    header = ["readings", "predictor", "count", f"MAE, {unit}", f"bias, {unit}", f"within {found.tolerance:g} {unit}"]
    rows = [
        [
            score.view if index == 0 or found.scores[index - 1].view != score.view else "",
            score.predictor,
            f"{score.readings:,}",
            f"{score.mae:.2f}",
            f"{score.bias:+.2f}",
            f"{score.within_tolerance:.0%}",
            "" if score.coverage is None else f"{score.coverage:.1%}",
        ]
        for index, score in enumerate(found.scores)
    ]
    return [*header, "in the 90 % interval"], rows


def summary(found: Evaluation) -> list[str]:
    which = "the newest" if found.split == "time" else "a random"
    return [
        f"Fitted on {found.fitted_heats:,} heats, scored on {which} {found.scored_heats:,}.",
        f"Physical checks: {'; '.join(found.faults) or 'all passed'}.",
        *found.remarks,
        *([SIMULATED] if found.simulated else []),
    ]
