"""Prepare what the networks see: a square patch of the image, turned and scaled, with its contrast evened out."""

from dataclasses import dataclass

import cv2
import numpy as np

from fedtwin_twins.hardness.vickers.synthetic_micrographs import AXES, Image, Points


@dataclass(frozen=True)
class ImagePatch:
    """The place, rotation and scale of a square patch in an image. `size` is its side, in its own pixels."""

    centre: Points
    axes: Points  # the columns are one step right and one step down in the patch, in pixels of the image
    size: int

    @classmethod
    def of(cls, corners: Points, diagonal_px: float, size: int) -> "ImagePatch":
        """Return the patch in which these corners lie as near as possible to its axes, `diagonal_px` apart."""
        centre = corners.mean(axis=0)
        # With points as complex numbers, dividing each corner by its axis gives the rotation and scale between them.
        step = ((corners - centre) @ [1, 1j] / (AXES @ [1, 1j])).mean() * 2 / diagonal_px
        return cls(centre, np.array([[step.real, -step.imag], [step.imag, step.real]]), size)

    @property
    def step_px(self) -> float:
        """Return how many pixels of the image one pixel of the patch spans."""
        return float(np.hypot(*self.axes[:, 0]))

    def to_image(self, points: Points) -> Points:
        """Convert points of the patch, which count from its centre, to points of the image."""
        return np.asarray(self.centre + points @ self.axes.T)

    def from_image(self, points: Points) -> Points:
        """Convert points of the image to points of the patch, which count from its centre."""
        return np.asarray((points - self.centre) @ np.linalg.inv(self.axes).T)

    def cut(self, image: Image) -> Image:
        """Return the patch's pixels. Where it reaches beyond the image, the image's border is repeated."""
        oversampling = max(1, round(self.step_px + 0.1))  # samples to average along each side of a pixel
        side, axes = self.size * oversampling, self.axes / oversampling
        warp = np.column_stack([axes, self.centre - axes.sum(axis=1) * (side - 1) / 2])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        square = cv2.warpAffine(image, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(square, (self.size, self.size), interpolation=cv2.INTER_AREA)


def local_contrast(grey: Image) -> Image:
    """Return two channels: each pixel's contrast against a wide and against a narrow neighbourhood.

    The result hardly depends on the exposure or the bit depth.
    """
    channels = []
    for width in (41, 9):
        mean = cv2.blur(grey, (width, width))
        detail = grey - mean
        spread = cv2.blur(np.abs(detail), (width, width))
        channels.append(detail / (1.5 * spread + 0.015 * np.abs(mean) + 1e-3))
    return np.clip(np.stack(channels, axis=-1), -4, 4)
