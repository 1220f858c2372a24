"""Vickers and Rockwell C hardness of non-austenitic steel, by the table of ASTM E140. Not for other metals."""

from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.contract import Floats

HRC_RANGE: Final = (20.0, 68.0)
_HRC: Final = np.array([20, 25, 30, 35, 40, 45, 50, 55, 60, 65, 68], float)
_HV: Final = np.array([238, 266, 302, 345, 392, 446, 513, 595, 697, 832, 940], float)
# A tester shows a number outside the scale too. 0 and 10 are the usual bracketed values; the ends run on from there.
_WIDE_HRC: Final = np.concatenate([[-60, 0, 10], _HRC, [78]])
_WIDE_HV: Final = np.concatenate([[60, 160, 196], _HV, [1500]])


def hrc_from_hv(hv: ArrayLike, *, beyond: bool = False) -> Floats:
    """NaN outside the table, unless `beyond` asks for what a tester would show, which is no valid hardness."""
    return _converted(hv, _WIDE_HV, _WIDE_HRC) if beyond else _converted(hv, _HV, _HRC, np.nan)


def hv_from_hrc(hrc: ArrayLike, *, beyond: bool = False) -> Floats:
    return _converted(hrc, _WIDE_HRC, _WIDE_HV) if beyond else _converted(hrc, _HRC, _HV, np.nan)


def _converted(values: ArrayLike, scale: Floats, other: Floats, outside: float | None = None) -> Floats:
    return np.asarray(np.interp(np.asarray(values, float), scale, other, outside, outside))
