"""The command `fedtwin footprint`, which prints the carbon footprint of one heat."""

from typing import TYPE_CHECKING, Annotated

import typer

from fedtwin_ui.cli import printing
from fedtwin_ui.cli.options import CURRENT_FOLDER, AsJson, PlantFolder

if TYPE_CHECKING:
    from fedtwin.shop.heat_footprint import HeatFootprint


def footprint(
    unit: Annotated[str, typer.Argument(help="The unit's name in plant.toml, such as LF1.")],
    heat: Annotated[str, typer.Argument(help="The heat's number.")],
    plant: PlantFolder = CURRENT_FOLDER,
    as_json: AsJson = False,
) -> None:
    """Show the carbon footprint of one heat.

    It is given in kg CO2e, by scope and by input, with the source of each emission factor.
    """
    from fedtwin.shop import heat_footprint

    printing.print_result(heat_footprint.footprint(plant, unit, heat), as_json, _print_footprint)


def _print_footprint(result: "HeatFootprint") -> None:
    from fedtwin_ui.footprint_text import summary, table_header, table_rows

    total, by_scope, left_out = summary(result.footprint)
    print(f"Heat {result.heat} on {result.unit}{' (simulated)' * result.simulated}: {total}.\n{by_scope}.\n{left_out}")
    printing.table(table_header(), table_rows(result.footprint))
