"""What the networks are shown: a square of the image, turned and scaled, with its contrast evened out."""

from dataclasses import dataclass

import cv2
import numpy as np

from fedtwin_twins.hardness.vickers.rendering import AXES, Image, Points


@dataclass(frozen=True)
class View:
    centre: Points
    axes: Points  # the columns are one step right and one step down in the view, in pixels of the image
    size: int

    @classmethod
    def of(cls, corners: Points, diagonal_px: float, size: int) -> "View":
        """The view in which these corners lie nearest to the axes, this far apart."""
        centre = corners.mean(axis=0)
        step = ((corners - centre) @ [1, 1j] / (AXES @ [1, 1j])).mean() * 2 / diagonal_px
        return cls(centre, np.array([[step.real, -step.imag], [step.imag, step.real]]), size)

    @property
    def step_px(self) -> float:
        return float(np.hypot(*self.axes[:, 0]))

    def to_image(self, points: Points) -> Points:
        """Points of a view count from its centre."""
        return np.asarray(self.centre + points @ self.axes.T)

    def from_image(self, points: Points) -> Points:
        return np.asarray((points - self.centre) @ np.linalg.inv(self.axes).T)

    def cut(self, image: Image) -> Image:
        """Beyond the image, its border is repeated."""
        fine = max(1, round(self.step_px + 0.1))  # samples to average along each side of a pixel
        side, axes = self.size * fine, self.axes / fine
        warp = np.column_stack([axes, self.centre - axes.sum(axis=1) * (side - 1) / 2])
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        square = cv2.warpAffine(image, warp, (side, side), flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(square, (self.size, self.size), interpolation=cv2.INTER_AREA)


def contrasts(grey: Image) -> Image:
    """Two channels: each pixel against a wide and a narrow neighbourhood. Exposure and bit depth drop out."""
    channels = []
    for width in (41, 9):
        mean = cv2.blur(grey, (width, width))
        detail = grey - mean
        spread = cv2.blur(np.abs(detail), (width, width))
        channels.append(detail / (1.5 * spread + 0.015 * np.abs(mean) + 1e-3))
    return np.clip(np.stack(channels, axis=-1), -4, 4)
