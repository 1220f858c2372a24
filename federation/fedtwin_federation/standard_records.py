"""The messages of a federation in Flower's standard records, which Flower's own strategies can read.

`fedtwin.sharing.flower_app` uses these in place of `messages`, with the same headers and the same numbers. A message
holds these records:

- "config", a ConfigRecord with the fields of the header.
- "arrays", an ArrayRecord with the shared model, or with the values of a plant's update.
- "metrics", in an update: a MetricRecord with "num-examples", and in a round of a network with "information".
- "least-squares", in an update that has them: an ArrayRecord with the Gauss-Newton matrix and the gradient.
"""

from collections.abc import Sequence

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp.strategy import Strategy

from fedtwin_federation.aggregation import aggregate
from fedtwin_federation.messages import CoordinatorRequest, Header, PlantReply, arrays_to_update, update_to_arrays
from fedtwin_twins.contract import Arrays, Round, Update


def pack(header: CoordinatorRequest | PlantReply, arrays: Arrays) -> RecordDict:
    """Return the content of a Flower message that holds this header and these arrays."""
    content = RecordDict({"config": ConfigRecord(header.model_dump(exclude_none=True))})
    if isinstance(header, CoordinatorRequest):
        content["arrays"] = _array_record(arrays)
    elif arrays:
        content.update(_update_records(arrays_to_update(arrays)))
    return content


def unpack(kind: type[Header], content: RecordDict) -> tuple[Header, Arrays]:
    """Return the header, validated as `kind`, and the arrays from the content of a Flower message."""
    header = kind.model_validate(dict(content.config_records["config"]))
    if "arrays" not in content:
        return header, {}
    arrays = _arrays(content.array_records["arrays"])
    if isinstance(header, CoordinatorRequest):
        return header, arrays
    metrics = content.metric_records["metrics"]
    if "least-squares" in content:
        terms = _arrays(content.array_records["least-squares"])
    else:
        terms = {"information": np.array(metrics["information"]), "gradient": np.zeros(0)}
    samples = np.array(metrics["num-examples"]).item()
    return header, update_to_arrays(Update(arrays, samples, terms["information"], terms["gradient"]))


def aggregate_with(strategy: Strategy, shared: Arrays, updates: Sequence[Update], asked: Round, cap: float) -> Arrays:
    """Return the shared arrays after one round, in which one of Flower's strategies combines a network's weights.

    Physical parameters are left to `aggregate`. The updates must have passed their checks, since Flower has none.
    """
    if asked.stage.parameters:
        return aggregate(shared, updates, asked, cap)
    # A plant without samples returns the weights that it was sent, which must not count in a median.
    request = Message(RecordDict(), 0, MessageType.TRAIN)
    replies = [Message(_update_records(update), reply_to=request) for update in updates if update.samples > 0]
    combined, _ = strategy.aggregate_train(asked.number + 1, replies)
    weights = {} if combined is None else _arrays(combined)
    return shared | {name: array.astype(shared[name].dtype) for name, array in weights.items()}


def _update_records(update: Update) -> RecordDict:
    metrics = MetricRecord({"num-examples": float(update.samples)})
    records = RecordDict({"arrays": _array_record(update.values), "metrics": metrics})
    if update.gradient.size:
        records["least-squares"] = _array_record({"information": update.information, "gradient": update.gradient})
    else:
        metrics["information"] = float(update.information)
    return records


def _array_record(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(np.asarray(array)) for name, array in arrays.items()})


def _arrays(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}
