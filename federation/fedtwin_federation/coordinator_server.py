"""The coordinator's side of a federation: the Flower ServerApp that holds the rounds of one run.

In each round it sends the shared model to the plants. Their own policies decide how they answer:

- By default they answer with keys, and the run is *masked*. The coordinator then sees only sums, and needs every plant.
- Plants with `sharing = "open"` answer with their updates. The coordinator leaves out those that are late, invalid or
  outlying, and combines the rest. It stops if fewer remain than the quorum.

A last round delivers the result to every plant.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedtwin_federation import messages
from fedtwin_federation.aggregation import (
    aggregate,
    gradient_is_reversed,
    outlying_updates,
    update_fault,
    update_weights,
)
from fedtwin_federation.masked_rounds import MaskedRounds
from fedtwin_federation.messages import CoordinatorRequest, WireFormat
from fedtwin_federation.plant_answers import LATE, PlantsAbsentError, RoundAnswers, ask_plants
from fedtwin_federation.run_checkpoints import FederationRun, RoundLog
from fedtwin_federation.settings import MIN_MASKED_PLANTS, RoundRules
from fedtwin_twins.contract import Arrays, Learnable, Round, Update
from fedtwin_twins.errors import InputError

PlantNodes = Callable[[], Mapping[str, int]]  # returns the node id of each plant that is enrolled at present
Combine = Callable[[Arrays, Sequence[Update], Round, float], Arrays]  # takes and returns what `aggregate` does

RESULT_STAGE: Final = "result"
_REVERSED: Final = "its updates contradict each other, as if reversed"
_MASKED_ONLY: Final = 'it shares only masked sums, and the others have sharing = "open"'


def server_app(
    learnable: Learnable,
    run: FederationRun,
    shared: Arrays,
    plants: PlantNodes,
    rules: RoundRules,
    save: Callable[[FederationRun, Arrays], None],
    wire: WireFormat = messages,
    combine: Combine = aggregate,
) -> ServerApp:
    """Return the ServerApp that holds the rounds which `run` has not held yet, and adds their logs to it.

    `shared` is the model after the run's last round, or the starting model of a new run. `save` is called with the run
    and the model after each round. The app raises `InputError` if a round fails. That is a `PlantsAbsentError` if a new
    app can go on with the run once those plants are back. `combine` gets the open updates that pass their checks.
    """
    app = ServerApp()
    rounds = [(stage, number) for stage in learnable.stages for number in range(stage.rounds)]

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        holder = _RoundHolder(grid, run, shared, plants, rules, wire, combine)
        for index, (stage, number) in list(enumerate(rounds))[len(run.rounds) :]:
            run.rounds.append(holder.hold(Round(stage, number, run.strategy, run.seed * len(rounds) + index)))
            save(run, holder.model)
        try:
            run.rounds.append(holder.deliver_result())
        finally:
            save(run, holder.model)

    return app


@dataclass
class _RoundHolder:
    """The state that the rounds of one ServerApp pass on to each other."""

    grid: Grid
    run: FederationRun
    model: Arrays
    plants: PlantNodes
    rules: RoundRules
    wire: WireFormat
    combine: Combine
    _masked_rounds: MaskedRounds | None = None
    _previous_model: Arrays = field(default_factory=dict)
    _previous_updates: dict[str, Update] = field(default_factory=dict)

    def hold(self, asked: Round) -> RoundLog:
        """Hold one round, move `model` on, and return the round's log."""
        began_s, request = time.monotonic(), self._request(asked.seed, asked.stage.name, asked.number)
        if self._masked_rounds is None:
            # A plant that was late or sent reversed updates stays out for the rest of the run. One that hangs would
            # otherwise cost every round its time-out.
            logs = self.run.rounds
            barred = {name: why for log in logs for name, why in log.dropped.items() if why in (LATE, _REVERSED)}
            answers = self._ask({name: request for name in self.plants() if name not in barred}, self.model)
            answers.dropped |= barred
            # One or two plants that ask for masks cannot hold a run, and must not stop that of the open plants.
            self.run.masked |= not logs and len(answers.masked) >= (MIN_MASKED_PLANTS if answers.updates else 1)
            if not self.run.masked:
                return self._combine_open_updates(asked, answers, began_s)
            self._masked_rounds = MaskedRounds(self._ask, answers)
        total, answers = self._masked_rounds.hold(request, self.model, asked)
        self.model = aggregate(self.model, [total] if total else [], asked)
        self.run.simulated |= answers.simulated
        self.run.repeats_heats = any(reply.repeats_heats for reply, _ in answers.masked.values())
        names, left_out = sorted(self._masked_rounds.plants), self._masked_rounds.left_out
        seconds = time.monotonic() - began_s
        return RoundLog(asked.stage.name, seconds, {}, [], [] if total else names, left_out, names if total else [])

    def deliver_result(self) -> RoundLog:
        """Send the model to each plant that does not have it yet, unless no plant had anything to learn from."""
        began_s, run = time.monotonic(), self.run
        partners = {name for log in run.rounds for name in log.masked}
        if run.masked and not partners:
            raise InputError("the run gave no model: in no stage did three plants have an update from new heats")
        learnt = partners or any(log.shares for log in run.rounds)
        waiting = [name for name in self.plants() if name not in run.delivered_to] if learnt else []
        answers = self._ask(dict.fromkeys(waiting, self._request(run.seed)), self.model)
        run.delivered_to += answers.without_update
        if absent := [name for name in answers.absent if name in partners]:
            raise PlantsAbsentError(f"not all the partners have the result{answers.reasons}", absent)
        return RoundLog(RESULT_STAGE, time.monotonic() - began_s, {}, [], [*run.delivered_to], answers.dropped)

    def _combine_open_updates(self, asked: Round, answers: RoundAnswers, began_s: float) -> RoundLog:
        """Leave out the updates that fail a check, combine the rest into `model`, and return the round's log."""
        model, stage, rules = self.model, asked.stage, self.rules
        answers.dropped |= dict.fromkeys(answers.masked, _MASKED_ONLY)
        for name, update in answers.updates.items():
            if why := update_fault(model, update, asked):
                answers.dropped[name] = why
            elif asked.number and update.gradient.size and name in self._previous_updates:
                moved = model[stage.name] - self._previous_model[stage.name]
                if gradient_is_reversed(stage, moved, self._previous_updates[name], update):
                    answers.dropped[name] = _REVERSED
        answers.dropped |= outlying_updates(model, _accepted_updates(answers), asked)
        accepted = _accepted_updates(answers)
        if len(accepted) < rules.quorum:
            message = f"round {len(self.run.rounds) + 1} misses the quorum of {rules.quorum}, with {len(accepted)}"
            message += answers.reasons + "".join(f"; {name}: too few heats" for name in answers.without_update)
            offline = [name for name in answers.absent if answers.dropped[name] != LATE]
            raise PlantsAbsentError(message, offline) if offline else InputError(message)
        self._previous_model, self._previous_updates = model, accepted
        self.model = self.combine(model, list(accepted.values()), asked, rules.weight_cap)
        claimed, granted = update_weights(list(accepted.values()), asked, rules.weight_cap)
        shares = dict(zip(accepted, (granted / (granted.sum() or 1)).tolist(), strict=True))
        capped = [name for name, cut in zip(accepted, granted < claimed, strict=True) if cut]
        self.run.simulated |= answers.simulated
        return RoundLog(stage.name, time.monotonic() - began_s, shares, capped, answers.without_update, answers.dropped)

    def _ask(self, requests: Mapping[str, CoordinatorRequest], shared: Arrays) -> RoundAnswers:
        return ask_plants(self.grid, self.plants(), requests, shared, self.rules.timeout_s, self.wire)

    def _request(self, seed: int, stage: str | None = None, number: int = 0) -> CoordinatorRequest:
        run = self.run
        return CoordinatorRequest(
            run=f"{run.number} {run.started}", twin=run.twin, version=run.version, seed=seed, strategy=run.strategy,
            stage=stage, number=number, simulated=run.simulated,
        )  # fmt: skip


def _accepted_updates(answers: RoundAnswers) -> dict[str, Update]:
    return {name: update for name, update in answers.updates.items() if name not in answers.dropped}
