"""Bring a model that an earlier release stored to the present format, so that the twins know only that one.

A model is migrated in memory each time it is loaded. The stored bytes stay as they are. To change what a twin stores,
add a function for that twin under the next format number. The archives in `tests/releases` test every step.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Final

import numpy as np

from fedtwin_twins.contract import Model

_EAF_PARAMETERS_IN_FORMAT_2: Final = 42
# The values with which a ladle model predicts as it did before it had these fields.
_LADLE_FIELDS_IN_FORMAT_2: Final = {
    "from_totals": False,
    "tapping_loss_k": 30.0,
    "tapping_width": 1.0,
    "drift_gains": [0.0, 0.0, 0.0],
    "spread": 1.0,
}


def _eaf_to_format_2(model: Model) -> Model:
    """Add the parameters that releases 0.1.0 and 0.2.0 lacked. They come last, and a value of 0 switches each off."""
    values = model.arrays["values"]
    return replace(
        model, arrays=model.arrays | {"values": np.pad(values, (0, _EAF_PARAMETERS_IN_FORMAT_2 - len(values)))}
    )


def _ladle_temperature_to_format_2(model: Model) -> Model:
    """Add the furnace's fields that releases 0.1.0 and 0.2.0 lacked, and the partners' odds that 0.2.0 did not share.

    The odds say how noisy the partners' probes are, and how far their furnaces differ. The priors stand in for them.
    """
    from fedtwin_twins.lf.temperature.hyperparameters import (
        ODDS_PARAMETERS,  # It is imported here, so that other twins' models load without it.
    )

    arrays = dict(model.arrays)
    if "shared/balance" in arrays:
        arrays.setdefault("shared/traits", np.array([parameter.prior for parameter in ODDS_PARAMETERS]))
    furnace = _LADLE_FIELDS_IN_FORMAT_2 | model.notes["furnace"]
    return replace(model, arrays=arrays, notes=model.notes | {"furnace": furnace})


# By the format that it leads to, and then by twin. The models of a twin that is not listed need no change.
_MIGRATIONS: Final[Mapping[int, Mapping[str, Callable[[Model], Model]]]] = {
    2: {"eaf": _eaf_to_format_2, "lf-temperature": _ladle_temperature_to_format_2},
}
FORMAT: Final = max(_MIGRATIONS)


def migrate_model(twin_name: str, model: Model, stored_format: int) -> Model:
    """Return the model in the present format."""
    for next_format in range(stored_format + 1, FORMAT + 1):
        if migration := _MIGRATIONS[next_format].get(twin_name):
            model = migration(model)
    return model
