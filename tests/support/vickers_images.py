"""The public micrographs with masks, by series: one surface under one light."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Final

# The names say nothing about these, so they were clustered by median colour and mask area.
_CLUSTERS: Final = {
    "grey-small": (67, 75, 79, 87, 91, 106, 107, 117, 118),
    "dark": (68, 80, 92, 100),
    "grey-middle": (70, 82, 99),
    "bright-small": (69, 73, 81, 85, 93, 94, 96, 101, 103, 108, 109, 110, 114, 119),
    "bright-middle": (74, 86, 97, 104, 113, 115, 120),
    "large": (71, 83, 88),
}
# Set aside before any image was seen. The renderer and every setting were judged on these alone.
DEVELOPMENT: Final = {"2024-01-18", "HV 0.2", "dark", "bright-middle", "large"}


@dataclass(frozen=True)
class Labelled:
    image: Path
    mask: Path
    series: str
    red_box: bool
    repeated: bool
    load_kgf: float | None
    tester_hv: float | None
    um_per_px: float | None


def read_labelled(folder: Path) -> list[Labelled]:
    with (folder / "index.csv").open(encoding="utf-8") as file:
        return [
            Labelled(
                folder / "images" / f"{row['id']}.jpg",
                folder / "masks" / f"{row['id']}.png",
                _series(row),
                row["red_box"] == "1",
                bool(row["duplicate_of"]),
                *(float(row[name]) if row[name] else None for name in ("load_kgf", "tester_hv", "um_per_px")),
            )
            for row in csv.DictReader(file)
        ]


def _series(row: dict[str, str]) -> str:
    if day := re.search(r"20\d\d-\d\d-\d\d", row["original_name"]):
        return day[0]
    if row["load_kgf"]:
        return f"HV {row['load_kgf']}"
    # What is left is numbered along with the three HV 1 images.
    return next((name for name, numbers in _CLUSTERS.items() if int(row["id"][1:]) in numbers), "HV 1")
