"""The command `fedtwin vickers-adapt`, which trains the Vickers networks further on a laboratory's own images.

Each image comes with a mask: a picture of the same size that is white on the indentations and black elsewhere.
Weights are judged by the Dice score, the overlap of what they find with the mask, from 0 (none) to 1 (exact).
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
from safetensors.numpy import save

from fedtwin.lab import output_files
from fedtwin.lab.vickers_weights import load_weights, store_weights
from fedtwin.plant import open_plant
from fedtwin.plant_config import load_config
from fedtwin_connectors.micrograph_files import decode_grey_image, image_files, read_bytes
from fedtwin_twins.contract import Arrays
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.detection import find_indentations
from fedtwin_twins.hardness.vickers.fine_tuning import adapt, dice, mask_from_outlines, scene_from_mask
from fedtwin_twins.hardness.vickers.synthetic_micrographs import TrainingScene

_MIN_IMAGES, _MAX_IMAGES = 3, 500
_MAX_WHITE_SHARE: Final = 0.55  # A mask with more white is probably inverted.
_MAX_GREY_SHARE: Final = 0.05  # A mask with more pixels that are neither black nor white is probably a photograph.
DEFAULT_TRAINING_STEPS: Final = 400


@dataclass(frozen=True)
class VickersAdaptReport:
    """What `vickers_adapt` trained on, how the old and new weights scored, and whether the new ones were kept."""

    trained_on: int  # the number of images
    held_out: list[str]  # the images that were kept out of training, to judge the result
    dice_before: float  # the mean Dice score of the present weights on the held-out images
    dice_after: float  # the same for the newly trained weights
    adopted: bool  # If this is false, the plant or the file keeps the present weights.
    without_mask: list[str]  # the images that were skipped, since no mask has their name


def vickers_adapt(
    images: str | Path,
    masks: str | Path,
    output: str | Path | None = None,
    *,
    plant: str | Path | None = None,
    weights: str | Path | None = None,
    steps: int = DEFAULT_TRAINING_STEPS,
    seed: int = 0,
    progress: output_files.ProgressCallback = lambda _: None,
) -> VickersAdaptReport:
    """Train the networks that find Vickers indentations on a laboratory's own images.

    The last fifth of the images, by name, is held out of training. The new weights are kept only if they beat the
    present ones on those images. The measure is the Dice score: the overlap with the masks, from 0 to 1.
    Masks teach what to find and where its outline runs, but not where the corners are.

    Parameters
    ----------
    images : str or Path
        A folder of micrographs. From 3 to 500 of them must have a mask.
    masks : str or Path
        A folder of masks. Each has the name and size of its image, and is white on the indentations and black
        elsewhere.
    output : str or Path, optional
        A `.safetensors` file to keep the weights in, for `vickers(weights=...)`. Give either this or `plant`.
    plant : str or Path, optional
        The folder of a plant, whose database then keeps the weights. Give either this or `output`.
    weights : str or Path, optional
        A file of weights to start from. By default, training starts from the shipped weights.
    steps : int
        The number of training steps. The default takes about a minute.
    seed : int
        The seed of the random numbers.
    progress : callable, optional
        Called with a line of text at each step.

    Returns
    -------
    VickersAdaptReport
        `adopted` tells whether the new weights were kept, and `dice_before` and `dice_after` give the scores.
        `trained_on` counts the images used, and `held_out` and `without_mask` list the others.

    Raises
    ------
    InputError
        If both or neither of `output` and `plant` are given, too few or too many images have a mask,
        or an image, a mask or the weights cannot be used.

    Examples
    --------
    Three copies of one image and a single step keep this example short. Use different images and the default steps.

    >>> import pathlib, shutil, cv2, numpy as np
    >>> corners = fedtwin.vickers("indentation.png").readings[0].corners_px
    >>> mask = np.zeros(cv2.imread("indentation.png").shape[:2], np.uint8)
    >>> mask = cv2.fillPoly(mask, [np.int32(corners)], 255)
    >>> for folder in ("images", "masks"):
    ...     pathlib.Path(folder).mkdir()
    >>> for name in ("a.png", "b.png", "c.png"):
    ...     _ = shutil.copy("indentation.png", f"images/{name}")
    ...     _ = cv2.imwrite(f"masks/{name}", mask)
    >>> report = fedtwin.vickers_adapt("images", "masks", plant="north", steps=1)
    >>> report.trained_on, report.held_out, report.dice_after > 0.9
    (2, ['images/c.png'], True)
    """
    if (output is None) == (plant is None):
        raise InputError("give either a plant to keep the weights, or a file")
    if output is not None:
        output_files.check_output(Path(output), ".safetensors")
    for folder in (images, masks):
        if not Path(folder).is_dir():
            raise InputError(f"{folder} is not a folder")
    starting_weights, paths = load_weights(weights), image_files([images])
    # The present weights are those that the result would replace, so they are the ones that it has to beat.
    present_weights = load_weights(output) if output and Path(output).exists() else starting_weights
    if plant is not None:
        load_config(plant)  # A mistake in plant.toml should show before the training, not after it.
        present_weights = load_weights(None, Path(plant))
    masks_by_name = {path.stem.casefold(): path for path in image_files([masks])}
    pairs = {path: masks_by_name[path.stem.casefold()] for path in paths if path.stem.casefold() in masks_by_name}
    if not _MIN_IMAGES <= len(pairs) <= _MAX_IMAGES:
        raise InputError(
            f"{len(pairs)} images have a mask of the same name, and {_MIN_IMAGES} to {_MAX_IMAGES} are needed"
        )
    progress(f"reading {len(pairs)} images")
    scenes = [_read_labelled_scene(image, mask) for image, mask in pairs.items()]
    training_count = len(pairs) - max(1, len(pairs) // 5)
    if not any(len(scene.corners) for scene in scenes[:training_count]):
        raise InputError("the masks are empty: they must be white on the indentations")
    trained_weights = adapt(starting_weights, scenes[:training_count], steps, seed, progress)
    progress("scoring the held-out images")
    dice_before, dice_after = (_mean_dice(each, scenes[training_count:]) for each in (present_weights, trained_weights))
    adopted = dice_after > dice_before
    if output is not None:
        output_files.write_file(Path(output), save(trained_weights if adopted else present_weights))
    elif plant is not None and adopted:
        with open_plant(plant) as opened:
            store_weights(opened, trained_weights)
    without_mask = [str(path) for path in paths if path not in pairs]
    held_out = [str(path) for path in pairs][training_count:]
    return VickersAdaptReport(
        training_count, held_out, round(dice_before, 4), round(dice_after, 4), adopted, without_mask
    )


def _read_labelled_scene(image: Path, mask: Path) -> TrainingScene:
    """Read an image and its mask, and raise `InputError` if the mask does not look like one."""
    decoded = []
    for path in (image, mask):
        try:
            decoded.append(decode_grey_image(read_bytes(path)))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    grey, mask_grey = decoded
    inside = mask_grey > 0.5
    if grey.shape != inside.shape:
        raise InputError(f"{mask} is not of the size of {image}")
    white_share, grey_share = inside.mean(), np.mean(np.abs(mask_grey - 0.5) < 0.3)
    if white_share > _MAX_WHITE_SHARE or grey_share > _MAX_GREY_SHARE:
        raise InputError(f"{mask} is no mask: it must be white on the indentations and black elsewhere")
    return scene_from_mask(grey, inside)


def _mean_dice(weights: Arrays, scenes: list[TrainingScene]) -> float:
    """Return the mean overlap between the scenes' masks and the indentations that these weights find."""
    found = (
        mask_from_outlines([each.outline for each in find_indentations(weights, scene.grey)], scene.grey.shape)
        for scene in scenes
    )
    return float(np.mean([dice(scene.mask > 127, mask) for scene, mask in zip(scenes, found, strict=True)]))
