"""`predict`: the model in use on every heat."""

from pathlib import Path

import pandas as pd

from fedtwin.catalogue import load_twin
from fedtwin.learning.history import examples_of
from fedtwin.model_versions import in_use
from fedtwin.plant import open_plant
from fedtwin.progress import Progress, quiet
from fedtwin.spreadsheet import as_text
from fedtwin_connectors.times import iso_cells
from fedtwin_twins.contract import Examples, Prediction, Twin
from fedtwin_twins.errors import InputError


def predict(
    directory: str | Path, twin: str | Twin, output: str | Path | None = None, *, progress: Progress = quiet
) -> pd.DataFrame:
    """A row for each measurement that the twin can predict from earlier events; also written to `output` as CSV."""
    chosen = load_twin(twin)
    with open_plant(directory) as plant:
        examples, version = examples_of(plant, chosen, progress), in_use(plant, chosen)
    examples = examples.take(examples.main)
    progress(f"predicting {len(examples):,} readings")
    label = version.label + " (simulated)" * (plant.config.simulated or version.provenance.simulated)
    table = prediction_table(examples, chosen.predict(version.model, examples)).assign(model=label)
    if output is not None:
        texts = {name: as_text(table[name]) for name in ("unit", "heat")}
        write_text(Path(output), table.assign(**texts).to_csv(index=False), plant.directory)
    return table


def prediction_table(examples: Examples, prediction: Prediction) -> pd.DataFrame:
    texts = {"unit": examples.unit, "heat": examples.heat, "time": iso_cells(examples.time_ms), "name": examples.name}
    return pd.DataFrame({name: pd.Series(column, dtype="str") for name, column in texts.items()}).assign(
        measured=examples.measured,
        predicted=prediction.value.round(6),
        low=prediction.low.round(6),
        high=prediction.high.round(6),
    )


def write_text(path: Path, text: str, plant_directory: Path) -> None:
    """Write a result, but never over the plant's own files."""
    if path.resolve().parent == plant_directory.resolve() and path.name.startswith(("plant.toml", "plant.sqlite")):
        raise InputError(f"{path} is the plant's own file: choose another name for the result")
    try:
        path.write_text(text, "utf-8", newline="")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
