"""Simulated: the size-aware T6 paper's surrogates, trained on 6,000 cycles of our simulator, on masses they never saw.

An LSTM over 12 minutes of furnace temperature, stage, time and mass gives the core's temperature; a forest gives the
properties; SHAP ranks the forest's inputs. Scaled down: the LSTM has 32 cells and sees 40 windows of each cycle.
"""

import time

import numpy as np
import pandas as pd
import shap
import torch
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import r2_score

from fedtwin.treatment.optimise_schedule import model_in_use
from fedtwin_twins.contract import Floats
from fedtwin_twins.heat_treatment import t6_simulation
from fedtwin_twins.heat_treatment.ageing import SCHEDULE_SETTINGS, TWIN, Casting, casting_setup

CYCLES, WINDOW, WINDOWS_A_CYCLE, STEPS = 6000, 12, 40, 4000
MASSES_KG = {
    "the paper's masses": (0.5, 0.8, 1, 1.5, 5, 7, 10),
    "unseen, between": (0.65, 3, 8.5),
    "unseen, beyond": (20, 50),
}
PROPERTIES = ("yield_mpa", "tensile_mpa", "hardness_hv", "toughness_mj_per_m3")
PRIORS = model_in_use(TWIN, None)[0]


class Lstm(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cells, self.head = torch.nn.LSTM(7, 32, batch_first=True), torch.nn.Linear(32, 1)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The core's temperature over 500 °C, as a correction of the furnace's."""
        return windows[:, -1, 0] + torch.as_tensor(self.head(self.cells(windows)[0][:, -1])[:, 0])


def schedules(masses_kg: tuple[float, ...], count: int, rng: np.random.Generator) -> pd.DataFrame:
    drawn = rng.uniform([540, 1, 170, 1], [545, 10, 175, 12], (count, 4))
    return pd.DataFrame(drawn, columns=list(SCHEDULE_SETTINGS)).assign(mass_kg=rng.choice(masses_kg, count))


def properties(table: pd.DataFrame) -> Floats:
    given = {str(name): column.to_numpy() for name, column in table.items()}
    found = TWIN.predict_results(PRIORS, TWIN.examples_for(given | {"Mg": np.array(0.27)}, "yield_mpa").inputs)
    return np.column_stack([found[name].value for name in PROPERTIES])


def windows(cycle: "pd.Series[float]") -> tuple[Floats, Floats]:
    """For each minute, the last `WINDOW` minutes of inputs, and the core's temperature."""
    rig = casting_setup(Casting(mass_kg=cycle["mass_kg"]).model_dump())
    rows = t6_simulation.simulate_cycle(rig, np.array(cycle[list(SCHEDULE_SETTINGS)], float), 2, np.empty(7))
    starts_h = rows[[0, 61, 126, 187], 0]  # of the stages, at this detail
    hours = np.arange(0, rows[-1, 0], 1 / 60)
    stage = np.searchsorted(starts_h, hours, side="right") - 1
    furnace, core = (np.interp(hours, rows[:, 0], rows[:, column]) / 500 for column in (1, 2))
    size = np.full(len(hours), np.log(cycle["mass_kg"]) / 2)
    inputs = np.column_stack([furnace, np.eye(4)[stage], np.log1p(60 * (hours - starts_h[stage])) / 3, size])
    return inputs[np.maximum(np.arange(len(hours))[:, None] + np.arange(1 - WINDOW, 1), 0)].astype(np.float32), core


def trained(table: pd.DataFrame, rng: np.random.Generator) -> Lstm:
    chosen = []
    for _, cycle in table.iterrows():
        inputs, core = windows(cycle)
        weight = 0.02 + np.abs(core - inputs[:, -1, 0])  # more of the minutes in which the part lags
        some = rng.choice(len(core), WINDOWS_A_CYCLE, p=weight / weight.sum())
        chosen.append((inputs[some], core[some]))
    seen, aims = (torch.tensor(np.concatenate(each), dtype=torch.float32) for each in zip(*chosen, strict=True))
    optimiser = torch.optim.Adam((lstm := Lstm()).parameters())
    rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=STEPS)
    for _ in range(STEPS):
        batch = torch.randint(len(aims), (256,))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(lstm(seen[batch]), aims[batch]).backward()
        optimiser.step()
        rates.step()
    return lstm.requires_grad_(False)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    table = schedules(MASSES_KG["the paper's masses"], CYCLES, rng)
    lstm, forest = trained(table, rng), RandomForestRegressor(random_state=0).fit(table, properties(table))
    for label, masses_kg in MASSES_KG.items():
        test = schedules(masses_kg, 100, rng)
        inputs, core = (np.concatenate(each) for each in zip(*(windows(it) for _, it in test.iterrows()), strict=True))
        start = time.process_time()
        guessed = np.concatenate([lstm(each).numpy() for each in torch.tensor(inputs).split(1000)])
        lstm_ms, errors_k = 10 * (time.process_time() - start), 500 * np.abs(guessed - core)
        print(
            f"{label}: LSTM R² {r2_score(core, guessed):.4f}, MAE {errors_k.mean():.2f} K, worst {errors_k.max():.0f} K"
        )
        errors = np.abs(forest.predict(test) - properties(test)).mean(axis=0).round(2)
        print("  forest MAE:", dict(zip(PROPERTIES, errors.tolist(), strict=True)))
    print(f"a cycle takes the LSTM {lstm_ms:.1f} ms")
    for count in (32, 1000):
        test = schedules((5,), count, rng)
        for name, work in (("forest", forest.predict), ("simulator, with intervals,", properties)):
            start = time.process_time()
            for _ in range(10):
                work(test)
            print(f"in batches of {count}, the {name} {100 * (time.process_time() - start) / count:.3f} ms")
    shares = np.abs(shap.TreeExplainer(forest).shap_values(table[:50])[:, :, 0]).mean(axis=0).round(2)
    print("mean |SHAP| of yield strength, MPa:", dict(zip(table.columns, shares.tolist(), strict=True)))


if __name__ == "__main__":
    main()
