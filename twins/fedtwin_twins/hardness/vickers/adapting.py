"""Adapting the networks to a laboratory's own images and masks, and scoring against masks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

import cv2
import numpy as np

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers import training
from fedtwin_twins.hardness.vickers.locating import overlap, suspects
from fedtwin_twins.hardness.vickers.networks import FINDER, OUTLINER
from fedtwin_twins.hardness.vickers.rendering import AXES, Image, Points, Scene
from fedtwin_twins.hardness.vickers.standard import diagonals
from fedtwin_twins.learning.network import Schedule

_LONGEST_PX: Final = 1280
_SPECK_PX: Final = 50  # a region of fewer pixels is a slip of the brush


def scene_of(grey: Image, mask: Image) -> Scene:
    """`mask` is true inside the indentations. Large images are reduced, since the networks would do so anyway."""
    scale = min(1.0, _LONGEST_PX / max(grey.shape))
    grey, mask = (
        cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        for each in (grey, mask.astype(np.uint8) * 255)
    )
    corners = [_corners(outline[:, 0]) for outline in _regions(mask > 127)]
    return Scene(grey, mask, np.reshape(corners, (-1, 4, 2)), np.zeros((0, 4, 2)))


def adapt(weights: Arrays, scenes: Sequence[Scene], steps: int, seed: int, progress: Callable[[str], None]) -> Arrays:
    rng = np.random.default_rng([seed, 2])
    progress("looking for what misleads the networks")
    labelled = [replace(scene, decoys=_decoys(weights, scene)) for scene in scenes]
    for name, network, count, rate in (("finder", FINDER, steps // 4 + 1, 2e-4), ("outliner", OUTLINER, steps, 6e-4)):
        progress(f"rendering images for the {name}")
        drawn = training.rendered(network, 2 * count, rng)
        drawn += training.misleading(weights, count // 2, rng) if network == OUTLINER else []
        schedule, on_step = Schedule(count, rate, 0.0), _telling(progress, name, count)
        weights = weights | training.train(network, weights, drawn, schedule, seed, labelled, on_step)
    return weights


def _telling(progress: Callable[[str], None], name: str, count: int) -> Callable[[float], None]:
    steps = iter(range(1, count + 1))
    return lambda _: progress(f"training the {name}: step {next(steps)} of {count}")


def dice_scores(mask: Image, outlines: Sequence[Points]) -> list[float]:
    """For each region of the mask, its Dice coefficient with the outline that fits it best; 0 without any."""
    found = [painted([outline], mask.shape) for outline in outlines]
    regions = (cv2.fillPoly(np.zeros(mask.shape, np.uint8), [each], 1) > 0 for each in _regions(mask))
    return [max((dice(region, each) for each in found), default=0.0) for region in regions]


def dice(one: Image, other: Image) -> float:
    both = np.count_nonzero(one) + np.count_nonzero(other)
    return float(2 * np.count_nonzero(one & other) / both) if both else 1.0


def painted(outlines: Sequence[Points], shape: tuple[int, ...]) -> Image:
    """True at the pixels whose centres lie inside an outline."""
    mask = np.zeros(shape, np.uint8)
    for outline in outlines:
        radii = outline - outline.mean(axis=0)
        inner = outline - 0.4 * radii / np.linalg.norm(
            radii, axis=1, keepdims=True
        )  # OpenCV fills all that it touches.
        cv2.fillPoly(mask, [np.round(16 * inner).astype(np.int32)], 1, shift=4)
    return mask > 0


def _regions(mask: Image) -> list[Points]:
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [outline for outline in outlines if cv2.contourArea(outline) >= _SPECK_PX]


def _corners(outline: Points) -> Points:
    """Good enough to aim a view: the farthest points along the longest chord, and across it."""
    hull = cv2.convexHull(outline)[:, 0].astype(float) @ [1, 1j]
    chords = (hull[:, None] - hull).ravel()
    ways = chords[np.argmax(np.abs(chords))] * (AXES @ [1, 1j])
    tips = hull[np.argmax((hull[:, None] / ways).real, axis=0)]
    return np.column_stack([tips.real, tips.imag])


def _decoys(weights: Arrays, scene: Scene) -> Points:
    """False finds. One of a labelled indentation's size may be a neighbour that nobody painted, and is left alone."""

    def doubtful(corners: Points) -> bool:
        alike = np.abs(np.log(diagonals(scene.corners).mean(axis=-1) / diagonals(corners).mean())) < 0.3
        return bool(alike.any()) or any(overlap(corners, each) for each in scene.corners)

    found = [corners for corners in suspects(weights, scene.grey, 20) if not doubtful(corners)]
    if not found and not len(scene.corners):
        found = [np.divide(scene.grey.shape[::-1], 2) + AXES * min(scene.grey.shape) / 4]
    return np.reshape(found, (-1, 4, 2))
