"""A small feed-forward network whose weights are plain arrays. Torch is loaded only to train it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from fedtwin_twins.contract import Arrays, Floats
from fedtwin_twins.learning.least_squares import robust_sd

if TYPE_CHECKING:
    from torch import Tensor

Network = Callable[["Tensor"], "Tensor"]

PREFIX = "network."
BATCH_ROWS = 256
_WEIGHT_DECAY = 0.1
_WARM_UP = 0.1


@dataclass(frozen=True)
class Schedule:
    """Steps along a part of one learning-rate cycle, so that the rounds of a federation make up one cycle."""

    steps: int
    peak_rate: float
    dropout: float
    start: float = 0.0
    stop: float = 1.0

    def rate(self, step: int) -> float:
        done = self.start + (self.stop - self.start) * (step + 0.5) / self.steps
        # Adam starts afresh in every call, and its first steps are blind.
        return self.peak_rate * min((step + 1) / (_WARM_UP * self.steps + 1), 1) * (1 + math.cos(math.pi * done)) / 2


def steps(rows: int, epochs: int, most: int) -> int:
    return min(-(-epochs * rows // BATCH_ROWS), most)


def start(sizes: Sequence[int], seed: int) -> Arrays:
    """Random weights whose output is zero, so that an untrained network corrects nothing."""
    rng = np.random.default_rng(seed)
    weights: Arrays = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        reach = 0.0 if layer == len(sizes) - 2 else inputs**-0.5
        weights[f"{PREFIX}{layer}.weight"] = rng.uniform(-reach, reach, (outputs, inputs)).astype(np.float32)
        weights[f"{PREFIX}{layer}.bias"] = rng.uniform(-reach, reach, outputs).astype(np.float32)
    return weights


def weights_of(arrays: Arrays) -> Arrays:
    return {name: array for name, array in arrays.items() if name.startswith(PREFIX)}


@contextmanager
def one_thread() -> Iterator[None]:
    """Faster at this size, above all on a busy machine, and the result does not depend on the machine's cores."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def as_function(weights: Arrays) -> Callable[[Floats], Floats]:
    """The network in NumPy and double precision, where a row's result does not depend on the size of its batch."""
    arrays = weights_of(weights)

    def forward(values: Floats) -> Floats:
        for layer in range(len(arrays) // 2):
            values = values * expit(values) if layer else values
            values = values @ arrays[f"{PREFIX}{layer}.weight"].T.astype(float) + arrays[f"{PREFIX}{layer}.bias"]
        return values

    return forward


def train(
    weights: Arrays,
    loss: Callable[[Network, Tensor], Tensor],
    rows: int,
    schedule: Schedule,
    seed: int,
    forward: Callable[[dict[str, Tensor], Tensor, Network], Tensor] | None = None,
) -> Arrays:
    """Minimise `loss(network, indices of a batch)` by AdamW. `forward(weights, inputs, dropout)` is another network."""
    import torch

    # The function, since building a torch.optim.Optimizer imports torch's compiler, which takes as long as a fit.
    from torch.optim.adamw import adamw

    generator = torch.Generator().manual_seed(seed)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in weights_of(weights).items()}
    parameters = list(tensors.values())
    means, squares = ([torch.zeros_like(tensor) for tensor in parameters] for _ in range(2))
    counts = [torch.zeros(()) for _ in parameters]

    def drop(hidden: Tensor) -> Tensor:
        return hidden * torch.rand(hidden.shape, generator=generator).gt_(schedule.dropout).div_(1 - schedule.dropout)

    with one_thread():
        for step in range(schedule.steps):
            batch = torch.randint(rows, (BATCH_ROWS,), generator=generator)
            value = loss(lambda inputs: (forward or _forward)(tensors, inputs, drop), batch)
            # The fused step reads memory in order, and a convolution's slopes may come channels last.
            slopes = [slope.contiguous() for slope in torch.autograd.grad(value, parameters)]
            with torch.no_grad():
                adamw(
                    parameters, slopes, means, squares, [], counts, fused=True, amsgrad=False, maximize=False,
                    beta1=0.9, beta2=0.999, eps=1e-8, lr=schedule.rate(step), weight_decay=_WEIGHT_DECAY,
                )  # fmt: skip
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def information(unseen_errors: Floats, groups: int, noise_floor: float) -> Floats:
    """A plant's weight in a federation: its heats over the variance of errors that the network was not fitted to."""
    return np.array(groups / max(robust_sd(unseen_errors), noise_floor) ** 2)


def _forward(tensors: dict[str, Tensor], values: Tensor, drop: Network) -> Tensor:
    from torch.nn.functional import linear, silu

    for layer in range(len(tensors) // 2):
        values = drop(silu(values)) if layer else values
        values = linear(values, tensors[f"{PREFIX}{layer}.weight"], tensors[f"{PREFIX}{layer}.bias"])
    return values
