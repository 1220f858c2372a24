"""The demo's heavy work, which runs apart: compiling, simulating the plants' past, and federating."""

from collections.abc import Mapping
from pathlib import Path
from typing import Final

from fedtwin.child_process import Tell
from fedtwin.plant import open_plant
from fedtwin.simulator import Shop, plant_history
from fedtwin.warming import TWINS, compile_furnaces, compile_quench

COMPILED: Final = None


def backstage(tell: Tell, shops: Mapping[Path, Shop], history_until_ms: int) -> None:
    """Tells `COMPILED`, and then lines of progress and each federation's report."""
    compile_furnaces()
    tell(COMPILED)
    for directory, shop in shops.items():
        tell(f"{shop.name}: simulating {shop.history_heats} past heats")
        with open_plant(directory) as plant:
            plant.store.append(plant_history(shop, history_until_ms))
    from fedtwin.sharing.federating import federate  # Only now, since the first screen does not need Flower.

    for twin in ("lf-temperature", *TWINS):
        tell(federate(twin, list(shops), progress=tell))
    compile_quench()
