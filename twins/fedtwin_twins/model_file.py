"""Convert a fitted model to and from its stored form: a JSON description, and the arrays as safetensors.

Neither format can hold code, so loading a model cannot run any.
"""

import json
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from fedtwin_twins.contract import Learnable, Model
from fedtwin_twins.errors import InputError
from fedtwin_twins.model_migrations import FORMAT, migrate_model


def dump_model(learnable: Learnable, model: Model) -> tuple[dict[str, Any], bytes]:
    """Return the model's description, which is plain JSON data, and its arrays as the bytes of a safetensors file."""
    description = {"format": FORMAT, "version": learnable.version, "notes": model.notes, "widening": model.widening}
    arrays = {name: np.asarray(array, order="C") for name, array in model.arrays.items()}
    return json.loads(json.dumps(description, allow_nan=False)), save(arrays)


def load_model(learnable: Learnable, description: dict[str, Any], weights: bytes) -> Model:
    """Rebuild a model from what `dump_model` returned, and migrate it to the present format.

    Raises `InputError` if it is of a newer format, or was fitted by another version of the twin.
    """
    if description["format"] > FORMAT or description["version"] != learnable.version:
        raise InputError(
            f"the stored {learnable.name} model is of format {description['format']}, version {description['version']};"
            f" this installation reads formats up to {FORMAT}, version {learnable.version}"
        )
    stored = Model(load(weights), description["notes"], description["widening"])
    return migrate_model(learnable, stored, description["format"])
