"""The coordinator's side of a federation: the Flower ServerApp that holds the rounds of one run.

In each round it sends the shared model to the plants, leaves out the updates that are late, invalid or outlying, and
combines the rest. It stops if fewer remain than the quorum. A last round delivers the result to every plant.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

from fedtwin_federation import messages
from fedtwin_federation.aggregation import (
    aggregate,
    gradient_is_reversed,
    outlying_updates,
    update_fault,
    update_weights,
)
from fedtwin_federation.messages import CoordinatorRequest, PlantReply
from fedtwin_federation.run_checkpoints import FederationRun, RoundLog
from fedtwin_federation.settings import RoundRules
from fedtwin_twins.contract import Arrays, Learnable, Round, Update
from fedtwin_twins.errors import InputError

PlantNodes = Callable[[], Mapping[str, int]]  # returns the node id of each plant that is enrolled at present

RESULT_STAGE: Final = "result"
_LATE: Final = "it did not answer in time"
_REVERSED: Final = "its updates contradict each other, as if reversed"
_MAX_REASON_LENGTH: Final = 200


@dataclass
class _RoundAnswers:
    """The plants' answers to one request, by the name of the plant."""

    updates: dict[str, Update] = field(default_factory=dict)
    without_update: list[str] = field(default_factory=list)  # the plants that answered without an update
    dropped: dict[str, str] = field(default_factory=dict)  # for each plant that is left out, the reason
    simulated: bool = False


def server_app(
    learnable: Learnable,
    run: FederationRun,
    shared: Arrays,
    plants: PlantNodes,
    rules: RoundRules,
    save: Callable[[FederationRun, Arrays], None],
) -> ServerApp:
    """Return the ServerApp that holds the rounds which `run` has not held yet, and adds their logs to it.

    `shared` is the model after the run's last round, or the starting model of a new run. `save` is called with the run
    and the model after each round. The app raises `InputError` if a round misses the quorum.
    """
    app = ServerApp()
    rounds = [(stage, number) for stage in learnable.stages for number in range(stage.rounds)]

    def request(seed: int, stage: str | None = None, number: int = 0) -> CoordinatorRequest:
        return CoordinatorRequest(
            run=f"{run.number} {run.started}", twin=run.twin, version=run.version, seed=seed, strategy=run.strategy,
            stage=stage, number=number, simulated=run.simulated,
        )  # fmt: skip

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        model, previous_model, previous_updates = shared, shared, dict[str, Update]()
        for index, (stage, number) in list(enumerate(rounds))[len(run.rounds) :]:
            asked, began_s = Round(stage, number, run.strategy, run.seed * len(rounds) + index), time.monotonic()
            # A plant that was late or sent reversed updates stays out for the rest of the run. One that hangs would
            # otherwise cost every round its time-out.
            barred = {name: why for log in run.rounds for name, why in log.dropped.items() if why in (_LATE, _REVERSED)}
            answers = _ask_plants(
                grid, plants(), request(asked.seed, stage.name, number), model, rules.timeout_s, barred
            )
            for name, update in answers.updates.items():
                if why := update_fault(model, update, asked):
                    answers.dropped[name] = why
                elif number and update.gradient.size and name in previous_updates:
                    moved = model[stage.name] - previous_model[stage.name]
                    if gradient_is_reversed(stage, moved, previous_updates[name], update):
                        answers.dropped[name] = _REVERSED
            answers.dropped |= outlying_updates(model, _accepted_updates(answers), asked)
            accepted = _accepted_updates(answers)
            if len(accepted) < rules.quorum:
                why = "".join(f"; {name}: {why}" for name, why in sorted(answers.dropped.items()))
                why += "".join(f"; {name}: too few heats" for name in answers.without_update)
                raise InputError(f"round {index + 1} misses the quorum of {rules.quorum}, with {len(accepted)}{why}")
            previous_model, previous_updates = model, accepted
            model = aggregate(model, list(accepted.values()), asked, rules.weight_cap)
            claimed, granted = update_weights(list(accepted.values()), asked, rules.weight_cap)
            shares = dict(zip(accepted, (granted / (granted.sum() or 1)).tolist(), strict=True))
            capped = [name for name, cut in zip(accepted, granted < claimed, strict=True) if cut]
            run.simulated |= answers.simulated
            run.rounds.append(
                RoundLog(
                    stage.name, time.monotonic() - began_s, shares, capped, answers.without_update, answers.dropped
                )
            )
            save(run, model)
        # The last round delivers the result, unless no plant had anything to learn from.
        began_s, learnt = time.monotonic(), any(log.shares for log in run.rounds)
        answers = _ask_plants(grid, plants() if learnt else {}, request(run.seed), model, rules.timeout_s, {})
        run.rounds.append(
            RoundLog(RESULT_STAGE, time.monotonic() - began_s, {}, [], answers.without_update, answers.dropped)
        )
        save(run, model)

    return app


def _accepted_updates(answers: _RoundAnswers) -> dict[str, Update]:
    return {name: update for name, update in answers.updates.items() if name not in answers.dropped}


def _ask_plants(
    grid: Grid,
    plants: Mapping[str, int],
    request: CoordinatorRequest,
    shared: Arrays,
    timeout_s: float,
    barred: Mapping[str, str],
) -> _RoundAnswers:
    """Send a request to each plant that is online and not `barred`, and collect the answers."""
    online, content = set(grid.get_node_ids()), messages.pack(request, shared)
    absent = {
        name: barred.get(name, "it is offline") for name in plants if name in barred or plants[name] not in online
    }
    kind = MessageType.TRAIN if request.stage else MessageType.EVALUATE
    sent = {name: Message(content, node, kind, ttl=timeout_s) for name, node in plants.items() if name not in absent}
    # Replies are matched to their request and not to their sender, since the SuperLink answers for a plant that died.
    replies = {
        each.metadata.reply_to_message_id: each for each in grid.send_and_receive(sent.values(), timeout=timeout_s)
    }
    answers = _RoundAnswers(dropped=absent)
    for name, message in sent.items():
        if (reply := replies.get(message.metadata.message_id)) is None:
            answers.dropped[name] = _LATE
        elif reply.has_error():
            answers.dropped[name] = _printable(reply.error.reason or "it gave no reason")
        else:
            _read_reply(name, reply.content, answers)
    # Sorting by content, and not by name or address, makes the sums come out the same to the last bit everywhere.
    answers.updates = dict(
        sorted(answers.updates.items(), key=lambda pair: messages.to_safetensors(messages.update_to_arrays(pair[1])))
    )
    return answers


def _read_reply(name: str, content: RecordDict, answers: _RoundAnswers) -> None:
    """Add one plant's reply to `answers`: as an update, as an answer without one, or as a reason to leave it out."""
    try:
        reply, arrays = messages.unpack(PlantReply, content)
        if reply.refused:
            answers.dropped[name] = _printable(reply.refused)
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
