"""A whole Vickers reading against one forward pass of ResNet-101 at 1024 px, in CPU time on one thread.

python -m benchmarks.vickers_speed DATA
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

import fedtwin
from fedtwin.lab.measure_hardness import measure_micrograph
from fedtwin.lab.vickers_weights import load_weights
from tests.support.vickers_images import read_labelled


class Bottleneck(nn.Module):
    """Batch normalisation is taken as folded into the convolutions, which favours the peer."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.path = nn.Sequential(
            *(nn.Conv2d(inputs, width, 1), nn.ReLU(True), nn.Conv2d(width, width, 3, stride, 1), nn.ReLU(True)),
            nn.Conv2d(width, 4 * width, 1),
        )
        self.skip = nn.Identity() if inputs == 4 * width else nn.Conv2d(inputs, 4 * width, 1, stride)

    def forward(self, values: Tensor) -> Tensor:
        return torch.relu_(self.path(values).add_(self.skip(values)))


def resnet_101() -> nn.Module:
    """With random weights: they cost the same time."""
    layers: list[nn.Module] = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for width, blocks in ((64, 3), (128, 4), (256, 23), (512, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, width, 2 if block == 0 and width > 64 else 1))
            inputs = 4 * width
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload, no-any-return]


def _cpu_s(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with index.csv and images")
    paths = [each.image for each in read_labelled(parser.parse_args().data)][::8]
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with torch.inference_mode():
        image = torch.rand(1, 3, 1024, 1024).contiguous(memory_format=torch.channels_last)
        forward = partial(resnet_101(), image)
        peer_s = min(_cpu_s(forward) for _ in range(2))
    fedtwin.vickers(paths[0])
    ours_s = np.array([_cpu_s(partial(fedtwin.vickers, path, load_kgf=1, um_per_px=0.2)) for path in paths])
    print(f"ResNet-101 at 1024 px: {peer_s:.2f} s")
    print(
        f"From file to reading, mean of {len(paths)}: {ours_s.mean():.3f} s, {peer_s / ours_s.mean():.0f} times faster"
    )
    print(f"The slowest: {ours_s.max():.3f} s, {peer_s / ours_s.max():.0f} times faster")
    large = cv2.resize(np.asarray(cv2.imread(str(paths[0]))), (5120, 4096))
    work = partial(measure_micrograph, "", cv2.imencode(".jpg", large)[1].tobytes(), load_weights())
    print(f"21 megapixels: {_cpu_s(work):.2f} s")


if __name__ == "__main__":
    main()
