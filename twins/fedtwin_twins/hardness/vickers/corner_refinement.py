"""Refine an indentation's corners to a fraction of a pixel, from its edges in the full-size image.

Each side is traced from a corner to its middle, and a parabola through the trace is continued to the corner. So a
bowed side moves no corner, and neither does the blur that blunts a tip.
"""

from typing import Final

import cv2
import numpy as np

from fedtwin_twins.contract import Floats
from fedtwin_twins.hardness.vickers.synthetic_micrographs import Image, Points

_STATIONS: Final = 40  # the number of places along half a side at which the edge is looked for
_SAMPLES: Final = 41  # the number of brightness samples across the side at each station
_MAD_TO_SD: Final = 1.48  # turns a median absolute deviation into a standard deviation


def refine_corners(grey: Image, corners: Points, uncertainty_px: Floats, outline: Points) -> tuple[Points, Floats]:
    """Return the refined corners and their standard uncertainties.

    Each is a mean of the network's corner and the crossing of the two traced sides, weighted by their inverse
    variances. So a vague edge changes almost nothing.
    """
    refined, refined_uncertainty_px = corners.copy(), uncertainty_px.copy()
    for index, corner in enumerate(corners):
        traces = [_trace_side(grey, corner, corners[(index + step) % 4], outline) for step in (-1, 1)]
        normals, offsets_px, errors_px = (np.array(each) for each in zip(*traces, strict=True))
        shift, error_px = np.linalg.lstsq(normals, offsets_px)[0], np.linalg.norm(errors_px) / 2**0.5
        if np.linalg.norm(shift) < 4 * np.hypot(uncertainty_px[index], error_px):  # Else it traced another edge.
            edge_weight = uncertainty_px[index] ** 2 / (uncertainty_px[index] ** 2 + error_px**2)
            refined[index], refined_uncertainty_px[index] = (
                corner + edge_weight * shift,
                uncertainty_px[index] * (1 - edge_weight) ** 0.5,
            )
    return refined, refined_uncertainty_px


def _trace_side(grey: Image, corner: Points, neighbour: Points, outline: Points) -> tuple[Points, float, float]:
    """Trace the side from `corner` halfway to `neighbour`, and continue it back to the corner.

    Return the side's normal there, how many pixels along that normal the edge passes the corner, and the uncertainty
    of that distance. If too little of the edge can be seen, the uncertainty is the side's whole length.
    """
    length_px = float(np.linalg.norm(neighbour - corner))
    along = (neighbour - corner) / length_px
    across = np.array([-along[1], along[0]])
    reach_px = max(3.5, 0.035 * length_px)
    stations = np.linspace(min(0.2, max(0.04, 3.5 / length_px)), 0.5, _STATIONS)
    powers = np.vander(stations, 3, increasing=True)

    # A parabola through the network's outline is the guide: it tells where to look for the edge.
    outline_along, outline_across = ((outline - corner) @ np.column_stack([along, across])).T / length_px
    near = (outline_along > 0.1) & (outline_along < 0.55) & (np.abs(outline_across) < 0.25)
    guide = np.linalg.lstsq(np.column_stack([outline_along, outline_along**2])[near], outline_across[near] * length_px)[
        0
    ]
    guide_px = powers[:, 1:] @ guide

    # Sample a strip of the image along the guide, and take the slope of its brightness across the side.
    oversampling = max(1, round(length_px / 2 / _STATIONS))
    offsets_px = np.linspace(-reach_px, reach_px, _SAMPLES)
    rows = np.interp((np.arange(_STATIONS * oversampling) + 0.5) / oversampling - 0.5, np.arange(_STATIONS), stations)
    heights = np.interp(rows, stations, guide_px)[:, None] + offsets_px
    points = corner + rows[:, None, None] * length_px * along + heights[..., None] * across
    strip = cv2.remap(grey, points.astype(np.float32), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    strip = strip.reshape(_STATIONS, oversampling, _SAMPLES).mean(axis=1)
    step_px = offsets_px[1] - offsets_px[0]
    slopes = np.gradient(cv2.GaussianBlur(strip, (0, 0), sigmaX=max(1.2, 0.7 / step_px), sigmaY=0.7), axis=1)
    slopes *= np.sign(slopes[:, _SAMPLES // 4 : -_SAMPLES // 4].sum())

    # At each station, the edge is the centroid of the upper half of the highest peak in the slope.
    peaks = np.argmax(slopes * np.exp(-((offsets_px / reach_px) ** 2)), axis=1)
    peak_slopes = slopes[np.arange(_STATIONS), peaks][:, None]
    runs = np.cumsum(slopes < peak_slopes / 2, axis=1)
    peak_weights = (
        np.maximum(slopes - peak_slopes / 2, 0) * (runs == runs[np.arange(_STATIONS), peaks][:, None]) + 1e-12
    )
    edge_px = guide_px + peak_weights @ offsets_px / peak_weights.sum(axis=1)
    in_image = ((points >= 0) & (points <= np.array(grey.shape[::-1]) - 1)).all(axis=(1, 2))[::oversampling]
    usable = (peak_slopes[:, 0] > 0) & in_image
    if usable.mean() < 0.8:
        return across, 0.0, length_px

    # Fit a parabola to the edge. It is fitted several times, each time with less weight on the outliers.
    residuals = edge_px - guide_px - np.median(edge_px - guide_px)
    for _ in range(6):
        scatter_px = _MAD_TO_SD * np.median(np.abs(residuals[usable])) + 0.02
        weights = usable * np.maximum(1 - (residuals / (4 * scatter_px)) ** 2, 0)
        parabola = np.linalg.lstsq(powers * weights[:, None], edge_px * weights)[0]
        residuals = edge_px - powers @ parabola
    # The uncertainty has three parts: the fit's own, tripled since neighbouring stations share their noise;
    # the width of a blurred edge; and a term for short sides, which any flaw bends.
    leverage = np.linalg.norm(np.linalg.pinv(powers * weights[:, None])[0])
    width_px = np.median((peak_weights > 1e-9).sum(axis=1)) * step_px
    error_px = np.linalg.norm([3 * leverage * scatter_px, 0.04 * width_px, 22 / length_px])
    return across - along * parabola[1] / length_px, float(parabola[0]), float(error_px)
