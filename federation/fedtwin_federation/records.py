"""Requests and replies, and their form on the wire. Nothing else crosses a plant's border.

Each is one JSON header and one block of safetensors, neither of which can hold code. Flower would make two HTTP
requests for every array of an ArrayRecord.
"""

from typing import Final, TypeVar, cast

import numpy as np
from flwr.app import ConfigRecord, RecordDict
from pydantic import BaseModel, ConfigDict, Field
from safetensors.numpy import load, save

from fedtwin_twins.contract import Arrays, Strategy, Update

_VALUES: Final = "values/"


class Request(BaseModel):
    """All that a coordinator can say, beside the shared arrays. No field names a heat, a time or a unit."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    run: str = Field(max_length=64)
    twin: str = Field(max_length=64)
    version: int
    seed: int = Field(ge=0, lt=2**63)
    strategy: Strategy
    stage: str | None = None  # None delivers the result
    number: int = 0  # of the round within its stage
    simulated: bool = False  # some of the data behind the arrays were


class Reply(BaseModel):
    """All that a plant says, beside its update."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    refused: str = ""
    simulated: bool = False


Header = TypeVar("Header", Request, Reply)


def pack(header: Request | Reply, arrays: Arrays) -> RecordDict:
    return RecordDict({"fedtwin": ConfigRecord({"header": header.model_dump_json(), "arrays": to_bytes(arrays)})})


def unpack(kind: type[Header], content: RecordDict) -> tuple[Header, Arrays]:
    record = content.config_records["fedtwin"]
    return kind.model_validate_json(cast(str, record["header"])), load(cast(bytes, record["arrays"]))


def to_bytes(arrays: Arrays, metadata: dict[str, str] | None = None) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()}, metadata)


def arrays_of(update: Update) -> Arrays:
    weight = {"samples": np.array(float(update.samples)), "information": update.information}
    return {_VALUES + name: array for name, array in update.values.items()} | weight | {"gradient": update.gradient}


def update_of(arrays: Arrays) -> Update:
    values = {name.removeprefix(_VALUES): arrays[name] for name in sorted(arrays) if name.startswith(_VALUES)}
    information, gradient = (arrays[name].astype(float, casting="safe") for name in ("information", "gradient"))
    return Update(values, float(arrays["samples"].item()), information, gradient)
