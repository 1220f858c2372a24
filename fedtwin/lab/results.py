"""The files that the laboratory's commands write."""

import base64
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final

import cv2
import numpy as np

from fedtwin_connectors.micrographs import OVERLAY
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.rendering import Image
from fedtwin_twins.hardness.vickers.standard import Reading

Progress = Callable[[str], None]

_COLUMNS: Final = (
    "image number hardness_hv uncertainty_hv load_kgf flags d1_um d2_um d1_px d2_px "
    "x1_px y1_px x2_px y2_px x3_px y3_px x4_px y4_px"
)
_BLUE, _AMBER = (255, 170, 60), (46, 191, 255)  # in OpenCV's order


def check_output(path: Path, suffix: str) -> None:
    """`-o *.png` must not cost an image."""
    if path.exists() and path.suffix.lower() != suffix:
        raise InputError(f"{path} exists, and is no {suffix} file: choose another name for the result")
    check_writable(path)


def check_writable(path: Path) -> None:
    """Before the work, and before anything is stored."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise InputError(f"{path} cannot be written: {nearest} is read-only or in the way")


def write(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def table(readings: Sequence[Reading]) -> bytes:
    import pandas as pd

    from fedtwin.spreadsheet import as_text

    rows = [
        [
            *(it.image, it.number, it.hardness_hv, it.uncertainty_hv, it.load_kgf, " ".join(it.flags)),
            *(*(it.diagonals_um or (None, None)), *it.diagonals_px, *np.ravel(it.corners_px)),
        ]
        for it in readings
    ]
    cells = pd.DataFrame(rows, columns=_COLUMNS.split())
    return cells.assign(image=as_text(cells["image"].astype("str"))).to_csv(index=False).encode()


def overlay_names(paths: Sequence[Path]) -> Iterator[str]:
    """Images of one name from several folders are numbered."""
    counts: Counter[str] = Counter()
    for path in paths:
        counts[name := path.name.casefold()] += 1
        yield path.name + f".{counts[name]}" * (counts[name] > 1) + OVERLAY


def photo_url(grey: Image) -> str:
    jpeg = cv2.imencode(".jpg", cv2.convertScaleAbs(grey, alpha=255), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def overlay(grey: Image, readings: Sequence[Reading]) -> bytes:
    """A PNG with the diagonals, a ring round each corner, and the result: amber where a check fails."""
    canvas = cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=255), cv2.COLOR_GRAY2BGR)
    pen = max(1, round(max(grey.shape) / 1200))
    for reading in readings:
        colour, corners = _AMBER if reading.flags else _BLUE, np.round(16 * np.array(reading.corners_px)).astype(int)
        for index, corner in enumerate(corners.tolist()):
            cv2.line(canvas, corner, corners[index - 2].tolist(), colour, pen, cv2.LINE_AA, 4)
            cv2.circle(canvas, corner, 16 * 7 * pen, colour, pen, cv2.LINE_AA, 4)
        text = f"{reading.number}: {reading.hardness or f'{np.mean(reading.diagonals_px):.1f} px'}".replace("±", "+/-")
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6 * pen, pen)
        wanted = corners[:, 0].mean() / 16 - width / 2, corners[:, 1].max() / 16 + 2 * height
        left, base = np.clip(wanted, (0, height), np.subtract(grey.shape[::-1], (width, 5))).astype(int).tolist()
        cv2.rectangle(canvas, (left - 3, base - height - 3), (left + width + 3, base + 5), (0, 0, 0), -1)
        cv2.putText(canvas, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, 0.6 * pen, colour, pen, cv2.LINE_AA)
    return cv2.imencode(".png", canvas)[1].tobytes()
