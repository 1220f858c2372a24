"""The arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

PlantFolder = Annotated[Path, typer.Option("--plant", "-p", metavar="DIR", help="The folder with plant.toml.")]
TwinName = Annotated[str, typer.Argument(metavar="TWIN", help="For example lf-temperature.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="The same seed gives the same result.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")]
Speed = Annotated[float, typer.Option(help="Times faster than real time.")]
HERE = Path()
