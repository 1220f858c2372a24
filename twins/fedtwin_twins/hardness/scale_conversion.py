"""Convert between Vickers (HV) and Rockwell C (HRC) hardness, by the table of ASTM E140.

The table is for non-austenitic steel, and does not hold for other metals.
"""

from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from fedtwin_twins.contract import Floats

HRC_RANGE: Final = (20.0, 68.0)
_HRC: Final = np.array([20, 25, 30, 35, 40, 45, 50, 55, 60, 65, 68], float)
_HV: Final = np.array([238, 266, 302, 345, 392, 446, 513, 595, 697, 832, 940], float)
# A tester also shows numbers outside the valid scale. Those for 0 and 10 HRC are the values that tables usually give
# in brackets, and the two ends are extrapolated.
_WIDE_HRC: Final = np.concatenate([[-60, 0, 10], _HRC, [78]])
_WIDE_HV: Final = np.concatenate([[60, 160, 196], _HV, [1500]])


def hrc_from_hv(hv: ArrayLike, *, beyond: bool = False) -> Floats:
    """Return the Rockwell C hardness for a Vickers hardness, or NaN outside the table.

    With `beyond`, a value outside the table gives what a tester would show, although that is no valid hardness.
    """
    return _interpolate(hv, _WIDE_HV, _WIDE_HRC) if beyond else _interpolate(hv, _HV, _HRC, np.nan)


def hv_from_hrc(hrc: ArrayLike, *, beyond: bool = False) -> Floats:
    """Return the Vickers hardness for a Rockwell C hardness. Outside the table it is NaN, unless `beyond` is set."""
    return _interpolate(hrc, _WIDE_HRC, _WIDE_HV) if beyond else _interpolate(hrc, _HRC, _HV, np.nan)


def _interpolate(values: ArrayLike, scale: Floats, other: Floats, outside: float | None = None) -> Floats:
    return np.asarray(np.interp(np.asarray(values, float), scale, other, outside, outside))
