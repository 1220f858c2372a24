"""Micrographs with known corners, for the tests."""

import cv2
import numpy as np

from tests.support import vickers_styles as styles


def micrograph(*indentations, style="turned", shape=(240, 320), seed=0):
    """Each indentation is x, y, diagonal and, if wanted, angle and ratio. Returns the image and all corners."""
    rng = np.random.default_rng(seed)
    grey, corners = styles.surface(style, shape, rng), []
    for x, y, diagonal_px, *more in indentations:
        angle, ratio = (*more, *(0.3, 1.0)[len(more) :])
        corners.append(styles.indent(grey, np.array([x, y], float), diagonal_px, angle, rng, ratio))
    return styles.photograph(grey, rng), corners


def save(path, *indentations, **more):
    path.parent.mkdir(exist_ok=True)
    assert cv2.imwrite(str(path), np.uint8(255 * micrograph(*indentations, **more)[0]))
    return path


def miss_px(found, true):
    """How far the worst of the true corners is from a found one."""
    return np.linalg.norm(np.array(found)[:, None] - true, axis=-1).min(axis=0).max()
