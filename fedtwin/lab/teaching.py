"""`vickers-adapt`: weights for one laboratory, from its images and their masks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from safetensors.numpy import save

from fedtwin.config import load_config
from fedtwin.lab import results
from fedtwin.lab.weights import adopt_weights, load_weights
from fedtwin.plant import open_plant
from fedtwin_connectors.micrographs import decode, image_files, read_bytes
from fedtwin_twins.contract import Arrays
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.adapting import adapt, dice, painted, scene_of
from fedtwin_twins.hardness.vickers.locating import locate
from fedtwin_twins.hardness.vickers.rendering import Scene

_FEWEST, _MOST = 3, 500
STEPS: Final = 400


@dataclass(frozen=True)
class AdaptReport:
    trained_on: int
    held_out: list[str]
    dice_before: float  # the mean over the held-out images
    dice_after: float
    adopted: bool  # if not, the file holds the weights as they were
    without_mask: list[str]


def vickers_adapt(
    images: str | Path,
    masks: str | Path,
    output: str | Path | None = None,
    *,
    plant: str | Path | None = None,
    weights: str | Path | None = None,
    steps: int = STEPS,
    seed: int = 0,
    progress: results.Progress = lambda _: None,
) -> AdaptReport:
    """Each image's mask has its name, and is white on the indentations. The last fifth, by name, judges the result.

    That goes either to the file `output`, or into the database of `plant`.
    """
    if (output is None) == (plant is None):
        raise InputError("give either a plant to keep the weights, or a file")
    if output is not None:
        results.check_output(Path(output), ".safetensors")
    for folder in (images, masks):
        if not Path(folder).is_dir():
            raise InputError(f"{folder} is not a folder")
    before, paths = load_weights(weights), image_files([images])
    standing = load_weights(output) if output and Path(output).exists() else before  # Only better ones replace them.
    if plant is not None:
        load_config(plant)  # A mistake should not show only after the training.
        standing = load_weights(None, Path(plant))
    by_name = {path.stem.casefold(): path for path in image_files([masks])}
    pairs = {path: by_name[path.stem.casefold()] for path in paths if path.stem.casefold() in by_name}
    if not _FEWEST <= len(pairs) <= _MOST:
        raise InputError(f"{len(pairs)} images have a mask of the same name, and {_FEWEST} to {_MOST} are needed")
    progress(f"reading {len(pairs)} images")
    scenes, cut = [_scene(*pair) for pair in pairs.items()], len(pairs) - max(1, len(pairs) // 5)
    if not any(len(scene.corners) for scene in scenes[:cut]):
        raise InputError("the masks are empty: they must be white on the indentations")
    after = adapt(before, scenes[:cut], steps, seed, progress)
    progress("scoring the held-out images")
    old, new = (_score(each, scenes[cut:]) for each in (standing, after))
    if output is not None:
        results.write(Path(output), save(after if new > old else standing))
    elif plant is not None and new > old:
        with open_plant(plant) as opened:
            adopt_weights(opened, after)
    lonely = [str(path) for path in paths if path not in pairs]
    return AdaptReport(cut, [str(path) for path in pairs][cut:], round(old, 4), round(new, 4), new > old, lonely)


def _scene(image: Path, mask: Path) -> Scene:
    both = []
    for path in (image, mask):
        try:
            both.append(decode(read_bytes(path)))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    grey, inside = both[0], both[1] > 0.5
    if grey.shape != inside.shape:
        raise InputError(f"{mask} is not of the size of {image}")
    if inside.mean() > 0.55 or np.mean(np.abs(both[1] - 0.5) < 0.3) > 0.05:
        raise InputError(f"{mask} is no mask: it must be white on the indentations and black elsewhere")
    return scene_of(grey, inside)


def _score(weights: Arrays, scenes: list[Scene]) -> float:
    found = (painted([each.outline for each in locate(weights, scene.grey)], scene.grey.shape) for scene in scenes)
    return float(np.mean([dice(scene.mask > 127, mask) for scene, mask in zip(scenes, found, strict=True)]))
