"""From a grey image to the indentations in it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Final

import cv2
import numpy as np
import torch

from fedtwin_twins.contract import Arrays, Floats
from fedtwin_twins.hardness.vickers import networks
from fedtwin_twins.hardness.vickers.edges import sharpen
from fedtwin_twins.hardness.vickers.networks import CELL_PX, FINDER_DIAGONAL_PX, VIEW_DIAGONAL_PX, VIEW_PX, Tensors
from fedtwin_twins.hardness.vickers.rendering import AXES, Image, Points, turn
from fedtwin_twins.hardness.vickers.standard import diagonals
from fedtwin_twins.hardness.vickers.views import View, contrasts
from fedtwin_twins.learning.network import one_thread

_FINEST_PX: Final = 900  # the side of a square with as many pixels as the finder's largest image
_LEVEL_RATIO: Final = 1.5
_PROPOSED: Final = 0.15  # the least chance at which the outliner is asked
_ACCEPTED: Final = 3.0  # log odds: a chance of 95 %
_MOST_REFUSED: Final = 40  # proposals come best first, so after this many refusals none is left worth the time
_VAGUEST: Final = 0.03  # of the diagonal: corners less certain than this measure nothing
_SMALLEST_PX: Final = 14


@dataclass(frozen=True)
class Indentation:
    corners: Points  # clockwise on the screen, from the topmost
    doubt_px: Floats  # the standard uncertainty of each corner along its diagonal
    log_odds: float  # that it is an indentation
    outline: Points  # of the segmentation


def locate(weights: Arrays, grey: Image) -> list[Indentation]:
    """`grey` is float32 from 0 to 1."""
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    found: list[Indentation] = []
    refused = 0
    with one_thread(), torch.inference_mode():
        for proposal in _proposals(tensors, grey, _PROPOSED):
            if refused == _MOST_REFUSED:
                break
            if any(_same(proposal, other.corners) for other in found):
                continue
            indentation = _examine(tensors, grey, proposal)
            if indentation is None:
                refused += 1
                continue
            rivals = [other for other in found if overlap(indentation.corners, other.corners)]
            if all(_rank(indentation) > _rank(other) for other in rivals):
                found = [other for other in found if not overlap(indentation.corners, other.corners)] + [indentation]
    return [_placed(grey, indentation) for indentation in found]


def suspects(weights: Arrays, grey: Image, most: int) -> list[Points]:
    """The corners of what the networks are inclined to take for an indentation, for training to learn from."""
    tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
    with one_thread(), torch.inference_mode():
        looks = [_look(tensors, grey, corners) for corners in _proposals(tensors, grey, 0.05)[:most]]
    return [corners for corners, chance in looks if chance > 0.1]


def _levels(grey: Image) -> Iterator[Image]:
    scale = min(1.0, _FINEST_PX / grey.size**0.5)
    level = grey
    while min(grey.shape) * scale >= FINDER_DIAGONAL_PX:
        size = [round(side * scale) for side in grey.shape[::-1]]
        level = cv2.resize(level, size, interpolation=cv2.INTER_AREA)
        yield level
        scale /= _LEVEL_RATIO


def _proposals(tensors: Tensors, grey: Image, least: float) -> list[Points]:
    found: list[tuple[float, Points]] = []
    for level in _levels(grey):
        step_px = np.divide(grey.shape, level.shape)[::-1]
        padded = cv2.copyMakeBorder(level, CELL_PX, 2 * CELL_PX, CELL_PX, 2 * CELL_PX, cv2.BORDER_REPLICATE)
        maps = networks.find(tensors, networks.as_batch([contrasts(padded)]))[0]
        chance, cells = (maps[0] - 3).sigmoid().numpy(), maps[1:].numpy()
        peaks = (chance > least) & (chance == cv2.dilate(chance, np.ones((3, 3), np.uint8)))
        for row, column in np.argwhere(peaks):
            right, down, size, cosine, sine = cells[:, row, column]
            centre = (np.array([column + right, row + down]) - 0.5) * CELL_PX * step_px - 0.5
            arms = AXES @ turn(np.arctan2(sine, cosine) / 4).T * FINDER_DIAGONAL_PX / 2 * np.exp(np.clip(size, -1, 1))
            found.append((chance[row, column], centre + arms * step_px))
    return [corners for _, corners in sorted(found, key=lambda each: -each[0])]


def _look(tensors: Tensors, grey: Image, corners: Points) -> tuple[Points, float]:
    view = View.of(corners, VIEW_DIAGONAL_PX, VIEW_PX)
    seen = networks.read_outline(networks.outline(tensors, networks.as_batch([contrasts(view.cut(grey))])))
    corners = view.to_image(seen.corners[0].numpy())
    return corners, seen.presence.sigmoid().item() * _plausible(corners, grey)


def _examine(tensors: Tensors, grey: Image, corners: Points) -> Indentation | None:
    """Look twice, each time from where the last look points, and then in all eight orientations."""
    for least in (0.05, 0.3):
        corners, chance = _look(tensors, grey, corners)
        if chance < least:
            return None
    view = View.of(corners, VIEW_DIAGONAL_PX, VIEW_PX)
    upright = contrasts(view.cut(grey))
    turned = [np.rot90(side, quarters) for side in (upright, upright.swapaxes(0, 1)) for quarters in range(4)]
    seen = networks.read_outline(networks.outline(tensors, networks.as_batch(turned)))
    votes, doubts, masks = [], [], []
    for index in range(8):
        quarters, mirrored = index % 4, index >= 4
        points = np.roll(seen.corners[index].numpy() @ turn(quarters * np.pi / 2).T, quarters, axis=0)
        doubt, mask = np.roll(seen.doubt[index].numpy(), quarters), np.rot90(seen.mask[index].numpy(), -quarters)
        order = [1, 0, 3, 2] if mirrored else [0, 1, 2, 3]
        votes.append(points[order, :: -1 if mirrored else 1])
        doubts.append(doubt[order])
        masks.append(mask.T if mirrored else mask)
    corners, log_odds = view.to_image(np.mean(votes, axis=0)), seen.presence.mean().item()
    outline = _outline(np.mean(masks, axis=0))
    if log_odds < _ACCEPTED or not _plausible(corners, grey) or len(outline) < 3:
        return None
    doubt_px = 2**0.5 * np.mean(doubts, axis=0) * view.step_px  # from Laplace's scale to a standard deviation
    if np.median(doubt_px) > _VAGUEST * diagonals(corners).mean():
        return None
    return Indentation(corners, doubt_px, log_odds, view.to_image(outline))


def _outline(logits: Image) -> Points:
    """The zero line of the largest region, in the view."""
    fine = 4
    inside = cv2.resize(logits, None, fx=2 * fine, fy=2 * fine, interpolation=cv2.INTER_LINEAR) > 0
    contours = cv2.findContours(inside.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    points = max(contours, key=cv2.contourArea, default=np.zeros((0, 1, 2)))[:, 0] - (len(inside) - 1) / 2
    return np.asarray((points + 0.4 * np.sign(points)) / fine)  # The contour runs through the last pixels inside.


def _plausible(corners: Points, grey: Image) -> bool:
    short, long = np.sort(diagonals(corners))
    centre = corners.mean(axis=0)
    return bool(short > max(_SMALLEST_PX, 0.72 * long) and (centre > 0).all() and (centre < grey.shape[::-1]).all())


def overlap(corners: Points, other: Points) -> bool:
    apart_px = np.linalg.norm(corners.mean(axis=0) - other.mean(axis=0))
    return bool(apart_px < 0.45 * max(diagonals(corners).mean(), diagonals(other).mean()))


def _same(proposal: Points, known: Points) -> bool:
    """A proposal of another size gets its own look: what is known there may be its apex, its cracks or a frame."""
    ratio = diagonals(proposal).mean() / diagonals(known).mean()
    return overlap(proposal, known) and bool(0.85 < ratio < 1.25)


def _rank(indentation: Indentation) -> float:
    """The surer of two in one place wins; size decides between equals."""
    return indentation.log_odds + float(np.log(diagonals(indentation.corners).mean()))


def _placed(grey: Image, indentation: Indentation) -> Indentation:
    corners, doubt_px = sharpen(grey, indentation.corners, indentation.doubt_px, indentation.outline)
    top = int(np.argmin(corners[:, 1]))
    return replace(indentation, corners=np.roll(corners, -top, axis=0), doubt_px=np.roll(doubt_px, -top))
