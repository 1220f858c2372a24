"""Training of both networks by the network learner, on rendered scenes and on a lab's own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Final

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers import networks
from fedtwin_twins.hardness.vickers.locating import suspects
from fedtwin_twins.hardness.vickers.networks import (
    CELL_PX,
    FINDER,
    FINDER_DIAGONAL_PX,
    OUTLINER,
    VIEW_DIAGONAL_PX,
    VIEW_PX,
)
from fedtwin_twins.hardness.vickers.rendering import AXES, Image, Points, Scene, render, turn
from fedtwin_twins.hardness.vickers.views import View, contrasts
from fedtwin_twins.learning import network as learner

_BATCH: Final = 16
_PATCH_PX: Final = 64


def rendered(network: str, count: int, rng: Generator, fading: bool = True) -> list[Scene]:
    """Wide scenes for the finder, and close ones for the outliner."""
    if network == OUTLINER:
        sizes = rng.choice([48, 80, 128], count, p=[0.07, 0.13, 0.8]).tolist()
        return [
            render(rng, n, n * rng.uniform(0.44, 0.6), n * rng.uniform(0.48, 0.52, (1, 2)), 0.12, fading) for n in sizes
        ]
    places = (rng.permutation(80 + 48 * AXES + rng.uniform(-7, 7, (4, 2))) for _ in range(count))
    return [render(rng, 160, rng.uniform(26, 50), each[: rng.integers(1, 5)], 0.35, fading) for each in places]


def misleading(weights: Arrays, count: int, rng: Generator) -> list[Scene]:
    """Of so many scenes without an indentation, one for each place that the networks fall for."""
    barren = (render(rng, 160, rng.uniform(24, 70), rng.uniform(20, 140, (2, 2)), 1.0) for _ in range(count))
    return [replace(scene, decoys=each[None]) for scene in barren for each in suspects(weights, scene.grey, 4)]


def train(
    network: str,
    weights: Arrays,
    drawn: Sequence[Scene],
    schedule: learner.Schedule,
    seed: int,
    labelled: Sequence[Scene] = (),
    on_step: Callable[[float], None] = lambda loss: None,
) -> Arrays:
    """One network's new weights. Labelled scenes take half of each batch; the drawn ones keep it from forgetting."""
    rng = np.random.default_rng(seed)
    forward, batch_loss = (networks.find, _finder_loss) if network == FINDER else (networks.outline, _outliner_loss)

    def loss(function: learner.Network, rows: Tensor) -> Tensor:
        own = [labelled[row] for row in rng.integers(len(labelled), size=_BATCH // 2)] if labelled else []
        value = batch_loss(function, own + [drawn[row] for row in rows[len(own) : _BATCH].tolist()], len(own), rng)
        on_step(value.item())
        return value

    own = {name: array for name, array in weights.items() if name.startswith(network)}
    return learner.train(own, loss, len(drawn), schedule, seed, lambda tensors, inputs, _: forward(tensors, inputs))


def _finder_loss(function: learner.Network, scenes: list[Scene], labelled: int, rng: Generator) -> Tensor:
    cells = networks.cell_centres(_PATCH_PX // CELL_PX, CELL_PX).numpy()
    patches, targets = [], np.zeros((len(scenes), len(cells), 7), np.float32)
    for row, (scene, target) in enumerate(zip(scenes, targets, strict=True)):
        view = _wide_view(scene, row < labelled, rng)
        patches.append(contrasts(_vary(view.cut(scene.grey), rng)))
        target[:, 6] = 1  # the weight of the cell's logit
        for corners in view.from_image(scene.corners):
            upright = View.of(_clockwise(corners), FINDER_DIAGONAL_PX, 0)
            way, size = upright.centre - cells, np.log(upright.step_px)
            distance, angle = np.hypot(*way.T), 4 * np.arctan2(upright.axes[1, 0], upright.axes[0, 0])
            target[distance < 10, 6] = 0
            if abs(size) < 0.55 and np.abs(upright.centre).max() < _PATCH_PX / 2:
                near = distance < 6.5
                target[near] = 1, 0, 0, size, np.cos(angle), np.sin(angle), 1
                target[near, 1:3] = way[near] / CELL_PX
    found, wanted = function(networks.as_batch(patches)).flatten(2).transpose(1, 2), torch.from_numpy(targets)
    there = wanted[..., 0]
    missed = cross_entropy(found[..., 0] - 3, there, wanted[..., 6] * (1 + there), reduction="sum")
    off = (found[..., 1:] - wanted[..., 1:6]).abs() @ torch.tensor([1, 1, 3, 1.0, 1.0])
    return (missed + (off * there).sum()) / len(scenes)


def _wide_view(scene: Scene, labelled: bool, rng: Generator) -> View:
    extent = np.array(scene.grey.shape[::-1])
    centre, step_px = extent * rng.uniform(0.25, 0.75, 2), rng.uniform(1.4, 2.0)
    if labelled:
        centre, step_px = extent * rng.random(2), extent.max() / _PATCH_PX / 2 ** rng.uniform(0, 3.5)
        if len(scene.corners) and rng.random() < 0.6:
            upright = View.of(rng.choice(scene.corners), FINDER_DIAGONAL_PX, 0)
            step_px = upright.step_px * np.exp(rng.uniform(-0.45, 0.45))
            centre = upright.centre + step_px * rng.uniform(-24, 24, 2)
    return View(centre, step_px * turn(rng.uniform(0, 7)) * [1, 2 * rng.integers(2) - 1], _PATCH_PX)


def _outliner_loss(function: learner.Network, scenes: list[Scene], labelled: int, rng: Generator) -> Tensor:
    views, masks, corners = zip(*(_close_example(scene, rng) for scene in scenes), strict=True)
    found = networks.read_outline(function(networks.as_batch(list(views))))
    wanted = torch.tensor(np.stack(corners), dtype=torch.float32)
    there = wanted.flatten(1).any(dim=1).float()
    mask = cross_entropy(found.mask, torch.from_numpy(np.stack(masks)), reduction="none").mean(dim=(1, 2))
    error = (found.corners - wanted).abs().mean(dim=-1)
    # Laplace's likelihood, weighted so that neither the sharpest corners nor the vaguest take over.
    placing = (error / found.doubt + found.doubt.log()) * found.doubt.detach().sqrt()
    near = (-(networks.cell_centres(VIEW_PX // 2, 2) - wanted[:, :, None]).square().sum(dim=-1) / 4).softmax(dim=-1)
    looking = -(near * found.attention.clamp(min=-30)).sum(dim=-1)
    # A painted mask has blunt tips. It teaches the outline, and the corners are left to the rendered scenes.
    exact = torch.arange(len(scenes)) >= labelled
    shape = 12 * mask + exact * (0.6 * placing + 0.2 * looking).mean(dim=1)
    return (there * shape).mean() + 2 * cross_entropy(found.presence, there)


def _close_example(scene: Scene, rng: Generator) -> tuple[Image, Image, Points]:
    """A view as the finder or an earlier pass might choose it, its mask, and its corners: zeros if it has none."""
    there = len(scene.corners) > 0 and (not len(scene.decoys) or rng.random() < 0.8)
    squares = scene.corners if there else scene.decoys
    corners, slack = squares[rng.integers(len(squares))], 0.3 if rng.random() < 0.5 else 1.0
    view = View.of(corners, VIEW_DIAGONAL_PX * np.exp(slack * rng.uniform(-0.25, 0.2)), VIEW_PX)
    angle = rng.integers(4) * np.pi / 2 + slack * rng.uniform(-0.3, 0.3)
    axes = view.axes @ turn(angle) * [1, 2 * rng.integers(2) - 1]
    view = View(view.to_image(slack * rng.normal(0, 2.5, 2)), axes, VIEW_PX)
    grey = scene.grey
    if rng.random() < 0.1:  # cut by the image's border
        grey = grey[:, : max(2, int(view.centre[0] + view.step_px * rng.uniform(2, 32)))]
    seen = view.from_image(corners)
    seen = seen[np.argmax(seen @ AXES.T, axis=0)]
    mask = replace(view, axes=2 * axes, size=VIEW_PX // 2).cut(scene.mask).astype(np.float32) / 255
    grey = view.cut(grey)
    for _ in range(
        rng.integers(1, 5) if rng.random() < 0.3 else 0
    ):  # Measuring lines, anywhere: they must tell nothing.
        cover = np.exp(-(((np.arange(VIEW_PX) - rng.uniform(0, VIEW_PX)) / 0.6) ** 2)) * rng.uniform(0.1, 0.8)
        grey += np.expand_dims(cover, rng.integers(2)) * (grey.mean() * rng.uniform(0.2, 1.5) - grey)
    return contrasts(_vary(grey, rng)), mask, seen * there


def _clockwise(corners: Points) -> Points:
    return corners[np.argsort(np.angle((corners - corners.mean(axis=0)) @ [1, 1j]))]


def _vary(grey: Image, rng: Generator) -> Image:
    """Another exposure of the same view."""
    grey = cv2.pow(np.maximum(grey, 1e-4), float(np.exp(rng.normal(0, 0.25))))
    if rng.random() < 0.05:
        grey = 1.05 * grey.max() - grey
    return grey + rng.uniform(0, 0.3)
