"""The two networks, as functions of plain weights.

The finder slides over the image and proposes centres, sizes and angles. The outliner, a U-Net, sees one proposal
upright and at a fixed size. It segments it, points at its corners, and says whether it is an indentation at all.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers.rendering import AXES, Image
from fedtwin_twins.learning.network import PREFIX

Tensors = Mapping[str, Tensor]

FINDER: Final = f"{PREFIX}finder."
OUTLINER: Final = f"{PREFIX}outliner."
CELL_PX: Final = 8  # the finder answers once for each cell
FINDER_DIAGONAL_PX: Final = 22.0  # it is trained from 0.6 to 1.6 times this
VIEW_PX: Final = 80
VIEW_DIAGONAL_PX: Final = 56.0

# Channels in, channels out, kernel. A kernel of 4 halves the resolution.
_LAYERS: Final = {
    FINDER: [(2, 16, 4), (16, 24, 4), (24, 24, 3), (24, 40, 4), (40, 40, 3), (40, 40, 3), (40, 6, 1)],
    OUTLINER: [
        *[(2, 16, 4), (16, 24, 4), (24, 24, 3), (24, 40, 4), (40, 40, 3), (40, 48, 4), (48, 48, 3), (48, 40, 3)],
        *[(40, 24, 3), (24, 16, 3), (16, 16, 3), (16, 5, 1), (40, 1, 1)],
    ],
}


class Outline(NamedTuple):
    """Of a batch of views; lengths are in a view's pixels, from its centre."""

    presence: Tensor  # logit
    mask: Tensor  # logits at half the resolution
    corners: Tensor  # right, bottom, left, top
    doubt: Tensor  # the expected error of each corner's coordinates
    attention: Tensor  # the log of each cell's weight in each corner


def start(network: str, seed: int) -> Arrays:
    rng, weights = np.random.default_rng(seed), {}
    for layer, (inputs, outputs, kernel) in enumerate(_LAYERS[network]):
        spread = 0.01 if kernel == 1 else (1.5 / inputs) ** 0.5 / kernel
        weights[f"{network}{layer}.weight"] = rng.normal(0, spread, (outputs, inputs, kernel, kernel))
        weights[f"{network}{layer}.bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def as_batch(images: list[Image]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def cell_centres(cells: int, cell_px: int) -> Tensor:
    steps = (torch.arange(cells) - (cells - 1) / 2) * cell_px
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).reshape(-1, 2)


def find(tensors: Tensors, values: Tensor) -> Tensor:
    """For each cell: a logit, the way to the centre in cells, the log of the size, and cos and sin of 4 angles."""
    for layer in range(6):
        changed = _convolve(tensors, f"{FINDER}{layer}", values).relu_()
        values = values + changed if changed.shape == values.shape else changed
    return _convolve(tensors, f"{FINDER}6", values)


def outline(tensors: Tensors, views: Tensor) -> Tensor:
    """Five maps at half the resolution, and the presence as a sixth. `read_outline` reads them."""

    def block(layer: int, values: Tensor) -> Tensor:
        return functional.group_norm(_convolve(tensors, f"{OUTLINER}{layer}", values), 4).relu_()

    def up(values: Tensor) -> Tensor:
        return functional.interpolate(values, scale_factor=2.0)

    half = block(0, views)
    quarter = block(2, block(1, half))
    eighth = block(4, block(3, quarter))
    whole = block(7, block(6, block(5, eighth)))
    values = block(10, up(block(9, up(block(8, up(whole) + eighth)) + quarter)) + half)
    maps = _convolve(tensors, f"{OUTLINER}11", values)
    presence = _convolve(tensors, f"{OUTLINER}12", whole[..., 1:4, 1:4].mean(dim=(2, 3), keepdim=True))
    return torch.cat([3 * maps, 5 * presence.expand(-1, 1, *maps.shape[2:])], dim=1)


def read_outline(maps: Tensor) -> Outline:
    """Each corner is a weighted mean of the votes of the cells in its quarter of the view."""
    centres = cell_centres(VIEW_PX // 2, 2)
    towards = torch.tensor(AXES, dtype=torch.float32) @ centres.T
    cells = maps.flatten(2)
    attention = (cells[:, 1:2] - 1e3 * (towards < towards.amax(dim=0))).log_softmax(dim=-1)
    weights = attention.exp()
    corners = weights @ (centres + cells[:, 2:4].transpose(1, 2))
    doubt = 0.08 + functional.softplus((weights * cells[:, 4:5]).sum(dim=-1))
    return Outline(cells[:, 5, 0], maps[:, 0], corners, doubt, attention)


def _convolve(tensors: Tensors, name: str, values: Tensor) -> Tensor:
    weight = tensors[f"{name}.weight"]
    kernel = weight.shape[-1]
    return functional.conv2d(values, weight, tensors[f"{name}.bias"], 2 if kernel == 4 else 1, (kernel - 1) // 2)
