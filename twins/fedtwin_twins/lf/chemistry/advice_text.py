"""Write the headline and the detail of the alloying advice, in an operator's words."""

from dataclasses import replace
from typing import Final

from fedtwin_twins.lf.chemistry.parameters import ELEMENT_PRIORS
from fedtwin_twins.lf.chemistry.result_types import ChemistryAdvice, PredictedOutcome
from fedtwin_twins.lf.temperature.arcing_advice import TemperatureAdvice
from fedtwin_twins.plant_description import Grade

_LABELS: Final = {"temperature_c": "Temperature", "basicity": "Slag basicity", "MgO": "Slag MgO"}
_UNITS: Final = {"temperature_c": " °C", "basicity": ""}


def decimals_for(element: str) -> int:
    """Return the number of decimals that shows a tenth of the element's tolerance."""
    tolerance_pct = ELEMENT_PRIORS[element].tolerance_pct
    return 3 if tolerance_pct >= 0.01 else 4 if tolerance_pct >= 0.001 else 5


def with_text(
    advice: ChemistryAdvice, grade: Grade, arcing: TemperatureAdvice, late_min: int, stirring_min: int, from_tap: bool
) -> ChemistryAdvice:
    """Return the advice with its final action, headline, detail and list of missed limits.

    `late_min` is how long after the aim time the ladle is ready, and `stirring_min` how much longer the sulphur needs.
    `from_tap` says that the only sample is the arc furnace's.
    """
    outcomes = [*advice.elements, *([advice.temperature] if advice.temperature else []), *advice.slag]
    missed = [each for each in outcomes if each.verdict in ("low", "high")]
    doses = ", ".join(f"{dose.material} {dose.mass_kg:g} kg" for dose in advice.doses)
    action, headline = advice.action, f"Add {doses}" if doses else "No additions needed"
    sentences = [_explain_miss(each, advice, stirring_min) for each in missed]
    # Most heats arrive with too much sulphur, and are alloyed while it goes.
    if out_of_reach := [each for each in missed if each in advice.elements and not (each.name == "S" and stirring_min)]:
        action = "out_of_reach"
        headline = ", ".join(f"{each.name} too {each.verdict}" for each in out_of_reach)
        if doses and all(each.name == "S" and each.verdict == "high" for each in out_of_reach):
            headline += f". Add {doses}"
        elif doses:
            sentences.append(f"Nearest: add {doses}.")
    elif not doses and (
        unknown := [name for name in advice.unknown if name in ELEMENT_PRIORS and grade.min_pct.get(name)]
    ):
        action, headline = "sample", f"Take a sample with {', '.join(unknown)}"
    elif stirring_min and not doses:
        headline = f"Stir about {stirring_min} min more for S"
    if advice.energy_kwh:
        sentences.append(
            f"Arc {advice.energy_kwh:.0f} kWh, {advice.arc_min:.1f} min{', with the reheating' * bool(doses)}."
        )
    else:
        sentences.append(f"{'Temperature: ' * (advice.energy_kwh is None)}{arcing.headline}.")
    if late_min:
        sentences.append(f"The ladle is ready {late_min} min late.")
    if tight := [each.name for each in advice.elements if each.verdict == "tight"]:
        sentences.append(f"Close to a limit, so sample again: {', '.join(tight)}.")
    if advice.unknown:
        sentences.append(
            f"Not known, and not advised on: {', '.join(_LABELS.get(name, name) for name in advice.unknown)}."
        )
    if from_tap:
        sentences.append("This rests on the tap: sample soon.")
    return replace(
        advice, action=action, headline=headline, detail=" ".join(sentences), missed=[e.name for e in missed]
    )


def _explain_miss(outcome: PredictedOutcome, advice: ChemistryAdvice, stirring_min: int) -> str:
    """Return a sentence that says which limit an outcome misses and, for an element, why or what to do."""
    name = _LABELS.get(outcome.name, outcome.name)
    unit = _UNITS.get(outcome.name, " %")
    low = outcome.verdict == "low"
    limit = f"under its minimum of {outcome.min:g}" if low else f"over its maximum of {outcome.max:g}"
    statement = f"{name} ends at {outcome.value:g}{unit}, {limit}"
    if outcome.name not in ELEMENT_PRIORS:
        return f"{statement}."
    if low:
        return f"{statement}: no material that is left to choose brings enough within the other limits."
    if outcome.name == "S":
        return f"{statement}: stir for {f'about {stirring_min} min ' * bool(stirring_min)}longer under a basic slag."
    if outcome.without <= (outcome.max or 0):
        return f"{statement}: the {'fixed ' * any(dose.fixed for dose in advice.doses)}additions bring too much."
    if outcome.name == "Al":
        return f"{statement}: stir for longer."
    if (outcome.low or 0) <= (outcome.max or 0):
        return f"{statement}: sample again, and regrade if that bears it out."
    return f"{statement}: a ladle furnace cannot take it out, so regrade."
