"""Make and write the files of the laboratory's commands: the CSV of readings, and images with the results drawn on.

Such a marked copy of a micrograph is called an overlay.
"""

import base64
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final

import cv2
import numpy as np

from fedtwin_connectors.micrograph_files import OVERLAY_SUFFIX
from fedtwin_twins.errors import InputError
from fedtwin_twins.hardness.vickers.iso_6507 import VickersReading
from fedtwin_twins.hardness.vickers.synthetic_micrographs import Image

ProgressCallback = Callable[[str], None]  # is called with a line of text for each step of the work

_COLUMNS: Final = (
    "image number hardness_hv uncertainty_hv load_kgf flags d1_um d2_um d1_px d2_px "
    "x1_px y1_px x2_px y2_px x3_px y3_px x4_px y4_px"
)
_BLUE, _AMBER = (255, 170, 60), (46, 191, 255)  # as blue, green and red, which is OpenCV's order
_SUBPIXEL_BITS: Final = 4  # OpenCV draws at whole-number coordinates, of which this many bits are a pixel's fraction.
_SUBPIXELS: Final = 2**_SUBPIXEL_BITS
_RING_RADIUS: Final = 7  # of the ring round a corner, in line widths


def check_output(path: Path, suffix: str) -> None:
    """Raise `InputError` if the file cannot be written, or exists with another suffix.

    The second check keeps a slip such as `-o *.png` from overwriting an image.
    """
    if path.exists() and path.suffix.lower() != suffix:
        raise InputError(f"{path} exists, and is no {suffix} file: choose another name for the result")
    check_writable(path)


def check_writable(path: Path) -> None:
    """Raise `InputError` if no file can be written at this path. Call it before the work, so that none is wasted."""
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    wrong_kind = nearest.is_dir() if nearest == path else not nearest.is_dir()
    if wrong_kind or not os.access(nearest, os.W_OK):
        raise InputError(f"{path} cannot be written: {nearest} is read-only or in the way")


def write_file(path: Path, data: bytes) -> None:
    """Write a file, and make its folder if needed. A failure raises `InputError`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None


def readings_csv(readings: Sequence[VickersReading]) -> bytes:
    """Return the contents of a CSV file with one row for each reading."""
    import pandas as pd

    from fedtwin.csv_formula_escaping import escape_formulas

    rows = [
        [
            *(
                reading.image,
                reading.number,
                reading.hardness_hv,
                reading.uncertainty_hv,
                reading.load_kgf,
                " ".join(reading.flags),
            ),
            *(*(reading.diagonals_um or (None, None)), *reading.diagonals_px, *np.ravel(reading.corners_px)),
        ]
        for reading in readings
    ]
    cells = pd.DataFrame(rows, columns=_COLUMNS.split())
    return cells.assign(image=escape_formulas(cells["image"].astype("str"))).to_csv(index=False).encode()


def overlay_names(paths: Sequence[Path]) -> Iterator[str]:
    """Yield a file name for each image's overlay. Images of the same name from several folders are numbered."""
    counts: Counter[str] = Counter()
    for path in paths:
        name = path.name.casefold()
        counts[name] += 1
        number = f".{counts[name]}" if counts[name] > 1 else ""
        yield path.name + number + OVERLAY_SUFFIX


def photo_url(grey: Image) -> str:
    """Return the image as a JPEG in a `data:` URL, which a web page can show."""
    jpeg = cv2.imencode(".jpg", cv2.convertScaleAbs(grey, alpha=255), [cv2.IMWRITE_JPEG_QUALITY, 92])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def overlay_png(grey: Image, readings: Sequence[VickersReading]) -> bytes:
    """Return a PNG of the image with each indentation's diagonals, corners and result. A failed check shows amber."""
    canvas = cv2.cvtColor(cv2.convertScaleAbs(grey, alpha=255), cv2.COLOR_GRAY2BGR)
    line_px = max(1, round(max(grey.shape) / 1200))
    for reading in readings:
        colour = _AMBER if reading.flags else _BLUE
        corners = np.round(_SUBPIXELS * np.array(reading.corners_px)).astype(int)
        for index, corner in enumerate(corners.tolist()):
            opposite = corners[index - 2].tolist()
            cv2.line(canvas, corner, opposite, colour, line_px, cv2.LINE_AA, _SUBPIXEL_BITS)
            radius = _SUBPIXELS * _RING_RADIUS * line_px
            cv2.circle(canvas, corner, radius, colour, line_px, cv2.LINE_AA, _SUBPIXEL_BITS)
        result = reading.hardness or f"{np.mean(reading.diagonals_px):.1f} px"
        text = f"{reading.number}: {result}".replace("±", "+/-")
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.6 * line_px, line_px)
        below_indentation = corners[:, 0].mean() / _SUBPIXELS - width / 2, corners[:, 1].max() / _SUBPIXELS + 2 * height
        last_inside = np.subtract(grey.shape[::-1], (width, 5))
        left, baseline = np.clip(below_indentation, (0, height), last_inside).astype(int).tolist()
        cv2.rectangle(canvas, (left - 3, baseline - height - 3), (left + width + 3, baseline + 5), (0, 0, 0), -1)
        cv2.putText(
            canvas, text, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, 0.6 * line_px, colour, line_px, cv2.LINE_AA
        )
    return cv2.imencode(".png", canvas)[1].tobytes()
