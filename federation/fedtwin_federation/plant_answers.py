"""Send one request to the plants, and sort their replies into updates, masked replies and reasons for giving none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from fedtwin_federation import messages
from fedtwin_federation.messages import CoordinatorRequest, PlantReply, WireFormat
from fedtwin_twins.contract import Arrays, Update
from fedtwin_twins.errors import InputError

LATE: Final = "it did not answer in time"
_MAX_REASON_LENGTH: Final = 200


class PlantsAbsentError(InputError):
    """A round cannot be held without some plants that are away. It can be repeated once they are back."""

    def __init__(self, message: str, plants: list[str]) -> None:
        super().__init__(message)
        self.plants = plants


@dataclass
class RoundAnswers:
    """The plants' answers to one request, by the name of the plant."""

    updates: dict[str, Update] = field(default_factory=dict)  # those that were sent openly
    masked: dict[str, tuple[PlantReply, Arrays]] = field(default_factory=dict)  # the replies of a masked run
    without_update: list[str] = field(default_factory=list)  # the plants that answered with neither
    dropped: dict[str, str] = field(default_factory=dict)  # for each plant that is left out, the reason
    absent: list[str] = field(default_factory=list)  # those of the dropped that are offline, late or were restarted
    simulated: bool = False

    @property
    def reasons(self) -> str:
        """Return why each plant was left out, as the end of a sentence. Plants with one reason are named together."""
        plants_by_reason: dict[str, list[str]] = {}
        for name, reason in sorted(self.dropped.items()):
            plants_by_reason.setdefault(reason, []).append(name)
        return "".join(f"; {', '.join(names)}: {reason}" for reason, names in plants_by_reason.items())


def ask_plants(
    grid: Grid,
    plants: Mapping[str, int],
    requests: Mapping[str, CoordinatorRequest],
    shared: Arrays,
    timeout_s: float,
    wire: WireFormat,
) -> RoundAnswers:
    """Send each plant in `requests` its request, and collect the answers. `plants` has each plant's node."""
    online, answers, sent = set(grid.get_node_ids()), RoundAnswers(), dict[str, Message]()
    contents = {request: wire.pack(request, shared) for request in set(requests.values())}
    for name, request in requests.items():
        if plants.get(name) in online:
            kind = MessageType.TRAIN if request.stage else MessageType.EVALUATE
            sent[name] = Message(contents[request], plants[name], kind, ttl=timeout_s)
        else:
            _note_absence(name, "it is offline", answers)
    # Replies are matched to their request and not to their sender, since the SuperLink answers for a plant that died.
    replies = {
        each.metadata.reply_to_message_id: each for each in grid.send_and_receive(sent.values(), timeout=timeout_s)
    }
    for name, message in sent.items():
        if (reply := replies.get(message.object_id)) is None:
            _note_absence(name, LATE, answers)
        elif reply.has_error():
            _note_absence(name, _printable(reply.error.reason or "it gave no reason"), answers)
        else:
            _read_reply(name, wire, reply.content, answers)
    # Sorting by content, and not by name or address, makes the sums come out the same to the last bit everywhere.
    answers.updates = dict(
        sorted(answers.updates.items(), key=lambda pair: messages.to_safetensors(messages.update_to_arrays(pair[1])))
    )
    return answers


def _note_absence(name: str, reason: str, answers: RoundAnswers) -> None:
    answers.dropped[name] = reason
    answers.absent.append(name)


def _read_reply(name: str, wire: WireFormat, content: RecordDict, answers: RoundAnswers) -> None:
    """Add one plant's reply to `answers`."""
    try:
        reply, arrays = wire.unpack(PlantReply, content)
        if reply.refused == messages.KEYS_LOST:
            _note_absence(name, reply.refused, answers)
        elif reply.refused:
            answers.dropped[name] = _printable(reply.refused)
        elif reply.announcement or reply.sealed or messages.MASKED_WORDS in arrays:
            answers.masked[name] = reply, arrays
            answers.simulated |= reply.simulated
        elif arrays:
            answers.updates[name] = messages.arrays_to_update(arrays)
            answers.simulated |= reply.simulated
        else:
            answers.without_update.append(name)
    except Exception:
        answers.dropped[name] = "its reply cannot be read"


def _printable(text: str) -> str:
    """Return a plant's text cut short and without control characters, so that it is safe to show in a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:_MAX_REASON_LENGTH])
