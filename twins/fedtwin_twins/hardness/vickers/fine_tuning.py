"""Train the Vickers networks further on a laboratory's own images, and score what they find against its masks.

A mask is an image on which someone has painted the indentations. The Dice score measures the overlap of two regions:
twice the area that they share, divided by the sum of their areas.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

import cv2
import numpy as np

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers import network_training
from fedtwin_twins.hardness.vickers.detection import find_candidates, overlap
from fedtwin_twins.hardness.vickers.iso_6507 import diagonals
from fedtwin_twins.hardness.vickers.neural_networks import FINDER, OUTLINER
from fedtwin_twins.hardness.vickers.synthetic_micrographs import AXES, Image, Points, TrainingScene
from fedtwin_twins.learning.neural_network import TrainingSchedule

_MAX_SIDE_PX: Final = 1280
_MIN_REGION_PX: Final = 50  # a region of fewer pixels is a slip of the brush


def scene_from_mask(grey: Image, mask: Image) -> TrainingScene:
    """Return a training scene from an image and its mask, which is true inside the indentations.

    Large images are reduced, since the networks would see them reduced anyway.
    """
    scale = min(1.0, _MAX_SIDE_PX / max(grey.shape))
    grey, mask = (
        cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for each in (grey, mask.astype(np.uint8) * 255)
    )
    corners = [_rough_corners(outline[:, 0]) for outline in _regions(mask > 127)]
    return TrainingScene(grey, mask, np.reshape(corners, (-1, 4, 2)), np.zeros((0, 4, 2)))


def adapt(
    weights: Arrays, scenes: Sequence[TrainingScene], steps: int, seed: int, progress: Callable[[str], None]
) -> Arrays:
    """Return the weights of both networks after training on these scenes, mixed with synthetic ones.

    The outliner is trained for `steps` steps, and the finder for a quarter as many.
    """
    rng = np.random.default_rng([seed, 2])
    progress("looking for what misleads the networks")
    labelled = [replace(scene, decoys=_false_finds(weights, scene)) for scene in scenes]
    for name, network, step_count, learning_rate in (
        ("finder", FINDER, steps // 4 + 1, 2e-4),
        ("outliner", OUTLINER, steps, 6e-4),
    ):
        progress(f"rendering images for the {name}")
        synthetic = network_training.synthetic_scenes(network, 2 * step_count, rng)
        synthetic += network_training.misleading_scenes(weights, step_count // 2, rng) if network == OUTLINER else []
        schedule, on_step = TrainingSchedule(step_count, learning_rate, 0.0), _step_reporter(progress, name, step_count)
        weights = weights | network_training.train(network, weights, synthetic, schedule, seed, labelled, on_step)
    return weights


def _step_reporter(progress: Callable[[str], None], name: str, count: int) -> Callable[[float], None]:
    """Return a callback that reports each training step as a line of progress."""
    steps = iter(range(1, count + 1))
    return lambda _: progress(f"training the {name}: step {next(steps)} of {count}")


def dice_scores(mask: Image, outlines: Sequence[Points]) -> list[float]:
    """Return, for each region of the mask, its Dice score with the outline that fits it best, or 0 without any."""
    found = [mask_from_outlines([outline], mask.shape) for outline in outlines]
    regions = (cv2.fillPoly(np.zeros(mask.shape, np.uint8), [each], 1) > 0 for each in _regions(mask))
    return [max((dice(region, each) for each in found), default=0.0) for region in regions]


def dice(one: Image, other: Image) -> float:
    """Return the Dice score of two masks, from 0 for no overlap to 1 for equal ones."""
    total_area = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / total_area) if total_area else 1.0


def mask_from_outlines(outlines: Sequence[Points], shape: tuple[int, ...]) -> Image:
    """Return a mask that is true at the pixels whose centres lie inside one of the outlines."""
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:
        radii = outline - outline.mean(axis=0)
        # OpenCV fills every pixel that the outline touches, so the outline is first drawn in by 0.4 pixels.
        inner = outline - 0.4 * radii / np.linalg.norm(radii, axis=1, keepdims=True)
        cv2.fillPoly(mask, [np.round(16 * inner).astype(np.int32)], 1, shift=4)
    return mask > 0


def _regions(mask: Image) -> list[Points]:
    """Return the outline of each painted region that is more than a speck."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [outline for outline in outlines if cv2.contourArea(outline) >= _MIN_REGION_PX]


def _rough_corners(outline: Points) -> Points:
    """Return the outline's farthest points along its longest chord and across it. They suffice to place a patch."""
    hull = cv2.convexHull(outline)[:, 0].astype(float) @ [1, 1j]  # as complex numbers, x + iy
    chords = (hull[:, None] - hull).ravel()
    directions = chords[np.argmax(np.abs(chords))] * (AXES @ [1, 1j])
    tips = hull[np.argmax((hull[:, None] / directions).real, axis=0)]
    return np.column_stack([tips.real, tips.imag])


def _false_finds(weights: Arrays, scene: TrainingScene) -> Points:
    """Return the corners of what the networks mistake for indentations in this scene.

    A find of the same size as a painted indentation may be a real one that nobody painted, so it is left out.
    """

    def may_be_real(corners: Points) -> bool:
        alike = np.abs(np.log(diagonals(scene.corners).mean(axis=-1) / diagonals(corners).mean())) < 0.3
        return bool(alike.any()) or any(overlap(corners, each) for each in scene.corners)

    found = [corners for corners in find_candidates(weights, scene.grey, 20) if not may_be_real(corners)]
    if not found and not len(scene.corners):  # Training needs a place to look at in every scene, so take the middle.
        found = [np.divide(scene.grey.shape[::-1], 2) + AXES * min(scene.grey.shape) / 4]
    return np.reshape(found, (-1, 4, 2))
