"""The command `footprint`."""

from typing import TYPE_CHECKING

from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder

if TYPE_CHECKING:
    from fedtwin.shop.emissions import HeatFootprint


def footprint(unit: str, heat: str, plant: PlantFolder = HERE, as_json: AsJson = False) -> None:
    """One heat's CO2e, by scope and by input."""
    from fedtwin.shop import emissions

    printing.result(emissions.footprint(plant, unit, heat), as_json, _show)


def _show(found: "HeatFootprint") -> None:
    from fedtwin_ui.footprint import HEAD, rows, summary

    total, parts, left_out = summary(found.footprint)
    print(f"Heat {found.heat} on {found.unit}{' (simulated)' * found.simulated}: {total}.\n{parts}.\n{left_out}")
    printing.table(HEAD, rows(found.footprint))
