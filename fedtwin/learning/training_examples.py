"""Read a plant's stored heats as the examples that a twin is fitted to and scored on.

An example is one measurement, with what was known before it was taken.
"""

from fedtwin.plant import Plant
from fedtwin.progress import Progress, no_progress
from fedtwin_twins.contract import Examples, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_context import feeding_units, heats_for


def load_examples(plant: Plant, twin: Twin, progress: Progress = no_progress) -> Examples:
    """Return the twin's examples from all stored heats on the units of its process."""
    units = plant.config.units_of(twin.process)
    if not units:
        raise InputError(
            f'{twin.name} needs a unit with process = "{twin.process}" in {plant.directory / "plant.toml"}'
        )
    progress(f"{plant.config.name}: reading heats")
    events = plant.store.events(units + feeding_units(twin, plant.config))
    return twin.prepare(heats_for(twin, events, plant.config), plant.config)


def require_heats(plant: Plant, twin: Twin, examples: Examples, fewest: int) -> None:
    """Raise `InputError` unless the examples come from at least `fewest` heats."""
    if (count := len(examples.groups)) < fewest:
        raise InputError(
            f"{plant.config.name} has {count} heats with a reading that {twin.name} can predict, and this needs"
            f" {fewest}: run `fedtwin import`, and check the event names against the twin's documentation"
        )
