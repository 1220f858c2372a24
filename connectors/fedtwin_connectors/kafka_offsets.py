"""A group's offsets say what was stored once. The store's own copy says what it still has, after a restore too."""

import logging
from collections.abc import Mapping
from typing import Final, Protocol

from confluent_kafka import OFFSET_BEGINNING, OFFSET_INVALID, Consumer, KafkaError, TopicPartition

_TIMEOUT_S: Final = 10
_log: Final = logging.getLogger(__name__)


class Offsets(Protocol):
    def reached(self, topic: str, partition: int) -> tuple[int, int] | None:
        """The first message that the store may lack, and since when in ms. None takes the group's word."""

    def keep(self, reached: Mapping[tuple[str, int], int]) -> None: ...


def keep_committed(offsets: Offsets, _: KafkaError | None, partitions: list[TopicPartition]) -> None:
    """Whether or not the broker took the commit, the messages before it are stored."""
    if reached := {(each.topic, each.partition): each.offset for each in partitions if each.offset >= 0}:
        offsets.keep(reached)


def resume(offsets: Offsets, consumer: Consumer, partitions: list[TopicPartition]) -> None:
    """From the earlier of the two offsets, so that an administrator can still set the group back."""
    reached = [offsets.reached(each.topic, each.partition) for each in partitions]
    if not any(reached):
        return
    for each, own, committed in zip(partitions, reached, consumer.committed(partitions, _TIMEOUT_S), strict=True):
        if own is None or (not committed.error and committed.offset in (own[0], OFFSET_INVALID)):
            continue
        if offset := own[0]:
            # A topic that was made anew, or is on another broker, counts anew. Then only the time tells what is new.
            dated = consumer.offsets_for_times([TopicPartition(each.topic, each.partition, own[1])], _TIMEOUT_S)[0]
            offset = min(offset, dated.offset) if not dated.error and dated.offset >= 0 else offset
        if committed.error or offset < committed.offset:
            _log.info(
                "Reading %s [%d] again from offset %d, where the database ends", each.topic, each.partition, offset
            )
            each.offset = offset or OFFSET_BEGINNING
    consumer.assign(partitions)
