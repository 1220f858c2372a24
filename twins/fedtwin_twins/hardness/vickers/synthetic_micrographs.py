"""Draw random micrographs of Vickers indentations, whose outlines are known exactly, to train the networks on.

The shipped networks have seen no other images. A decoy is a pore, stain or other shape that must not be taken for an
indentation. Brightness is relative to the polished surface. The many numbers here are the ranges of random choices.
They are not measured, and are meant to be wider than any microscope is likely to give.
"""

from dataclasses import dataclass
from typing import Any, Final

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Image = NDArray[Any]  # rows by columns; pixel centres lie on whole numbers
Points = NDArray[Any]  # x and y on the last axis

# The directions from a centre to the four corners: right, down, left and up.
AXES: Final = np.array([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]])


@dataclass(frozen=True)
class TrainingScene:
    """A micrograph with the true places of its indentations, as the networks are trained on."""

    grey: Image  # float32, from 0 to 1
    mask: Image  # uint8: 255 inside an indentation
    corners: Points  # indentations by 4 by 2, each clockwise on the screen
    decoys: Points  # in the same form, the corners of squares that hold no indentation


def rotation_matrix(angle: float) -> Points:
    """Return the matrix that rotates a point by this angle in radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def render(
    rng: Generator, size: int, diagonal_px: float, places: Points, empty_chance: float, fading: bool = True
) -> TrainingScene:
    """Draw a square micrograph with an indentation at each place or, with `empty_chance`, a decoy or nothing.

    With `fading`, the tips of faint indentations fade out, as on a hard metal that springs back.
    """
    texture = _surface_texture(rng, size, diagonal_px)
    grey, mask = texture.copy(), np.zeros((size, size), np.float32)
    if rng.random() < 0.2:
        _draw_specimen_edge(rng, grey, places, diagonal_px)
    for _ in range(rng.choice([0, 0, 1, 3, 8])):
        _draw_decoy(rng, grey, rng.uniform(0, size, 2), diagonal_px * _log_uniform(rng, 0.04, 0.5))
    corners, decoys = [], []
    for place in places:
        if rng.random() >= empty_chance:
            corners.append(
                _draw_indentation(rng, grey, mask, texture, place, diagonal_px * rng.uniform(0.9, 1.1), fading)
            )
        else:
            decoys.append(place + AXES * diagonal_px / 2)
            if rng.random() < 0.7:
                _draw_decoy(rng, grey, place, diagonal_px * rng.uniform(0.6, 1.1))
    if rng.random() < 0.3:
        grey *= 1 + _scratches(rng, size, rng.integers(1, 5))
    grey = _photograph(rng, grey, diagonal_px)
    if corners and np.mean(grey == 1) > 0.5 and np.mean(grey[mask > 0] == 1) > 0.6:  # White on white: draw another.
        return render(rng, size, diagonal_px, places, empty_chance, fading)
    if rng.random() < 0.4:
        grey = np.where(mask > 0, *_annotated(rng, grey, diagonal_px))
    squares = (np.reshape(each, (-1, 4, 2)) for each in (corners, decoys))
    return TrainingScene(grey, (255 * mask).astype(np.uint8), *squares)


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _smooth_noise(rng: Generator, shape: tuple[int, ...], grain_px: float) -> Image:
    """Return a random field around 0 whose features are about `grain_px` wide."""
    cells = rng.standard_normal([int(side / grain_px) + 2 for side in shape], np.float32)
    return cv2.resize(cells, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _surface_texture(rng: Generator, size: int, diagonal_px: float) -> Image:
    """Return the brightness of a bare specimen, which may have grinding marks, grains, particles and scratches."""
    shape = (size, size)
    log_brightness = _log_uniform(rng, 0.003, 0.1) * _smooth_noise(rng, shape, _log_uniform(rng, 1.5, 8))
    log_brightness += _log_uniform(rng, 0.003, 0.12) * _smooth_noise(rng, shape, _log_uniform(rng, 8, 50))
    if rng.random() < 0.35:  # grinding marks
        lines = rng.standard_normal((size * 2, rng.integers(2, 16)), np.float32)
        across = rotation_matrix(rng.uniform(0, np.pi)) * [[lines.shape[1] / size], [_log_uniform(rng, 0.3, 1)]]
        warp = np.column_stack([across, [0, size]])
        marks = cv2.warpAffine(lines, warp, shape, flags=cv2.WARP_INVERSE_MAP | 1, borderMode=cv2.BORDER_REFLECT)
        log_brightness += _log_uniform(rng, 0.02, 0.55) * marks
    if rng.random() < 0.25:  # etched grains
        seeds = (rng.random(shape) > (diagonal_px * _log_uniform(rng, 0.1, 0.9)) ** -2).astype(np.uint8)
        grains = cv2.distanceTransformWithLabels(seeds, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
        shades = rng.standard_normal(grains.max() + 1, np.float32)
        shades -= 4 * (rng.random(len(shades)) < rng.choice([0, 0.25]))
        borders = cv2.morphologyEx(grains.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        log_brightness += _log_uniform(rng, 0.03, 0.25) * shades[grains] - np.float32(rng.uniform(0, 0.9)) * borders
    if rng.random() < 0.4:  # carbides, pits, a second phase
        grain_px = _log_uniform(rng, 1.5, 9)
        field = (
            _smooth_noise(rng, shape, grain_px) + 0.6 * _smooth_noise(rng, shape, 3 * grain_px) - rng.uniform(0.4, 2.8)
        )
        log_brightness += rng.uniform(-1.5, 0.4) * np.clip(2 * field, 0, 1)
    return np.asarray(np.exp(log_brightness) * (1 + _scratches(rng, size, rng.choice([0, 0, 2, 6, 20]))), np.float32)


def _scratches(rng: Generator, size: int, count: Any) -> Image:
    """Return the relative change in brightness from this many random straight scratches."""
    layer = np.full((size, size), 128, np.uint8)
    for _ in range(count):
        start, end = rng.integers(-size // 2, size * 3 // 2, (2, 2)).tolist()
        shade = 128 + _log_uniform(rng, 8, 100) * rng.choice([-1, -1, 1])
        cv2.line(layer, start, end, shade, int(rng.choice([1, 1, 1, 2])), cv2.LINE_AA)
    return layer.astype(np.float32) / 128 - 1


def _draw_specimen_edge(rng: Generator, grey: Image, places: Points, diagonal_px: float) -> None:
    """Darken the image beyond a rough line that passes by all the places, as at the edge of a specimen."""
    normal, steps = rotation_matrix(rng.uniform(0, 2 * np.pi))[0], np.arange(len(grey), dtype=np.float32)
    beyond = steps * normal[0] + steps[:, None] * normal[1] - (places @ normal).max()
    beyond += rng.uniform(0, 3) * _smooth_noise(rng, grey.shape, 12) - diagonal_px * rng.uniform(0.6, 1)
    grey *= 1 - rng.uniform(0.5, 0.95) * np.clip(beyond / _log_uniform(rng, 1, 12), 0, 1)


def _draw_decoy(rng: Generator, grey: Image, centre: Points, width_px: float) -> None:
    """Draw a shape that is not a square, like a pore, a ball's impression, an inclusion, a stain or a label."""
    kind, layer = rng.integers(6), np.zeros(grey.shape, np.uint8)
    # The kinds are: 0 round, 1 wavy, 2 a triangle, 3 a polygon, 4 a long rectangle or rhombus, and 5 jagged.
    count = (32, 32, 3, rng.integers(6, 9), 4, rng.integers(7, 16))[kind]
    angles = (np.arange(count) + 0.5) * 2 * np.pi / count
    outline = np.column_stack([np.cos(angles), np.sin(angles)])
    if kind == 1:
        outline *= 1 + np.sin(np.outer(angles, [2, 3, 5, 7]) + rng.uniform(0, 7, 4)) @ rng.normal(0, 0.14, (4, 1))
    if kind == 5:
        outline *= rng.uniform(0.35, 1.2, (count, 1))
    if kind == 4:
        outline = (AXES if rng.random() < 0.3 else outline) * [1.2, rng.uniform(0.2, 0.75)]
    elif rng.random() < 0.6:
        outline[:, 1] *= rng.uniform(0.4, 1)
    points = centre + width_px / 2 * outline @ rotation_matrix(rng.uniform(0, 7))
    cv2.fillPoly(layer, [np.round(16 * points).astype(np.int32)], 255, cv2.LINE_AA, 4)
    if rng.random() < 0.3:
        cv2.circle(layer, centre.astype(int).tolist(), int(width_px * rng.uniform(0.03, 0.3)), 0, -1, cv2.LINE_AA)
    cover = cv2.GaussianBlur(layer.astype(np.float32) / 255, (0, 0), _log_uniform(rng, 0.3, 0.4 + width_px / 20))
    shade = rng.uniform(0.05, 0.9) if rng.random() < 0.8 else rng.uniform(1.2, 2.5)
    grey += cover * (shade * (grey if rng.random() < 0.5 else 1) - grey)


def _draw_indentation(
    rng: Generator, grey: Image, mask: Image, texture: Image, centre: Points, diagonal_px: float, fading: bool
) -> Points:
    """Draw one indentation into `grey` and `mask`, and return its corners."""
    # The geometry: u and v are each pixel's coordinates along the two diagonals, from the indentation's centre.
    asymmetry = rng.choice([0.012, 0.03, 0.06], p=[0.55, 0.3, 0.15])
    arms_px = (diagonal_px / 2 * (1 + rng.normal(0, asymmetry, 4))).astype(np.float32)
    axes = rotation_matrix(rng.uniform(0, 2 * np.pi)) @ np.array([[1, rng.normal(0, asymmetry)], [0, 1]])
    low = np.clip(centre - 0.9 * diagonal_px, 0, len(grey) - 2).astype(int)
    high = np.clip(centre + 0.9 * diagonal_px, low + 2, len(grey)).astype(int)
    window = np.s_[low[1] : high[1], low[0] : high[0]]
    x, y = (np.arange(low[i], high[i], dtype=np.float32) - float(centre[i]) for i in (0, 1))
    u, v = (row[0] * x + row[1] * y[:, None] for row in np.linalg.inv(axes).tolist())
    right, down = np.clip(u + 0.5, 0, 1), np.clip(v + 0.5, 0, 1)
    shares = np.stack([right * down, (1 - right) * down, (1 - right) * (1 - down), right * (1 - down)], axis=-1)

    def by_facet(values: Any) -> Image:
        """Return an image in which each of the four facets has its own one of these values."""
        return np.asarray(shares @ np.asarray(values, np.float32))

    # The outline: each reach is 1 at a corner, so their sum is 1 on straight sides. The sides then bow and wobble.
    reach_u, reach_v = np.abs(u) / np.where(u > 0, *arms_px[::2]), np.abs(v) / np.where(v > 0, *arms_px[1::2])
    along = reach_v / (reach_u + reach_v + 1e-6)
    midside = 4 * along * (1 - along)  # 0 on a diagonal, 1 halfway between two
    bows = rng.normal(-0.01, rng.choice([0.02, 0.07])) + rng.normal(0, rng.choice([0.005, 0.02, 0.05]), 4)
    wobble = _log_uniform(rng, 0.002, 0.03) * _smooth_noise(rng, u.shape, diagonal_px * rng.uniform(0.06, 0.3))
    bulge = midside ** rng.choice([1, 1, 2]).item() * by_facet(np.clip(bows, -0.18, 0.2)) + np.sqrt(midside) * wobble
    light = rng.choice(["dark", "oblique", "faint", "bright"], p=[0.35, 0.25, 0.3, 0.1])
    if light == "faint" and texture.std() > 0.15:  # Nobody could see it.
        light = "dark"
    if light == "faint":  # The rim of a hard metal springs back and looks flat: only the ridges reach the corners.
        bulge -= rng.uniform(0.02, 0.15) * (1 - np.exp(-midside / 0.15)) * (1 - rng.uniform(0.3, 1) * midside)
    radius = (reach_u + reach_v) / (1 + bulge)  # 1 on the outline
    cover = np.clip(0.5 + (1 - radius) * diagonal_px / 8**0.5, 0, 1)

    # The inside: the brightness of the four facets, the ridges between them, and a bright spot at the apex.
    inside = 1 + (texture[window] - 1) * rng.uniform(0, 1)
    inside *= 1 + _log_uniform(rng, 0.003, 0.12) * _smooth_noise(rng, u.shape, _log_uniform(rng, 2, 20))
    level = {"faint": rng.uniform(0.55, 0.88), "bright": rng.uniform(1.05, 2.5)}.get(light, rng.uniform(0.06, 0.65))
    depth = abs(1 - level)
    levels = level * np.exp(rng.normal(0, rng.uniform(0, 0.25 * depth if light == "faint" else 0.3), 4))
    if light == "oblique":
        levels *= np.exp(rng.normal(0, 0.4, 4))
        levels[: rng.choice([1, 1, 2])] = _log_uniform(rng, 0.7, 5)
    shade = by_facet(levels)
    if light == "faint":  # A wide aperture catches the light from the facets, most of it near the middle of a side.
        fade = rng.uniform(0.5, 1.1) * np.minimum(radius, 1) ** rng.uniform(1, 3)
        shade += (1 - shade) * fade * (1 - rng.uniform(0, 0.6) * (1 - midside) ** 2)
    else:
        shade *= np.exp(rng.normal(0, 0.3) * (radius - 0.7))
    ridges = np.zeros_like(shade)
    for offset, reach in ((v, reach_u), (u, reach_v)) if light == "faint" or rng.random() < 0.8 else ():
        ridges += _ridge(rng, offset / diagonal_px, reach, level, light == "faint")
    if rng.random() < 0.6:
        spot = np.exp(-(u * u + v * v) / (diagonal_px * _log_uniform(rng, 0.015, 0.1)) ** 2)
        shade += rng.uniform(0, 1.5) * depth * spot

    # The surroundings, and the rim.
    outside = grey[window]
    if rng.random() < 0.55:  # The metal piles up or sinks in along the sides, and wrinkles.
        halo = np.exp(-((np.maximum(radius - 1, 0) / rng.uniform(0.08, 0.5)) ** 2)) * midside ** rng.uniform(0.5, 2)
        wrinkles = _log_uniform(rng, 0.03, 0.5) * _smooth_noise(rng, u.shape, rng.uniform(1.5, 5))
        tilt = by_facet(rng.normal(-0.3, 0.35) + rng.normal(0, 0.35, 4))
        outside = outside * np.exp(min(depth, 1) * rng.uniform(0.3, 1.5) * halo * (tilt + wrinkles))
    drawn = outside + cover * (inside * shade - outside)
    drawn = np.maximum(drawn + ridges * (1 if light == "faint" else cover), 0.01)
    if fading and light == "faint":  # A ridge that has sprung back grows shallow, and its contrast ends at nothing.
        drawn = outside + (drawn - outside) * np.clip((1 - np.maximum(reach_u, reach_v)) / rng.uniform(0.01, 0.3), 0, 1)
    if light == "bright" or rng.random() < (0.7 if light == "faint" else 0.3):  # lines of light and shadow on the rim
        width, taper = rng.uniform(0.02, 0.07), rng.uniform(1, 4) if light == "faint" else rng.uniform(0, 1.5)
        strength = rng.uniform(-0.2, 1, 4) * min(depth, 0.7) + (light == "bright") * rng.uniform(0.3, 1.8)
        strength = by_facet(strength) * midside**taper
        strength *= 1 + 0.4 * _smooth_noise(rng, u.shape, diagonal_px / 8)
        across = (radius - 1 - (rng.uniform(0, 0.08) * midside if light == "faint" else 0)) / width
        sign = 1 if light == "oblique" else -1
        inner_strength = rng.uniform(0, 1.2 if level < 1 else 0.3)
        rim = sign * np.exp(-(across**2)) - sign * inner_strength * np.exp(-((across + 1.8) ** 2))
        drawn *= np.exp(strength * rim)
    grey[window], mask[window] = drawn, np.maximum(mask[window], cover)
    return np.asarray(centre + (AXES * arms_px[:, None]) @ axes.T)


def _ridge(rng: Generator, offset: Image, reach: Image, level: float, faint: bool) -> Image:
    """Return the brightness that the line between two facets adds. It is bright, dark, or bright between dark."""
    depth, rest = abs(1 - level), np.clip(1 - reach, 0, 1)
    width = _log_uniform(rng, 0.007, 0.025) * (1 + rng.uniform(0, 1.5) * rest)
    across = (offset / width) ** 2
    glint = rng.uniform(-0.3, 1) * rng.choice([0.4, 1.1]).item() * rest ** rng.uniform(0.05, 1.5) * np.exp(-across)
    shadow = rng.uniform(0.2, 0.7) * min(level, 1) * rest ** rng.uniform(0.1, 0.5) * np.exp(-across / rng.uniform(1, 6))
    return np.asarray(depth * (glint - shadow * (faint or rng.random() < 0.3)))


def _photograph(rng: Generator, grey: Image, diagonal_px: float) -> Image:
    """Return the image as a camera would give it: with uneven light, blur, sharpening, exposure, noise and 8 bits."""
    grey = grey * np.exp(_log_uniform(rng, 0.01, 0.35) * _smooth_noise(rng, grey.shape, 1000))
    grey = cv2.GaussianBlur(grey, (0, 0), _log_uniform(rng, 0.3, 0.4 + diagonal_px / 35))
    if rng.random() < 0.2:
        grey += rng.uniform(0.3, 1.2) * (grey - cv2.GaussianBlur(grey, (0, 0), 2))
    exposure = rng.uniform(0.15, 0.9) if rng.random() < 0.8 else rng.uniform(0.9, 1.4)
    grey = np.maximum(grey * exposure, 1e-4) ** rng.uniform(0.6, 1.2)
    grey += _log_uniform(rng, 0.002, 0.04) * exposure * rng.standard_normal(grey.shape, np.float32)
    return np.asarray(np.round(255 * np.clip(grey, 0, 1)) / 255, np.float32)


def _annotated(rng: Generator, grey: Image, diagonal_px: float) -> tuple[Image, Image]:
    """Return two copies of the image with a tester's frames and text. The second may also have a scale bar's label.

    They fall anywhere, so that the networks learn to ignore them.
    """
    size, layer, labelled = len(grey), np.zeros(grey.shape, np.uint8), grey.copy()
    for _ in range(rng.integers(1, 4)):
        corner = rng.uniform(-0.2, 0.8, 2) * size
        opposite = corner + diagonal_px * rng.uniform(0.5, 2.5) * rng.uniform(0.85, 1.15, 2)
        cv2.rectangle(layer, corner.astype(int).tolist(), opposite.astype(int).tolist(), 255)
    if rng.random() < 0.3:  # a label with a scale bar
        corner, extent = rng.uniform(0, 0.8, 2) * size, diagonal_px * rng.uniform(0.3, 0.8) * np.array([1.6, 1])
        extent[0] *= rng.uniform(1, 2)
        for start, end, shade in (
            ((0, 0), (1, 1), 1),
            ((0.1, 0.2), (0.9, rng.uniform(0.22, 0.4)), rng.uniform(0, 0.8)),
        ):
            ends = (corner + extent * [start, end]).astype(int).tolist()
            cv2.rectangle(labelled, ends[0], ends[1], shade, -1)
        origin = (corner + extent * [0.2, 0.85]).astype(int).tolist()
        cv2.putText(layer, f"{rng.integers(500)}um", origin, cv2.FONT_HERSHEY_SIMPLEX, extent[1] / 70, 255)
    if rng.random() < 0.35:
        text = "".join(rng.choice(list("0123456789 .HVum"), 9))
        origin = rng.integers(0, size, 2).tolist()
        cv2.putText(layer, text, origin, cv2.FONT_HERSHEY_SIMPLEX, diagonal_px * rng.uniform(0.003, 0.007), 255)
    cover = cv2.GaussianBlur(layer.astype(np.float32) / 255, (0, 0), 0.5) * rng.uniform(0.3, 1)
    ink = rng.choice([0, 0.3, 0.3, 1]).item()
    return grey + cover * (ink - grey), labelled + cover * (ink - labelled)
