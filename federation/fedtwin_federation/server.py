"""The coordinator's side of a federation: the Flower ServerApp."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Final

from flwr.app import Context, Message, MessageType, RecordDict
from flwr.serverapp import Grid, ServerApp

from fedtwin_federation import records
from fedtwin_federation.aggregation import aggregate, fault, outliers, reverses, weights
from fedtwin_federation.records import Reply, Request
from fedtwin_federation.runs import RoundLog, Run
from fedtwin_federation.settings import Rules
from fedtwin_twins.contract import Arrays, Learnable, Round, Update
from fedtwin_twins.errors import InputError

Plants = Callable[[], Mapping[str, int]]  # the node of each plant that is enrolled now

RESULT: Final = "result"
_LATE: Final = "it did not answer in time"
_REVERSED: Final = "its updates contradict each other, as if reversed"
_LONGEST_REASON: Final = 200


@dataclass
class _Answers:
    updates: dict[str, Update] = field(default_factory=dict)
    without: list[str] = field(default_factory=list)  # answered, with no update
    dropped: dict[str, str] = field(default_factory=dict)
    simulated: bool = False


def server_app(
    learnable: Learnable, run: Run, shared: Arrays, plants: Plants, rules: Rules, save: Callable[[Run, Arrays], None]
) -> ServerApp:
    """Go on with `run` from its last round, whose result was `shared`. `save` is called after each round."""
    app = ServerApp()
    rounds = [(stage, number) for stage in learnable.stages for number in range(stage.rounds)]

    def request(seed: int, stage: str | None = None, number: int = 0) -> Request:
        return Request(
            run=f"{run.number} {run.started}", twin=run.twin, version=run.version, seed=seed, strategy=run.strategy,
            stage=stage, number=number, simulated=run.simulated,
        )  # fmt: skip

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        model, earlier, before = shared, shared, dict[str, Update]()
        for index, (stage, number) in list(enumerate(rounds))[len(run.rounds) :]:
            asked, began_s = Round(stage, number, run.strategy, run.seed * len(rounds) + index), time.monotonic()
            # A plant that hangs would cost every round its time-out.
            barred = {name: why for log in run.rounds for name, why in log.dropped.items() if why in (_LATE, _REVERSED)}
            found = _ask(grid, plants(), request(asked.seed, stage.name, number), model, rules.timeout_s, barred)
            for name, update in found.updates.items():
                if why := fault(model, update, asked):
                    found.dropped[name] = why
                elif number and update.gradient.size and name in before:  # noqa: SIM102
                    if reverses(stage, model[stage.name] - earlier[stage.name], before[name], update):
                        found.dropped[name] = _REVERSED
            found.dropped |= outliers(model, _sound(found), asked)
            earlier, before = model, _sound(found)
            if len(before) < rules.quorum:
                why = "".join(f"; {name}: {why}" for name, why in sorted(found.dropped.items()))
                why += "".join(f"; {name}: too few heats" for name in found.without)
                raise InputError(f"round {index + 1} misses the quorum of {rules.quorum}, with {len(before)}{why}")
            model = aggregate(model, list(before.values()), asked, rules.weight_cap)
            claimed, granted = weights(list(before.values()), asked, rules.weight_cap)
            shares = dict(zip(before, (granted / (granted.sum() or 1)).tolist(), strict=True))
            capped = [name for name, cut in zip(before, granted < claimed, strict=True) if cut]
            run.simulated |= found.simulated
            run.rounds.append(
                RoundLog(stage.name, time.monotonic() - began_s, shares, capped, found.without, found.dropped)
            )
            save(run, model)
        began_s, learnt = time.monotonic(), any(log.shares for log in run.rounds)
        found = _ask(grid, plants() if learnt else {}, request(run.seed), model, rules.timeout_s, {})
        run.rounds.append(RoundLog(RESULT, time.monotonic() - began_s, {}, [], found.without, found.dropped))
        save(run, model)

    return app


def _sound(found: _Answers) -> dict[str, Update]:
    return {name: update for name, update in found.updates.items() if name not in found.dropped}


def _ask(
    grid: Grid, plants: Mapping[str, int], request: Request, shared: Arrays, timeout_s: float, barred: Mapping[str, str]
) -> _Answers:
    online, content = set(grid.get_node_ids()), records.pack(request, shared)
    absent = {
        name: barred.get(name, "it is offline") for name in plants if name in barred or plants[name] not in online
    }
    kind = MessageType.TRAIN if request.stage else MessageType.EVALUATE
    sent = {name: Message(content, node, kind, ttl=timeout_s) for name, node in plants.items() if name not in absent}
    # Not by source: the SuperLink answers for a plant that has died.
    replies = {it.metadata.reply_to_message_id: it for it in grid.send_and_receive(sent.values(), timeout=timeout_s)}
    found = _Answers(dropped=absent)
    for name, message in sent.items():
        if (reply := replies.get(message.metadata.message_id)) is None:
            found.dropped[name] = _LATE
        elif reply.has_error():
            found.dropped[name] = _plain(reply.error.reason or "it gave no reason")
        else:
            _read(name, reply.content, found)
    # In an order that depends on no name or address, so that the sums come out the same to the last bit everywhere.
    found.updates = dict(sorted(found.updates.items(), key=lambda it: records.to_bytes(records.arrays_of(it[1]))))
    return found


def _read(name: str, content: RecordDict, found: _Answers) -> None:
    try:
        reply, arrays = records.unpack(Reply, content)
        if reply.refused:
            found.dropped[name] = _plain(reply.refused)
        elif arrays:
            found.updates[name] = records.update_of(arrays)
            found.simulated |= reply.simulated
        else:
            found.without.append(name)
    except Exception:
        found.dropped[name] = "its reply cannot be read"


def _plain(text: str) -> str:
    """A plant's words, fit for a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:_LONGEST_REASON])
