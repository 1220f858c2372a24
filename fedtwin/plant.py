"""A plant: a folder with `plant.toml` and the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fedtwin.config import PlantConfig, load_config
from fedtwin.store import Store, open_store


@dataclass(frozen=True)
class Plant:
    directory: Path
    config: PlantConfig
    store: Store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.engine.dispose()


def open_plant(directory: str | Path) -> Plant:
    folder = Path(directory)
    return Plant(folder, load_config(folder), open_store(folder / "plant.sqlite"))
