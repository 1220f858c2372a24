"""Detect the Vickers indentations in a grey image.

The finder network runs over an image pyramid, which is the image at ever smaller sizes, and proposes places.
The outliner network accepts or refuses each proposal and marks its corners. The image's edges then refine them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Final

import cv2
import numpy as np
import torch

from fedtwin_twins.contract import Arrays, Floats
from fedtwin_twins.hardness.vickers import neural_networks
from fedtwin_twins.hardness.vickers.corner_refinement import refine_corners
from fedtwin_twins.hardness.vickers.image_patches import ImagePatch, local_contrast
from fedtwin_twins.hardness.vickers.iso_6507 import diagonals
from fedtwin_twins.hardness.vickers.neural_networks import (
    CELL_PX,
    FINDER_DIAGONAL_PX,
    OUTLINER_DIAGONAL_PX,
    OUTLINER_PATCH_PX,
    Tensors,
)
from fedtwin_twins.hardness.vickers.synthetic_micrographs import AXES, Image, Points, rotation_matrix
from fedtwin_twins.learning.neural_network import one_thread

_FINEST_LEVEL_PX: Final = 900  # the side of a square with as many pixels as the finder's largest image
_LEVEL_RATIO: Final = 1.5  # between the sizes of one level of the image pyramid and the next
_MIN_PROPOSAL_CHANCE: Final = 0.15  # the least chance at which the outliner is asked
_MIN_LOG_ODDS: Final = 3.0  # log odds: a chance of 95 %
_MAX_REFUSALS: Final = 40  # Proposals come best first, so after this many refusals the rest are not worth the time.
_MAX_RELATIVE_UNCERTAINTY: Final = 0.03  # of the diagonal; a find with less certain corners is dropped
_MIN_DIAGONAL_RATIO: Final = 0.72  # of the short diagonal to the long one; below it, the shape is something else
_MIN_DIAGONAL_PX: Final = 14


@dataclass(frozen=True)
class Indentation:
    """An indentation that was found, in the pixels of the image."""

    corners: Points  # clockwise on the screen, from the topmost
    uncertainty_px: Floats  # the standard uncertainty of each corner along its diagonal
    log_odds: float  # that it is an indentation
    outline: Points  # of the segmentation


def find_indentations(weights: Arrays, grey: Image) -> list[Indentation]:
    """Return all indentations in an image, whose pixels are float32 from 0 to 1."""
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    found: list[Indentation] = []
    refused = 0
    with one_thread(), torch.inference_mode():
        for proposal in _proposals(tensors, grey, _MIN_PROPOSAL_CHANCE):
            if refused == _MAX_REFUSALS:
                break
            if any(_is_same_indentation(proposal, other.corners) for other in found):
                continue
            indentation = _verify_proposal(tensors, grey, proposal)
            if indentation is None:
                refused += 1
                continue
            rivals = [other for other in found if overlap(indentation.corners, other.corners)]
            if all(_rank(indentation) > _rank(other) for other in rivals):
                found = [other for other in found if not overlap(indentation.corners, other.corners)] + [indentation]
    return [_with_refined_corners(grey, indentation) for indentation in found]


def find_candidates(weights: Arrays, grey: Image, limit: int) -> list[Points]:
    """Return the corners of up to `limit` places that the networks lean towards taking for an indentation.

    The thresholds are low, so that training can learn from the near mistakes too.
    """
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    with one_thread(), torch.inference_mode():
        results = [_check_proposal(tensors, grey, corners) for corners in _proposals(tensors, grey, 0.05)[:limit]]
    return [corners for corners, chance in results if chance > 0.1]


def _pyramid_levels(grey: Image) -> Iterator[Image]:
    """Yield the image at ever smaller sizes, so that any indentation has the finder's size in one of them."""
    scale = min(1.0, _FINEST_LEVEL_PX / grey.size**0.5)
    level = grey
    while min(grey.shape) * scale >= FINDER_DIAGONAL_PX:
        size = [round(side * scale) for side in grey.shape[::-1]]
        level = cv2.resize(level, size, interpolation=cv2.INTER_AREA)
        yield level
        scale /= _LEVEL_RATIO


def _proposals(tensors: Tensors, grey: Image, min_chance: float) -> list[Points]:
    """Return the corners of each place that the finder gives more than this chance, the likeliest first."""
    found: list[tuple[float, Points]] = []
    for level in _pyramid_levels(grey):
        step_px = np.divide(grey.shape, level.shape)[::-1]
        padded = cv2.copyMakeBorder(level, CELL_PX, 2 * CELL_PX, CELL_PX, 2 * CELL_PX, cv2.BORDER_REPLICATE)
        maps = neural_networks.run_finder(tensors, neural_networks.as_batch([local_contrast(padded)]))[0]
        chance, cells = (maps[0] - 3).sigmoid().numpy(), maps[1:].numpy()
        peaks = (chance > min_chance) & (chance == cv2.dilate(chance, np.ones((3, 3), np.uint8)))
        for row, column in np.argwhere(peaks):
            right, down, size, cosine, sine = cells[:, row, column]
            centre = (np.array([column + right, row + down]) - 0.5) * CELL_PX * step_px - 0.5
            arms = (
                AXES
                @ rotation_matrix(np.arctan2(sine, cosine) / 4).T
                * FINDER_DIAGONAL_PX
                / 2
                * np.exp(np.clip(size, -1, 1))
            )
            found.append((chance[row, column], centre + arms * step_px))
    return [corners for _, corners in sorted(found, key=lambda each: -each[0])]


def _check_proposal(tensors: Tensors, grey: Image, corners: Points) -> tuple[Points, float]:
    """Return the outliner's corners for a proposal, and the chance that it is an indentation."""
    patch = ImagePatch.of(corners, OUTLINER_DIAGONAL_PX, OUTLINER_PATCH_PX)
    output = neural_networks.decode_outliner(
        neural_networks.run_outliner(tensors, neural_networks.as_batch([local_contrast(patch.cut(grey))]))
    )
    corners = patch.to_image(output.corners[0].numpy())
    return corners, output.presence.sigmoid().item() * _is_plausible(corners, grey)


def _verify_proposal(tensors: Tensors, grey: Image, corners: Points) -> Indentation | None:
    """Return the indentation at a proposal, or None if the outliner refuses it.

    The outliner runs twice, each time on the corners that it was last given, to centre the patch. Its final answer is
    the mean over the patch's eight rotations and mirror images.
    """
    for min_chance in (0.05, 0.3):
        corners, chance = _check_proposal(tensors, grey, corners)
        if chance < min_chance:
            return None
    patch = ImagePatch.of(corners, OUTLINER_DIAGONAL_PX, OUTLINER_PATCH_PX)
    upright = local_contrast(patch.cut(grey))
    turned = [np.rot90(side, quarters) for side in (upright, upright.swapaxes(0, 1)) for quarters in range(4)]
    output = neural_networks.decode_outliner(neural_networks.run_outliner(tensors, neural_networks.as_batch(turned)))
    votes, uncertainties, masks = [], [], []
    for index in range(8):  # Turn and mirror each of the eight answers back, so that they can be averaged.
        quarters, mirrored = index % 4, index >= 4
        points = np.roll(output.corners[index].numpy() @ rotation_matrix(quarters * np.pi / 2).T, quarters, axis=0)
        uncertainty, mask = (
            np.roll(output.uncertainty[index].numpy(), quarters),
            np.rot90(output.mask[index].numpy(), -quarters),
        )
        order = [1, 0, 3, 2] if mirrored else [0, 1, 2, 3]
        votes.append(points[order, :: -1 if mirrored else 1])
        uncertainties.append(uncertainty[order])
        masks.append(mask.T if mirrored else mask)
    corners, log_odds = patch.to_image(np.mean(votes, axis=0)), output.presence.mean().item()
    outline = _mask_outline(np.mean(masks, axis=0))
    if log_odds < _MIN_LOG_ODDS or not _is_plausible(corners, grey) or len(outline) < 3:
        return None
    uncertainty_px = (
        2**0.5 * np.mean(uncertainties, axis=0) * patch.step_px
    )  # from Laplace's scale to a standard deviation
    if np.median(uncertainty_px) > _MAX_RELATIVE_UNCERTAINTY * diagonals(corners).mean():
        return None
    return Indentation(corners, uncertainty_px, log_odds, patch.to_image(outline))


def _mask_outline(logits: Image) -> Points:
    """Return the outline of the largest region with positive log odds, in pixels from the patch's centre."""
    oversampling = 4
    inside = cv2.resize(logits, None, fx=2 * oversampling, fy=2 * oversampling, interpolation=cv2.INTER_LINEAR) > 0
    contours = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    points = max(contours, key=cv2.contourArea, default=np.zeros((0, 1, 2)))[:, 0] - (len(inside) - 1) / 2
    return np.asarray(
        (points + 0.4 * np.sign(points)) / oversampling
    )  # The contour runs through the last pixels inside.


def _is_plausible(corners: Points, grey: Image) -> bool:
    """Return whether the corners are far enough apart, roughly form a square, and have their centre in the image."""
    short, long = np.sort(diagonals(corners))
    centre = corners.mean(axis=0)
    return bool(
        short > max(_MIN_DIAGONAL_PX, _MIN_DIAGONAL_RATIO * long)
        and (centre > 0).all()
        and (centre < grey.shape[::-1]).all()
    )


def overlap(corners: Points, other: Points) -> bool:
    """Return whether two indentations' centres are so close that only one of them can be real."""
    apart_px = np.linalg.norm(corners.mean(axis=0) - other.mean(axis=0))
    return bool(apart_px < 0.45 * max(diagonals(corners).mean(), diagonals(other).mean()))


def _is_same_indentation(proposal: Points, known: Points) -> bool:
    """Return whether a proposal has the place and size of a known find.

    One of another size is checked separately, since the known find may be only its apex, its cracks or a frame.
    """
    ratio = diagonals(proposal).mean() / diagonals(known).mean()
    return overlap(proposal, known) and bool(0.85 < ratio < 1.25)


def _rank(indentation: Indentation) -> float:
    """Return a score to choose between two finds in one place. The surer wins, or the larger if both are as sure."""
    return indentation.log_odds + float(np.log(diagonals(indentation.corners).mean()))


def _with_refined_corners(grey: Image, indentation: Indentation) -> Indentation:
    """Return the indentation with its corners refined by the image's edges, and the topmost corner first."""
    corners, uncertainty_px = refine_corners(grey, indentation.corners, indentation.uncertainty_px, indentation.outline)
    top = int(np.argmin(corners[:, 1]))
    return replace(indentation, corners=np.roll(corners, -top, axis=0), uncertainty_px=np.roll(uncertainty_px, -top))
