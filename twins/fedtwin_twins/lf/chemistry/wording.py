"""The advice in an operator's words."""

from dataclasses import replace
from typing import Final

from fedtwin_twins.lf.advice import TemperatureAdvice
from fedtwin_twins.lf.chemistry.parameters import TABLE
from fedtwin_twins.lf.chemistry.results import ChemistryAdvice, Landing
from fedtwin_twins.plant import Grade

_LABELS: Final = {"temperature_c": "Temperature", "basicity": "Slag basicity", "MgO": "Slag MgO"}
_UNITS: Final = {"temperature_c": " °C", "basicity": ""}


def digits(element: str) -> int:
    """Enough to show a tenth of the element's tolerance."""
    tolerance_pct = TABLE[element].tolerance_pct
    return 3 if tolerance_pct >= 0.01 else 4 if tolerance_pct >= 0.001 else 5


def worded(
    advice: ChemistryAdvice, grade: Grade, arcing: TemperatureAdvice, late_min: int, stirring_min: int, from_tap: bool
) -> ChemistryAdvice:
    landings = [*advice.elements, *([advice.temperature] if advice.temperature else []), *advice.slag]
    missed = [each for each in landings if each.verdict in ("low", "high")]
    doses = ", ".join(f"{dose.material} {dose.mass_kg:g} kg" for dose in advice.doses)
    action, headline = advice.action, f"Add {doses}" if doses else "No additions needed"
    said = [_miss(each, advice, stirring_min) for each in missed]
    # Most heats arrive with too much sulphur, and are alloyed while it goes.
    if off := [each for each in missed if each in advice.elements and not (each.name == "S" and stirring_min)]:
        action, headline = "out_of_reach", ", ".join(f"{each.name} too {each.verdict}" for each in off)
        if doses and all(each.name == "S" and each.verdict == "high" for each in off):
            headline += f". Add {doses}"
        elif doses:
            said.append(f"Nearest: add {doses}.")
    elif not doses and (unknown := [name for name in advice.unknown if name in TABLE and grade.min_pct.get(name)]):
        action, headline = "sample", f"Take a sample with {', '.join(unknown)}"
    elif stirring_min and not doses:
        headline = f"Stir about {stirring_min} min more for S"
    if advice.energy_kwh:
        said.append(f"Arc {advice.energy_kwh:.0f} kWh, {advice.arc_min:.1f} min{', with the reheating' * bool(doses)}.")
    else:
        said.append(f"{'Temperature: ' * (advice.energy_kwh is None)}{arcing.headline}.")
    if late_min:
        said.append(f"The ladle is ready {late_min} min late.")
    if tight := [each.name for each in advice.elements if each.verdict == "tight"]:
        said.append(f"Close to a limit, so sample again: {', '.join(tight)}.")
    if advice.unknown:
        said.append(f"Not known, and not advised on: {', '.join(_LABELS.get(name, name) for name in advice.unknown)}.")
    if from_tap:
        said.append("This rests on the tap: sample soon.")
    return replace(advice, action=action, headline=headline, detail=" ".join(said), missed=[e.name for e in missed])


def _miss(landing: Landing, advice: ChemistryAdvice, stirring_min: int) -> str:
    name, unit, low = _LABELS.get(landing.name, landing.name), _UNITS.get(landing.name, " %"), landing.verdict == "low"
    limit = f"under its minimum of {landing.min:g}" if low else f"over its maximum of {landing.max:g}"
    said = f"{name} ends at {landing.value:g}{unit}, {limit}"
    if landing.name not in TABLE:
        return f"{said}."
    if low:
        return f"{said}: no material that is left to choose brings enough within the other limits."
    if landing.name == "S":
        return f"{said}: stir for {f'about {stirring_min} min ' * bool(stirring_min)}longer under a basic slag."
    if landing.without <= (landing.max or 0):
        return f"{said}: the {'fixed ' * any(dose.fixed for dose in advice.doses)}additions bring too much."
    if landing.name == "Al":
        return f"{said}: stir for longer."
    if (landing.low or 0) <= (landing.max or 0):
        return f"{said}: sample again, and regrade if that bears it out."
    return f"{said}: a ladle furnace cannot take it out, so regrade."
