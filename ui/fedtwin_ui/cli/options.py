"""The options and arguments that several commands share, as annotated types for Typer."""

from pathlib import Path
from typing import Annotated

import typer

PlantFolder = Annotated[
    Path, typer.Option("--plant", "-p", metavar="DIR", help="The plant's folder, which holds plant.toml.")
]
TwinName = Annotated[
    str, typer.Argument(metavar="TWIN", help="The twin's name, such as lf-temperature, lf-chemistry or eaf.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[
    int, typer.Option(min=0, max=2**32, help="The seed for random numbers. The same seed gives the same result.")
]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to serve on. With 0, any free port is taken.")]
Speed = Annotated[float, typer.Option(help="How many times faster than real time the events are played.")]
CURRENT_FOLDER = Path()
