"""The two neural networks that find Vickers indentations, written as functions of a dictionary of weights.

The finder slides over the image and proposes centres, sizes and angles. The outliner, a U-Net, sees one proposal in a
patch that is turned upright and scaled to a fixed size. It marks the pixels inside the indentation and its corners,
and says whether it is an indentation at all.
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedtwin_twins.contract import Arrays
from fedtwin_twins.hardness.vickers.synthetic_micrographs import AXES, Image
from fedtwin_twins.learning.neural_network import WEIGHT_PREFIX

Tensors = Mapping[str, Tensor]

# The names of each network's weights begin with these.
FINDER: Final = f"{WEIGHT_PREFIX}finder."
OUTLINER: Final = f"{WEIGHT_PREFIX}outliner."
CELL_PX: Final = 8  # The finder gives one answer for each square cell of this size.
FINDER_DIAGONAL_PX: Final = 22.0  # The finder is trained on diagonals from 0.6 to 1.6 times this.
OUTLINER_PATCH_PX: Final = 80  # the side of the patch that the outliner sees
OUTLINER_DIAGONAL_PX: Final = 56.0  # the diagonal to which an indentation is scaled in that patch

# For each layer: channels in, channels out, and the kernel's size. A kernel of 4 halves the resolution.
_LAYERS: Final = {
    FINDER: [(2, 16, 4), (16, 24, 4), (24, 24, 3), (24, 40, 4), (40, 40, 3), (40, 40, 3), (40, 6, 1)],
    OUTLINER: [
        *[(2, 16, 4), (16, 24, 4), (24, 24, 3), (24, 40, 4), (40, 40, 3), (40, 48, 4), (48, 48, 3), (48, 40, 3)],
        *[(40, 24, 3), (24, 16, 3), (16, 16, 3), (16, 5, 1), (40, 1, 1)],
    ],
}


class OutlinerOutput(NamedTuple):
    """The outliner's answers for a batch of patches. Lengths are in a patch's pixels, from its centre."""

    presence: Tensor  # the log odds that the patch shows an indentation
    mask: Tensor  # the log odds that each pixel is inside it, at half the resolution
    corners: Tensor  # right, bottom, left, top
    uncertainty: Tensor  # the expected error of each corner's coordinates
    attention: Tensor  # the log of each cell's weight in each corner


def initial_weights(network: str, seed: int) -> Arrays:
    """Return random weights from which to train the network `FINDER` or `OUTLINER`."""
    rng, weights = np.random.default_rng(seed), {}
    for layer, (inputs, outputs, kernel) in enumerate(_LAYERS[network]):
        spread = 0.01 if kernel == 1 else (1.5 / inputs) ** 0.5 / kernel
        weights[f"{network}{layer}.weight"] = rng.normal(0, spread, (outputs, inputs, kernel, kernel))
        weights[f"{network}{layer}.bias"] = np.zeros(outputs)
    return {name: array.astype(np.float32) for name, array in weights.items()}


def as_batch(images: list[Image]) -> Tensor:
    """Stack images into one tensor, in torch's order of image, channel, row and column."""
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def cell_centres(cells: int, cell_px: int) -> Tensor:
    """Return x and y of each cell in a square grid with `cells` on a side, measured from the grid's centre."""
    steps = (torch.arange(cells) - (cells - 1) / 2) * cell_px
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1).reshape(-1, 2)


def run_finder(tensors: Tensors, values: Tensor) -> Tensor:
    """Run the finder on a batch of images, and return six numbers for each cell.

    They are a score for an indentation being there, the x and y offset of its centre in cells, the log of its size,
    and the cosine and sine of four times its angle, since a square looks the same after a quarter turn.
    """
    for layer in range(6):
        changed = _convolve(tensors, f"{FINDER}{layer}", values).relu_()
        values = values + changed if changed.shape == values.shape else changed
    return _convolve(tensors, f"{FINDER}6", values)


def run_outliner(tensors: Tensors, patches: Tensor) -> Tensor:
    """Run the outliner on a batch of patches, and return six maps at half the resolution for `decode_outliner`.

    They are the mask, the weight of each cell's vote for a corner, the vote's x and y offset, its uncertainty,
    and the log odds of an indentation, which are the same in all cells.
    """

    def block(layer: int, values: Tensor) -> Tensor:
        return functional.group_norm(_convolve(tensors, f"{OUTLINER}{layer}", values), 4).relu_()

    def upsample(values: Tensor) -> Tensor:
        return functional.interpolate(values, scale_factor=2.0)

    half = block(0, patches)
    quarter = block(2, block(1, half))
    eighth = block(4, block(3, quarter))
    sixteenth = block(7, block(6, block(5, eighth)))
    # On the way back up, each resolution also gets what it held on the way down.
    values = block(8, upsample(sixteenth) + eighth)
    values = block(9, upsample(values) + quarter)
    values = block(10, upsample(values) + half)
    maps = _convolve(tensors, f"{OUTLINER}11", values)
    presence = _convolve(tensors, f"{OUTLINER}12", sixteenth[..., 1:4, 1:4].mean(dim=(2, 3), keepdim=True))
    return torch.cat([3 * maps, 5 * presence.expand(-1, 1, *maps.shape[2:])], dim=1)


def decode_outliner(maps: Tensor) -> OutlinerOutput:
    """Turn the outliner's maps into its answers. Each corner is a weighted mean of the votes from its quarter."""
    centres = cell_centres(OUTLINER_PATCH_PX // 2, 2)
    along_axes = torch.tensor(AXES, dtype=torch.float32) @ centres.T
    cells = maps.flatten(2)
    in_other_quarter = along_axes < along_axes.amax(dim=0)
    attention = (cells[:, 1:2] - 1e3 * in_other_quarter).log_softmax(dim=-1)
    weights = attention.exp()
    corners = weights @ (centres + cells[:, 2:4].transpose(1, 2))
    uncertainty = 0.08 + functional.softplus((weights * cells[:, 4:5]).sum(dim=-1))
    return OutlinerOutput(cells[:, 5, 0], maps[:, 0], corners, uncertainty, attention)


def _convolve(tensors: Tensors, name: str, values: Tensor) -> Tensor:
    weight = tensors[f"{name}.weight"]
    kernel = weight.shape[-1]
    return functional.conv2d(values, weight, tensors[f"{name}.bias"], 2 if kernel == 4 else 1, (kernel - 1) // 2)
