"""The messages between a coordinator and a plant, and their encoding. Nothing else enters or leaves a plant.

Each message is one JSON header and one block of arrays in the safetensors format, neither of which can hold code.
Flower's own ArrayRecord is not used here, because it takes two HTTP requests for every array.
"""

from typing import Final, Literal, Protocol, TypeVar, cast

import numpy as np
from flwr.app import ConfigRecord, RecordDict
from pydantic import BaseModel, ConfigDict, Field
from safetensors.numpy import load, save

from fedtwin_federation.announcements import Announcement
from fedtwin_twins.contract import Arrays, Strategy, Update

VALUES_PREFIX: Final = "values/"
MASKED_WORDS: Final = "masked"  # the name of the one array in a masked reply
KEYS_LOST: Final = "the plant was restarted or its partners or its weight have changed, so the run needs fresh keys"

MaskingStep = Literal["heats", "weight", "sum"]  # `masked_plant` describes them.


def _is_unset(value: object) -> bool:
    """Return whether a field of masked runs is left out of the JSON, so that open runs carry none of them."""
    return not value


class CoordinatorRequest(BaseModel):
    """All that a coordinator can say beside the shared arrays. No field can name a heat, a time or a unit."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    run: str = Field(max_length=64)
    twin: str = Field(max_length=64)
    version: int
    seed: int = Field(ge=0, lt=2**63)
    strategy: Strategy
    stage: str | None = None  # None means that the arrays are the run's final result.
    number: int = 0  # the number of the round within its stage, from 0
    simulated: bool = False  # whether some of the data behind the arrays were simulated
    masking: MaskingStep | None = Field(None, exclude_if=_is_unset)
    announcements: tuple[Announcement, ...] = Field((), exclude_if=_is_unset)  # of all plants, in the step "heats"
    sealed: tuple[str, ...] = Field((), exclude_if=_is_unset)  # what each plant sealed for this one in the step before


class PlantReply(BaseModel):
    """All that a plant says beside the arrays of its update."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    refused: str = ""  # why the plant gives no answer; empty if it does
    simulated: bool = False
    announcement: Announcement | None = Field(None, exclude_if=_is_unset)
    sealed: tuple[str, ...] = Field((), exclude_if=_is_unset)  # one text for each plant, which only that one can read
    repeats_heats: bool = Field(False, exclude_if=_is_unset)  # whether all plants stay on the heats of an earlier run


Header = TypeVar("Header", CoordinatorRequest, PlantReply)


class WireFormat(Protocol):
    """A way to put a header and arrays into a Flower message. This module is one, and `standard_records` another."""

    def pack(self, header: CoordinatorRequest | PlantReply, arrays: Arrays) -> RecordDict:
        """Return the content of a message."""

    def unpack(self, kind: type[Header], content: RecordDict) -> tuple[Header, Arrays]:
        """Return the header and the arrays from the content of a message."""


def pack(header: CoordinatorRequest | PlantReply, arrays: Arrays) -> RecordDict:
    """Return the content of a Flower message that holds this header and these arrays."""
    return RecordDict({"fedtwin": ConfigRecord({"header": header.model_dump_json(), "arrays": to_safetensors(arrays)})})


def unpack(kind: type[Header], content: RecordDict) -> tuple[Header, Arrays]:
    """Return the header, validated as `kind`, and the arrays from the content of a Flower message."""
    record = content.config_records["fedtwin"]
    return kind.model_validate_json(cast(str, record["header"])), load(cast(bytes, record["arrays"]))


def to_safetensors(arrays: Arrays, metadata: dict[str, str] | None = None) -> bytes:
    """Return the arrays in the safetensors format, with optional texts in its header."""
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata)


def update_to_arrays(update: Update) -> Arrays:
    """Return all parts of an update as named arrays, ready to be sent."""
    weight = {"samples": np.array(float(update.samples)), "information": update.information}
    return (
        {VALUES_PREFIX + name: array for name, array in update.values.items()} | weight | {"gradient": update.gradient}
    )


def arrays_to_update(arrays: Arrays) -> Update:
    """Return the update that `update_to_arrays` turned into these arrays."""
    values = {
        name.removeprefix(VALUES_PREFIX): arrays[name] for name in sorted(arrays) if name.startswith(VALUES_PREFIX)
    }
    information, gradient = (arrays[name].astype(float, casting="safe") for name in ("information", "gradient"))
    return Update(values, float(arrays["samples"].item()), information, gradient)
