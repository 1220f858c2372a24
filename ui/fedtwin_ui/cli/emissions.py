"""The command `fedtwin footprint`, which prints the carbon footprint of one heat."""

from typing import TYPE_CHECKING, Annotated

import typer

from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import HERE, AsJson, PlantFolder

if TYPE_CHECKING:
    from fedtwin.shop.emissions import HeatFootprint


def footprint(
    unit: Annotated[str, typer.Argument(help="The unit's name in plant.toml, such as LF1.")],
    heat: Annotated[str, typer.Argument(help="The heat's number.")],
    plant: PlantFolder = HERE,
    as_json: AsJson = False,
) -> None:
    """Show the carbon footprint of one heat.

    It is given in kg CO2e, by scope and by input, with the source of each emission factor.
    """
    from fedtwin.shop import emissions

    printing.result(emissions.footprint(plant, unit, heat), as_json, _show)


def _show(result: "HeatFootprint") -> None:
    from fedtwin_ui.footprint import HEAD, rows, summary

    total, by_scope, left_out = summary(result.footprint)
    print(f"Heat {result.heat} on {result.unit}{' (simulated)' * result.simulated}: {total}.\n{by_scope}.\n{left_out}")
    printing.table(HEAD, rows(result.footprint))
