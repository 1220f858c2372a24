"""`vickers`: the hardness of every indentation in some micrographs."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedtwin.lab import results
from fedtwin.lab.weights import load_weights
from fedtwin_connectors.micrographs import OVERLAY, decode, image_files, read_bytes
from fedtwin_twins.contract import Arrays, Floats
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.rendering import Image
from fedtwin_twins.hardness.vickers.standard import Conditions, Reading, is_cut, readings


@dataclass(frozen=True)
class Micrograph:
    """What was found in one image: whole indentations first, and from the centre outwards."""

    name: str
    digest: str
    size_px: Sequence[int]  # width and height
    corners_px: Floats
    doubt_px: Floats

    def readings(self, test: Conditions) -> list[Reading]:
        return readings(self.name, self.size_px, self.corners_px, self.doubt_px, test)


@dataclass(frozen=True)
class VickersReport:
    readings: list[Reading] = field(default_factory=list)
    without_indentation: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # the reason, by image
    stored: list[str] = field(default_factory=list)  # a sentence for each image that gave events


def vickers(
    images: str | Path | Iterable[str | Path],
    *,
    load_kgf: float | None = None,
    um_per_px: float | None = None,
    light_metal: bool = False,
    weights: str | Path | None = None,
    output: str | Path | None = None,
    overlays: str | Path | None = None,
    heat: str | None = None,
    unit: str | None = None,
    plant: str | Path = ".",
    progress: results.Progress = lambda _: None,
) -> VickersReport:
    """Measure images, or folders of them. `output` is a CSV file, and `overlays` a folder.

    With `heat`, the readings that pass the checks are stored in the plant.
    """
    test, report = Conditions(load_kgf, um_per_px, light_metal), VickersReport()
    paths = image_files([images] if isinstance(images, str | Path) else images)
    networks = load_weights(weights, Path(plant))
    if output is not None:
        results.check_output(Path(output), ".csv")
    if overlays is not None:
        results.check_writable(Path(overlays, OVERLAY))
    with ExitStack() as stack:
        if heat is not None:
            from fedtwin.lab.recording import place_of, record
            from fedtwin.live.live_plant import LivePlant
            from fedtwin.plant import open_plant

            if load_kgf is None or um_per_px is None:
                raise InputError("a heat needs a hardness, and that needs both the load and the scale")
            place_of(live := LivePlant(stack.enter_context(open_plant(plant))), heat, unit)
        for index, (path, overlay) in enumerate(zip(paths, results.overlay_names(paths), strict=True)):
            name = os.fsencode(path).decode(errors="backslashreplace")  # An old archive's names are not UTF-8.
            progress(f"measuring {name} ({index + 1} of {len(paths)})")
            try:
                grey, micrograph = examine(name, read_bytes(path), networks)
            except InputError as error:
                report.unreadable[name] = str(error)
                continue
            report.readings.extend(found := micrograph.readings(test))
            if not found:
                report.without_indentation.append(name)
            if overlays is not None:
                results.write(Path(overlays, overlay), results.overlay(grey, found))
            if heat is not None and (valid := [reading for reading in found if reading.valid]):
                report.stored.append(record(live, heat, unit, "fedtwin vickers", micrograph.digest, valid))
    if output is not None and len(report.unreadable) < len(paths):  # A mistyped name must not cost earlier results.
        results.write(Path(output), results.table(report.readings))
    return report


def examine(name: str, data: bytes, weights: Arrays) -> tuple[Image, Micrograph]:
    grey = decode(data)
    from fedtwin_twins.hardness.vickers.locating import locate  # Torch takes a second or two to load.

    size_px = grey.shape[::-1]
    found = sorted(
        locate(weights, grey),
        key=lambda it: (bool(is_cut(it.corners, size_px)), np.hypot(*(2 * it.corners.mean(axis=0) - size_px))),
    )
    corners = np.reshape([each.corners for each in found], (-1, 4, 2))
    doubt_px = np.reshape([each.doubt_px for each in found], (-1, 4))
    return grey, Micrograph(name, hashlib.sha256(data).hexdigest()[:32], size_px, corners, doubt_px)
