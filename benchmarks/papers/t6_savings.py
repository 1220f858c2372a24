"""Simulated: the time and energy that `optimise ageing` saves against the schedules of the size-aware T6 paper.

The paper gives only whole durations, and its baseline only at 0.5, 7 and 10 kg. Those between are interpolated in the
part's thickness. How they divide between the holds is not told, so each is given the division that is within the
specification with the least energy: the energy saved is the least that it can be.
"""

import numpy as np
import pandas as pd

import fedtwin
from fedtwin.treatment.optimise_schedule import build_request

SPECIFICATION = {"yield_mpa": (231, 280), "hardness_hv": (102, 114)}
TEMPERATURES = {"solution_c": (540, 545), "ageing_c": (170, 175)}
BASELINE_MIN = {0.5: 800, 7: 1250, 10: 1300}
SAVED_BY_PAPER_MIN = {0.5: 100, 0.8: 275, 1: 275, 1.5: 225, 5: 225, 7: 100, 10: 275}  # the middle of each range


def least_kwh(part: dict[str, float], total_min: float) -> float:
    solution_c, ageing_c, solution_h = (
        each.ravel() for each in np.meshgrid([540.0, 545], [170.0, 175], np.arange(1, 12, 0.05))
    )
    evaluate = build_request("ageing", part).problem.evaluate
    given = {"solution_c": solution_c, "solution_h": solution_h, "ageing_c": ageing_c}
    ageing_h = 5 + total_min / 60 - np.asarray(evaluate(given | {"ageing_h": np.full(len(solution_h), 5.0)})["time_h"])
    outcome = evaluate(given | {"ageing_h": ageing_h.clip(0)})
    found = {name: np.asarray(getattr(each, "value", each)) for name, each in outcome.items()}
    limits = SPECIFICATION | {"core_soak_h": (part["least_soak_h"], np.inf)}
    within = np.all([(low <= found[name]) & (found[name] <= high) for name, (low, high) in limits.items()], axis=0)
    return float(np.min(found["energy_kwh"][within], initial=np.inf))


def main() -> None:
    for soak_h, temperatures in ((2.0, TEMPERATURES), (4.0, TEMPERATURES), (2.0, {})):
        rows = []
        for mass_kg, saved_min in SAVED_BY_PAPER_MIN.items():
            part = {"mass_kg": mass_kg, "Mg": 0.27, "least_soak_h": soak_h}
            best = fedtwin.optimise("ageing", part | SPECIFICATION | temperatures).best.outputs
            baseline_min = float(np.interp(np.cbrt(mass_kg), np.cbrt(list(BASELINE_MIN)), list(BASELINE_MIN.values())))
            row = {"kg": mass_kg, "min": 60 * best["time_h"].value, "kWh": best["energy_kwh"].value}
            row |= {name: best[name].value for name in SPECIFICATION}
            for name, total_min in (("baseline", baseline_min), ("paper's best", baseline_min - saved_min)):
                row[f"{name}, min"], row[f"time saved on {name}, %"] = total_min, 100 * (1 - row["min"] / total_min)
                kwh = least_kwh(part, total_min)
                row[f"energy saved on {name}, %"] = 100 * (1 - row["kWh"] / kwh) if np.isfinite(kwh) else np.nan
            rows.append(row)
        print(
            f"Simulated. Core soak of at least {soak_h:g} h, at {'its' if temperatures else 'any usual'} temperatures"
        )
        print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
