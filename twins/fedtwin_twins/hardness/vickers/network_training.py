"""Train the finder and the outliner, the two networks that find Vickers indentations.

They learn from scenes: images whose indentations are known. Synthetic scenes are drawn by the computer, and labelled
ones are a laboratory's images with painted masks. This module cuts random patches from them and defines the losses.
"""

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
from fedtwin_twins.hardness.vickers import neural_networks
from fedtwin_twins.hardness.vickers.detection import find_candidates
from fedtwin_twins.hardness.vickers.image_patches import ImagePatch, local_contrast
from fedtwin_twins.hardness.vickers.neural_networks import (
    CELL_PX,
    FINDER,
    FINDER_DIAGONAL_PX,
    OUTLINER,
    OUTLINER_DIAGONAL_PX,
    OUTLINER_PATCH_PX,
)
from fedtwin_twins.hardness.vickers.synthetic_micrographs import (
    AXES,
    Image,
    Points,
    TrainingScene,
    render,
    rotation_matrix,
)
from fedtwin_twins.learning import neural_network as learner

_BATCH: Final = 16
_FINDER_PATCH_PX: Final = 64


def synthetic_scenes(network: str, count: int, rng: Generator, fading: bool = True) -> list[TrainingScene]:
    """Return synthetic scenes for a network: wide ones for the finder, and close-ups for the outliner."""
    if network == OUTLINER:
        sizes = rng.choice([48, 80, 128], count, p=[0.07, 0.13, 0.8]).tolist()
        return [
            render(
                rng, size_px, size_px * rng.uniform(0.44, 0.6), size_px * rng.uniform(0.48, 0.52, (1, 2)), 0.12, fading
            )
            for size_px in sizes
        ]
    places = (rng.permutation(80 + 48 * AXES + rng.uniform(-7, 7, (4, 2))) for _ in range(count))
    return [render(rng, 160, rng.uniform(26, 50), each[: rng.integers(1, 5)], 0.35, fading) for each in places]


def misleading_scenes(weights: Arrays, count: int, rng: Generator) -> list[TrainingScene]:
    """Draw `count` scenes without indentations, and return a scene for each place in them that fools the networks."""
    empty_scenes = (render(rng, 160, rng.uniform(24, 70), rng.uniform(20, 140, (2, 2)), 1.0) for _ in range(count))
    return [
        replace(scene, decoys=each[None]) for scene in empty_scenes for each in find_candidates(weights, scene.grey, 4)
    ]


def train(
    network: str,
    weights: Arrays,
    synthetic: Sequence[TrainingScene],
    schedule: learner.TrainingSchedule,
    seed: int,
    labelled: Sequence[TrainingScene] = (),
    on_step: Callable[[float], None] = lambda loss: None,
) -> Arrays:
    """Train the network `FINDER` or `OUTLINER`, and return its new weights.

    Labelled scenes, if there are any, take half of each batch. The synthetic ones keep the network from forgetting.
    """
    rng = np.random.default_rng(seed)
    forward, batch_loss = (
        (neural_networks.run_finder, _finder_loss)
        if network == FINDER
        else (neural_networks.run_outliner, _outliner_loss)
    )

    def loss(function: learner.TorchNetwork, rows: Tensor) -> Tensor:
        own = [labelled[row] for row in rng.integers(len(labelled), size=_BATCH // 2)] if labelled else []
        value = batch_loss(function, own + [synthetic[row] for row in rows[len(own) : _BATCH].tolist()], len(own), rng)
        on_step(value.item())
        return value

    trained = {name: array for name, array in weights.items() if name.startswith(network)}
    return learner.train(
        trained, loss, len(synthetic), schedule, seed, lambda tensors, inputs, _: forward(tensors, inputs)
    )


def _finder_loss(
    function: learner.TorchNetwork, scenes: list[TrainingScene], labelled_count: int, rng: Generator
) -> Tensor:
    """Return the finder's loss on a random patch of each scene. The first `labelled_count` scenes are labelled."""
    cells = neural_networks.cell_centres(_FINDER_PATCH_PX // CELL_PX, CELL_PX).numpy()
    # A cell's targets are: presence, the centre's offset in x and y, log size, cosine, sine, and a weight.
    patches, targets = [], np.zeros((len(scenes), len(cells), 7), np.float32)
    for row, (scene, target) in enumerate(zip(scenes, targets, strict=True)):
        patch = _random_finder_patch(scene, row < labelled_count, rng)
        patches.append(local_contrast(_vary_exposure(patch.cut(scene.grey), rng)))
        target[:, 6] = 1  # the weight of the cell in the detection loss
        for corners in patch.from_image(scene.corners):
            upright = ImagePatch.of(_clockwise(corners), FINDER_DIAGONAL_PX, 0)
            offset, size = upright.centre - cells, np.log(upright.step_px)
            distance, angle = np.hypot(*offset.T), 4 * np.arctan2(upright.axes[1, 0], upright.axes[0, 0])
            target[distance < 10, 6] = 0
            if abs(size) < 0.55 and np.abs(upright.centre).max() < _FINDER_PATCH_PX / 2:
                near = distance < 6.5
                target[near] = 1, 0, 0, size, np.cos(angle), np.sin(angle), 1
                target[near, 1:3] = offset[near] / CELL_PX
    found, wanted = function(neural_networks.as_batch(patches)).flatten(2).transpose(1, 2), torch.from_numpy(targets)
    present = wanted[..., 0]
    detection_loss = cross_entropy(found[..., 0] - 3, present, wanted[..., 6] * (1 + present), reduction="sum")
    geometry_error = (found[..., 1:] - wanted[..., 1:6]).abs() @ torch.tensor([1, 1, 3, 1.0, 1.0])
    return (detection_loss + (geometry_error * present).sum()) / len(scenes)


def _random_finder_patch(scene: TrainingScene, labelled: bool, rng: Generator) -> ImagePatch:
    """Return a randomly placed, turned and mirrored patch. In a labelled scene it often lies near an indentation."""
    extent = np.array(scene.grey.shape[::-1])
    centre, step_px = extent * rng.uniform(0.25, 0.75, 2), rng.uniform(1.4, 2.0)
    if labelled:
        centre, step_px = extent * rng.random(2), extent.max() / _FINDER_PATCH_PX / 2 ** rng.uniform(0, 3.5)
        if len(scene.corners) and rng.random() < 0.6:
            upright = ImagePatch.of(rng.choice(scene.corners), FINDER_DIAGONAL_PX, 0)
            step_px = upright.step_px * np.exp(rng.uniform(-0.45, 0.45))
            centre = upright.centre + step_px * rng.uniform(-24, 24, 2)
    return ImagePatch(
        centre, step_px * rotation_matrix(rng.uniform(0, 7)) * [1, 2 * rng.integers(2) - 1], _FINDER_PATCH_PX
    )


def _outliner_loss(
    function: learner.TorchNetwork, scenes: list[TrainingScene], labelled_count: int, rng: Generator
) -> Tensor:
    """Return the outliner's loss on a random patch of each scene. The first `labelled_count` scenes are labelled."""
    patches, masks, corners = zip(*(_outliner_example(scene, rng) for scene in scenes), strict=True)
    found = neural_networks.decode_outliner(function(neural_networks.as_batch(list(patches))))
    wanted = torch.tensor(np.stack(corners), dtype=torch.float32)
    present = wanted.flatten(1).any(dim=1).float()
    mask_loss = cross_entropy(found.mask, torch.from_numpy(np.stack(masks)), reduction="none").mean(dim=(1, 2))
    error = (found.corners - wanted).abs().mean(dim=-1)
    # Laplace's likelihood, weighted so that neither the sharpest corners nor the vaguest take over.
    corner_loss = (error / found.uncertainty + found.uncertainty.log()) * found.uncertainty.detach().sqrt()
    wanted_attention = (
        -(neural_networks.cell_centres(OUTLINER_PATCH_PX // 2, 2) - wanted[:, :, None]).square().sum(dim=-1) / 4
    ).softmax(dim=-1)
    attention_loss = -(wanted_attention * found.attention.clamp(min=-30)).sum(dim=-1)
    # A painted mask has blunt tips. It teaches the outline, and the corners are left to the rendered scenes.
    is_synthetic = torch.arange(len(scenes)) >= labelled_count
    shape_loss = 12 * mask_loss + is_synthetic * (0.6 * corner_loss + 0.2 * attention_loss).mean(dim=1)
    return (present * shape_loss).mean() + 2 * cross_entropy(found.presence, present)


def _outliner_example(scene: TrainingScene, rng: Generator) -> tuple[Image, Image, Points]:
    """Return a patch as imprecise as a proposal, with its mask and its corners. Those are zero for a decoy."""
    present = len(scene.corners) > 0 and (not len(scene.decoys) or rng.random() < 0.8)
    squares = scene.corners if present else scene.decoys
    corners, jitter = squares[rng.integers(len(squares))], 0.3 if rng.random() < 0.5 else 1.0
    patch = ImagePatch.of(corners, OUTLINER_DIAGONAL_PX * np.exp(jitter * rng.uniform(-0.25, 0.2)), OUTLINER_PATCH_PX)
    angle = rng.integers(4) * np.pi / 2 + jitter * rng.uniform(-0.3, 0.3)
    axes = patch.axes @ rotation_matrix(angle) * [1, 2 * rng.integers(2) - 1]
    patch = ImagePatch(patch.to_image(jitter * rng.normal(0, 2.5, 2)), axes, OUTLINER_PATCH_PX)
    grey = scene.grey
    if rng.random() < 0.1:  # cut by the image's border
        grey = grey[:, : max(2, int(patch.centre[0] + patch.step_px * rng.uniform(2, 32)))]
    patch_corners = patch.from_image(corners)
    patch_corners = patch_corners[np.argmax(patch_corners @ AXES.T, axis=0)]
    mask = replace(patch, axes=2 * axes, size=OUTLINER_PATCH_PX // 2).cut(scene.mask).astype(np.float32) / 255
    grey = patch.cut(grey)
    # Testers draw measuring lines. Here they fall anywhere, so that the network learns to ignore them.
    line_count = rng.integers(1, 5) if rng.random() < 0.3 else 0
    for _ in range(line_count):
        cover = np.exp(
            -(((np.arange(OUTLINER_PATCH_PX) - rng.uniform(0, OUTLINER_PATCH_PX)) / 0.6) ** 2)
        ) * rng.uniform(0.1, 0.8)
        grey += np.expand_dims(cover, rng.integers(2)) * (grey.mean() * rng.uniform(0.2, 1.5) - grey)
    return local_contrast(_vary_exposure(grey, rng)), mask, patch_corners * present


def _clockwise(corners: Points) -> Points:
    """Return the corners in clockwise order on the screen."""
    return corners[np.argsort(np.angle((corners - corners.mean(axis=0)) @ [1, 1j]))]


def _vary_exposure(grey: Image, rng: Generator) -> Image:
    """Return the patch with another random exposure, and now and then as a negative."""
    grey = cv2.pow(np.maximum(grey, 1e-4), float(np.exp(rng.normal(0, 0.25))))
    if rng.random() < 0.05:
        grey = 1.05 * grey.max() - grey
    return grey + rng.uniform(0, 0.3)
