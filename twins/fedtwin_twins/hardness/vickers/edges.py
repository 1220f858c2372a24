"""Corners to a fraction of a pixel, from the edges in the full-size image.

Each side is traced from a corner to its middle, and a parabola through the trace is continued to the corner. So a
bowed side moves no corner, and neither does the blur that blunts a tip.
"""

from typing import Final

import cv2
import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.hardness.vickers.rendering import Image, Points

_STATIONS: Final = 40  # along half a side
_SAMPLES: Final = 41  # across it


def sharpen(grey: Image, corners: Points, doubt_px: Floats, outline: Points) -> tuple[Points, Floats]:
    """The network's corners and the edges' crossings, each weighted by its certainty. A vague edge changes nothing."""
    placed, doubts = corners.copy(), doubt_px.copy()
    for index, corner in enumerate(corners):
        traces = [_trace(grey, corner, corners[(index + step) % 4], outline) for step in (-1, 1)]
        normals, offsets_px, errors_px = (np.array(each) for each in zip(*traces, strict=True))
        shift, error_px = np.linalg.lstsq(normals, offsets_px)[0], np.linalg.norm(errors_px) / 2**0.5
        if np.linalg.norm(shift) < 4 * np.hypot(doubt_px[index], error_px):
            share = doubt_px[index] ** 2 / (doubt_px[index] ** 2 + error_px**2)
            placed[index], doubts[index] = corner + share * shift, doubt_px[index] * (1 - share) ** 0.5
    return placed, doubts


def _trace(grey: Image, corner: Points, neighbour: Points, outline: Points) -> tuple[Points, float, float]:
    """The side's normal at the corner, how far along it the edge passes, and the uncertainty of that."""
    length_px = float(np.linalg.norm(neighbour - corner))
    along = (neighbour - corner) / length_px
    across = np.array([-along[1], along[0]])
    reach_px = max(3.5, 0.035 * length_px)
    stations = np.linspace(min(0.2, max(0.04, 3.5 / length_px)), 0.5, _STATIONS)
    powers = np.vander(stations, 3, increasing=True)

    place, height = ((outline - corner) @ np.column_stack([along, across])).T / length_px
    near = (place > 0.1) & (place < 0.55) & (np.abs(height) < 0.25)
    guide = np.linalg.lstsq(np.column_stack([place, place**2])[near], height[near] * length_px)[0]
    guide_px = powers[:, 1:] @ guide

    fine = max(1, round(length_px / 2 / _STATIONS))
    steps = np.linspace(-reach_px, reach_px, _SAMPLES)
    rows = np.interp((np.arange(_STATIONS * fine) + 0.5) / fine - 0.5, np.arange(_STATIONS), stations)
    heights = np.interp(rows, stations, guide_px)[:, None] + steps
    points = corner + rows[:, None, None] * length_px * along + heights[..., None] * across
    strip = cv2.remap(grey, points.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    strip = strip.reshape(_STATIONS, fine, _SAMPLES).mean(axis=1)
    step_px = steps[1] - steps[0]
    slopes = np.gradient(cv2.GaussianBlur(strip, (0, 0), sigmaX=max(1.2, 0.7 / step_px), sigmaY=0.7), axis=1)
    slopes *= np.sign(slopes[:, _SAMPLES // 4 : -_SAMPLES // 4].sum())

    # The centroid of the upper half of the steepest slope's peak.
    peaks = np.argmax(slopes * np.exp(-((steps / reach_px) ** 2)), axis=1)
    tops = slopes[np.arange(_STATIONS), peaks][:, None]
    runs = np.cumsum(slopes < tops / 2, axis=1)
    mass = np.maximum(slopes - tops / 2, 0) * (runs == runs[np.arange(_STATIONS), peaks][:, None]) + 1e-12
    edge_px = guide_px + mass @ steps / mass.sum(axis=1)
    seen = (tops[:, 0] > 0) & ((points >= 0) & (points <= np.array(grey.shape[::-1]) - 1)).all(axis=(1, 2))[::fine]
    if seen.mean() < 0.8:
        return across, 0.0, length_px

    residuals = edge_px - guide_px - np.median(edge_px - guide_px)
    for _ in range(6):
        scatter_px = 1.48 * np.median(np.abs(residuals[seen])) + 0.02
        weights = seen * np.maximum(1 - (residuals / (4 * scatter_px)) ** 2, 0)
        parabola = np.linalg.lstsq(powers * weights[:, None], edge_px * weights)[0]
        residuals = edge_px - powers @ parabola
    # Neighbouring stations share their noise, a wide edge has no one place, and a short one bends with any flaw.
    leverage = np.linalg.norm(np.linalg.pinv(powers * weights[:, None])[0])
    width_px = np.median((mass > 1e-9).sum(axis=1)) * step_px
    error_px = np.linalg.norm([3 * leverage * scatter_px, 0.04 * width_px, 22 / length_px])
    return across - along * parabola[1] / length_px, float(parabola[0]), float(error_px)
