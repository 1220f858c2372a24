"""Vickers readings against masks, a tester's printed hardness, and rendered corners.

python -m benchmarks.vickers_accuracy DATA [--only real rendered frames adapted]
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import cv2
import numpy as np

from fedtwin.lab.adapt_vickers_weights import DEFAULT_TRAINING_STEPS
from fedtwin.lab.vickers_weights import load_weights
from fedtwin_connectors.micrograph_files import decode_grey_image
from fedtwin_twins.contract import Arrays, Floats
from fedtwin_twins.hardness.vickers.detection import Indentation, find_indentations
from fedtwin_twins.hardness.vickers.fine_tuning import adapt, dice, dice_scores, mask_from_outlines, scene_from_mask
from fedtwin_twins.hardness.vickers.iso_6507 import VickersConditions, diagonals, hardness_hv, readings
from fedtwin_twins.hardness.vickers.synthetic_micrographs import Image, Points
from tests.support import vickers_styles as styles
from tests.support.vickers_images import DEVELOPMENT, Labelled, read_labelled

_FOUND: Final = 0.5  # the Dice score from which an indentation counts as found
_MISREAD: Final = "v001"  # its tester measured beside the indentation
_IMAGES_PER_STYLE: Final = 10


@dataclass(frozen=True)
class Scored:
    labelled: Labelled
    found: list[Indentation]
    scores: list[float]
    unlabelled: int
    threshold_scores: list[float]


def main() -> None:
    parts = ["real", "rendered", "frames", "adapted"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with index.csv, images and masks")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    weights, images = load_weights(), read_labelled(arguments.data)
    if "real" in arguments.only:
        scored = [_score(weights, each) for each in images]
        _print_masks("shipped", scored)
        _print_hardness(scored)
    if "rendered" in arguments.only:
        _print_rendered(weights)
    if "frames" in arguments.only:
        _print_frames(weights, [each for each in images if not each.red_box][::6])
    if "adapted" in arguments.only:
        scenes = [scene_from_mask(*_read(each)) for each in images if each.series in DEVELOPMENT]
        adapted = adapt(weights, scenes, DEFAULT_TRAINING_STEPS, 0, lambda _: None)
        scored = [_score(adapted, each) for each in images if each.series not in DEVELOPMENT]
        _print_masks("adapted", scored)
        _print_hardness(scored)


def _read(labelled: Labelled) -> tuple[Image, Image]:
    return decode_grey_image(labelled.image.read_bytes()), decode_grey_image(labelled.mask.read_bytes()) > 0.5


def _threshold(grey: Image) -> Points:
    """The trivial way: the outline of the largest region that is darker than Otsu's threshold."""
    smooth = cv2.convertScaleAbs(cv2.GaussianBlur(grey, (0, 0), 2), alpha=255)
    dark = cv2.threshold(smooth, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]
    return np.asarray(
        max(cv2.findContours(dark, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=cv2.contourArea)[:, 0]
    )


def _score(weights: Arrays, labelled: Labelled) -> Scored:
    grey, mask = _read(labelled)
    found = find_indentations(weights, grey)
    outlines = [each.outline for each in found]
    unlabelled = sum(dice(mask_from_outlines([outline], mask.shape), mask) < 0.1 for outline in outlines)
    return Scored(labelled, found, dice_scores(mask, outlines), unlabelled, dice_scores(mask, [_threshold(grey)]))


def _print_masks(title: str, scored: Sequence[Scored]) -> None:
    parts: dict[str, Callable[[Labelled], bool]] = {
        "all": lambda _: True,
        "all, red box": lambda it: it.red_box,
        "all, no box": lambda it: not it.red_box,
        "development": lambda it: it.series in DEVELOPMENT,
        "unseen": lambda it: it.series not in DEVELOPMENT,
        "unseen, red box": lambda it: it.series not in DEVELOPMENT and it.red_box,
        "unseen, no box": lambda it: it.series not in DEVELOPMENT and not it.red_box,
    }
    print(f"{title:16} images  found  median Dice  mean Dice  unlabelled  threshold's median Dice")
    for name, belongs in parts.items():
        if not (among := [each for each in scored if belongs(each.labelled)]):
            continue
        scores, plain = (np.concatenate([getattr(it, kind) for it in among]) for kind in ("scores", "threshold_scores"))
        print(
            f"{name:16} {len(among):5} {(scores > _FOUND).sum():4}/{len(scores):<4} {np.median(scores):9.3f}"
            f" {scores.mean():10.3f} {sum(each.unlabelled for each in among):10} {np.median(plain):12.3f}"
        )


def _print_hardness(scored: Sequence[Scored]) -> None:
    """Of the indentation nearest to the centre, which is the one that the tester measured."""
    errors: dict[str, list[tuple[float, float]]] = {}
    for each in scored:
        it = each.labelled
        if it.tester_hv and not it.repeated and it.image.stem != _MISREAD:
            size_px, pair = _read(it)[0].shape[::-1], (np.inf, 0.0)
            if main := _nearest(each.found, np.divide(size_px, 2)):
                test = VickersConditions(it.load_kgf, it.um_per_px)
                read = readings("", size_px, main.corners[None], main.uncertainty_px[None], test)[0]
                pair = (read.hardness_hv or np.inf) / it.tester_hv - 1, (read.uncertainty_hv or 0) / it.tester_hv
            for name in ("all", "development" if it.series in DEVELOPMENT else "unseen", it.series):
                errors.setdefault(name, []).append(pair)
    print("against the tester  images  median error  median bias  median uncertainty  within it")
    for name, pairs in errors.items():
        error, stated = np.transpose(pairs)
        print(
            f"{name:19} {len(error):6} {np.median(np.abs(error)):13.1%} {np.median(error):+12.1%}"
            f" {np.median(stated):19.1%} {(np.abs(error) <= stated).sum():10}"
        )


def _nearest(found: Sequence[Indentation], point: Floats) -> Indentation | None:
    return min(found, key=lambda it: float(np.hypot(*(it.corners.mean(axis=0) - point))), default=None)


def _print_rendered(weights: Arrays) -> None:
    print("rendered     found  diagonal error  corner error, px  within uncertainty  false finds  threshold's error")
    rows: list[tuple[str, list[float]]] = []
    false_finds = dict.fromkeys(styles.STYLES, 0)
    for style in styles.STYLES:
        for seed in range(_IMAGES_PER_STYLE):
            grey, corners = styles.example(style, seed)
            found, true_px = find_indentations(weights, grey), diagonals(corners).mean()
            main = _nearest(found, corners.mean(axis=0))
            apart_px = np.linalg.norm(main.corners[:, None] - corners, axis=-1) if main else np.full((4, 4), np.inf)
            hit = bool(apart_px.min(axis=0).max() < 0.2 * true_px)
            rng = np.random.default_rng(seed)
            blank = styles.photograph(styles.surface(style, (480, 640), rng), rng)
            false_finds[style] += len(found) - hit + len(find_indentations(weights, blank))
            if main and hit:
                error = np.abs(diagonals(main.corners[apart_px.argmin(axis=0)]) / diagonals(corners) - 1).mean()
                read = readings(
                    "", (10**4, 10**4), main.corners[None] + 999, main.uncertainty_px[None], VickersConditions(1, 1)
                )[0]
                within = abs((read.hardness_hv or 0) - hardness_hv(1, true_px)) <= (read.uncertainty_hv or 0)
                plain = abs(np.sqrt(2 * cv2.contourArea(_threshold(grey))) / true_px - 1)
                rows.append((style, [error, apart_px.min(axis=0).mean(), within, plain]))
    for name, among in {**{style: (style,) for style in styles.STYLES}, "all": styles.STYLES}.items():
        error, corner_px, within, plain = np.mean(table := [row for style, row in rows if style in among], axis=0)
        print(
            f"{name:11} {len(table):3}/{_IMAGES_PER_STYLE * len(among):<3} {error:14.2%} {corner_px:17.2f}"
            f" {within:19.0%} {sum(false_finds[style] for style in among):12} {plain:18.0%}"
        )


def _print_frames(weights: Arrays, images: Sequence[Labelled]) -> None:
    """If a measuring box drew the corners to itself, one of the wrong size would change the diagonals."""
    rng = np.random.default_rng(0)
    faint = []
    for _ in range(10):  # as faint as the faintest real ones, on which a line stands out most
        grey = np.full((300, 300), 0.7, np.float32)
        styles.indent(grey, np.full(2, 150.0), rng.uniform(45, 120), 0, rng)
        faint.append(styles.photograph(0.56 + 0.2 * grey, rng))
    for name, greys in (("real images without a box", (_read(each)[0] for each in images)), ("faint rendered", faint)):
        changes = []
        for grey in greys:
            if not (plain := _nearest(find_indentations(weights, grey), middle := np.divide(grey.shape[::-1], 2))):
                continue
            centre, lengths = plain.corners.mean(axis=0), []
            for size in (0.94, 1.06):
                ends = centre + size * (np.array([plain.corners.min(axis=0), plain.corners.max(axis=0)]) - centre)
                start, end = ends.round().astype(int).tolist()
                framed = cv2.rectangle(grey.copy(), start, end, 0.3)  # pure red, as grey
                again = _nearest(find_indentations(weights, framed), middle)
                lengths.append(diagonals(again.corners).mean() if again else np.nan)
            changes.append(lengths[1] / lengths[0] - 1)
        lost = f"{np.isnan(changes).sum()} of {len(changes)} are lost under a box"
        print(f"{name}: a box 12 % larger changes the diagonals by {np.nanmean(changes):+.2%}; {lost}.")


if __name__ == "__main__":
    main()
