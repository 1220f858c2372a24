"""Test images with exact corners. They share no code with the training renderer, and none of their surfaces.

The indentation has circular arcs for sides, and is drawn three times too large and then reduced.
"""

from typing import Final

import cv2
import numpy as np
from numpy.random import Generator

from fedtwin_twins.hardness.vickers.synthetic_micrographs import Image, Points

STYLES: Final = ("pearlite", "dendrites", "needles", "turned", "dark field", "porous")
_FINE: Final = 3


def surface(style: str, shape: tuple[int, int], rng: Generator) -> Image:
    y, x = np.indices(shape, dtype=np.float32)
    grey = np.full(shape, 0.7, np.float32)

    def clouds(size_px: float) -> Image:
        cells = rng.standard_normal((int(shape[0] / size_px) + 2, int(shape[1] / size_px) + 2), np.float32)
        return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)

    def anywhere() -> Points:
        return rng.random(2) * shape[::-1]

    if style == "pearlite":  # colonies of lamellae
        angle = np.floor(1.5 * clouds(90)) * 1.1
        grey += 0.15 * np.sin((x * np.cos(angle) + y * np.sin(angle)) * rng.uniform(0.6, 1.2))
    elif style == "dendrites":
        grey -= 0.3 * np.exp(-((clouds(rng.uniform(15, 35)) / 0.25) ** 2))
    elif style == "needles":
        for _ in range(grey.size // 250):
            box = (anywhere().tolist(), (rng.uniform(15, 70), 3), rng.choice([20, 80, 140]) + rng.normal(0, 6))
            cv2.ellipse(grey, box, rng.uniform(0.45, 0.9), -1)
    elif style == "turned":
        grey += 0.12 * np.sin(np.hypot(x + 300, y - anywhere()[1]) * rng.uniform(0.3, 0.9) + clouds(40))
    elif style == "dark field":
        grey = 0.08 + 0.4 * np.clip(clouds(3) - 2, 0, 1)
    else:
        for _ in range(grey.size // 9000):
            cv2.circle(grey, anywhere().astype(int).tolist(), int(rng.integers(2, 16)), rng.uniform(0.1, 0.3), -1)
    return grey


def indent(grey: Image, centre: Points, diagonal_px: float, angle: float, rng: Generator, ratio: float = 1.0) -> Points:
    """Draw an indentation, bright if the surface is dark, and return its corners."""
    tips = diagonal_px / 2 * np.exp(1j * (angle + np.arange(4) * np.pi / 2)) * np.array([ratio, 1, ratio, 1])
    half_arc = rng.uniform(-0.2, 0.2)  # radians; it bows a side by up to 5 % of its length
    arc = 0.5 + (np.exp(1j * half_arc * np.linspace(-1, 1, 41)) - np.cos(half_arc)) / (2j * np.sin(half_arc))
    half = int(0.55 * diagonal_px * max(ratio, 1)) + 2
    origin = np.floor(centre).astype(int) - half
    x, y = ((np.arange(2 * half * _FINE) + 0.5) / _FINE - 0.5 + start for start in origin - centre)
    points = x + 1j * y[:, None]
    facet = np.floor((np.angle(points) - angle) / (np.pi / 2)).astype(int) % 4
    on_side = (points - tips[facet]) / (np.roll(tips, -1) - tips)[facet]
    cover = (on_side.imag > np.interp(on_side.real, arc.real, arc.imag)).astype(np.float32)
    level = rng.uniform(0.6, 0.8) if grey.mean() < 0.3 else rng.uniform(0.12, 0.3)
    shade = cover * (level + 0.07 * np.cos(rng.uniform(0, 7) + np.arange(4) * np.pi / 2))[facet]
    place = np.array([[1, 0, origin[0]], [0, 1, origin[1]]], float)
    shade, cover = (
        cv2.warpAffine(cv2.resize(layer, (2 * half,) * 2, interpolation=cv2.INTER_AREA), place, grey.shape[::-1])
        for layer in (shade, cover)
    )
    grey += shade - cover * grey
    return np.asarray(centre + np.column_stack([tips.real, tips.imag]))


def photograph(grey: Image, rng: Generator) -> Image:
    """Scratches across everything, a lamp off centre, blur and shot noise."""
    grey, extent = grey.copy(), np.array(grey.shape[::-1])
    for _ in range(4):
        start, end = (rng.random((2, 2)) * extent).astype(int).tolist()
        cv2.line(grey, start, end, rng.uniform(0.2, 0.9))
    y, x = np.indices(grey.shape, dtype=np.float32) / float(extent.max())
    lit = cv2.GaussianBlur(grey, (0, 0), rng.uniform(0.6, 1.8)) / (1 + (x - rng.random()) ** 2 + (y - 0.3) ** 2)
    lit += 0.025 * np.sqrt(lit) * rng.standard_normal(grey.shape, np.float32)
    return np.asarray(np.clip(lit, 0, 1), np.float32)


def example(style: str, seed: int, shape: tuple[int, int] = (480, 640)) -> tuple[Image, Points]:
    rng = np.random.default_rng([seed, STYLES.index(style)])
    grey, diagonal_px = surface(style, shape, rng), min(shape) * rng.uniform(0.12, 0.7)
    centre = rng.uniform(0.55 * diagonal_px, np.array(shape[::-1]) - 0.55 * diagonal_px)
    corners = indent(grey, centre, diagonal_px, rng.uniform(0, np.pi), rng, rng.uniform(0.97, 1.03))
    return photograph(grey, rng), corners
