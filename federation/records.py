"""Rounds and updates as Flower's records. Nothing else crosses a plant's border."""

from typing import cast

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from twins.contract import Arrays, Learnable, Round, Strategy, Update


def pack_request(learnable: Learnable, shared: Arrays, seed: int, asked: Round | None = None) -> RecordDict:
    config = ConfigRecord({"twin": learnable.name, "version": learnable.version, "seed": seed})
    if asked:
        config.update({"stage": asked.stage.name, "round": asked.number, "strategy": asked.strategy})
    return RecordDict({"shared": _record(shared), "config": config})


def unpack_request(learnable: Learnable, content: RecordDict) -> tuple[Arrays, int]:
    """The shared arrays and the seed."""
    config = content.config_records["config"]
    if (config["twin"], config["version"]) != (learnable.name, learnable.version):
        raise ValueError(f"the plant runs {learnable.name} version {learnable.version}, the coordinator another")
    return _arrays(content.array_records["shared"]), cast(int, config["seed"])


def unpack_round(learnable: Learnable, content: RecordDict) -> Round:
    config = content.config_records["config"]
    stage = next(stage for stage in learnable.stages if stage.name == config["stage"])
    return Round(stage, cast(int, config["round"]), cast(Strategy, config["strategy"]), cast(int, config["seed"]))


def pack_update(update: Update) -> RecordDict:
    weight = {
        "samples": np.array(float(update.samples)),
        "information": update.information,
        "gradient": update.gradient,
    }
    return RecordDict({"values": _record(update.values), "weight": _record(weight)})


def unpack_update(content: RecordDict) -> Update:
    weight = _arrays(content.array_records["weight"])
    values = _arrays(content.array_records["values"])
    return Update(values, float(weight["samples"]), weight["information"], weight["gradient"])


def _record(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def _arrays(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}
