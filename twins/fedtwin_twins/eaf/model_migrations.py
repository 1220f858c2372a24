"""The steps that bring an arc furnace model of an earlier release to the present format."""

from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Model

_PARAMETERS_IN_FORMAT_2: Final = 42


def to_format_2(model: Model) -> Model:
    """Add the parameters that releases 0.1.0 and 0.2.0 lacked. They come last, and a value of 0 switches each off."""
    values = model.arrays["values"]
    return replace(model, arrays=model.arrays | {"values": np.pad(values, (0, _PARAMETERS_IN_FORMAT_2 - len(values)))})
