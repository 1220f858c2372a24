"""The coordinator's side of a masked run: it passes the plants' keys and sealed weights on, and adds up their replies.

`masked_plant` describes the steps. Nothing here protects a plant, since each plant checks the rules by itself. The
checks here give a failed run a clear reason, and keep a spoilt sum from becoming a model.
"""

from collections.abc import Callable, Mapping

import numpy as np

from fedtwin_federation.aggregation import update_fault, uses_gradients
from fedtwin_federation.masked_sums import summed_update
from fedtwin_federation.masks import NoiseError
from fedtwin_federation.messages import MASKED_WORDS, CoordinatorRequest, MaskingStep
from fedtwin_federation.plant_answers import PlantsAbsentError, RoundAnswers
from fedtwin_twins.contract import Arrays, Round, Update
from fedtwin_twins.errors import InputError

Ask = Callable[[Mapping[str, CoordinatorRequest], Arrays], RoundAnswers]  # sends each named plant its request


class MaskedRounds:
    """The rounds that are held under one set of fresh keys, which the plants have `announced`.

    The methods raise `PlantsAbsentError` if a plant is away, and `InputError` if one refuses or the sum is not valid.
    """

    def __init__(self, ask: Ask, announced: RoundAnswers) -> None:
        by_name = {name: reply.announcement for name, (reply, _) in announced.masked.items() if reply.announcement}
        announced.dropped |= dict.fromkeys([*announced.updates, *announced.without_update], 'it has sharing = "open"')
        expected = max((each.terms.plants for each in by_name.values()), default=1)
        if len(by_name) < expected:
            raise _failure(f"a masked run needs all the partners, and has {len(by_name)}", announced)
        self.plants = sorted(by_name, key=lambda name: by_name[name].plant)
        self.left_out = announced.dropped
        self._ask, self._announcements = ask, tuple(by_name[name] for name in self.plants)
        self._weighed_stage: str | None = None
        self._sealed_for: dict[str, tuple[str, ...]] = {}  # what the last step left to pass on to each plant

    def hold(self, request: CoordinatorRequest, shared: Arrays, asked: Round) -> tuple[Update | None, RoundAnswers]:
        """Hold one round. Return the sum of the updates, which is None if nobody added one, and the replies."""
        if self._weighed_stage is None:
            self._step("heats", request.model_copy(update={"announcements": self._announcements}), shared)
        if uses_gradients(asked) or self._weighed_stage != asked.stage.name:
            self._step("weight", request, shared)
            self._weighed_stage = asked.stage.name
        answers = self._step("sum", request, shared)
        masked = [arrays.get(MASKED_WORDS, np.zeros(0)) for _, arrays in answers.masked.values()]
        try:
            total = summed_update(shared, masked, asked)
        except NoiseError as error:
            raise InputError(f"the masked sum is noise, from a plant that cannot be named: {error}") from None
        if total and (fault := update_fault(shared, total, asked)):
            raise InputError(f"the masked sum is not valid, through a plant that cannot be named: {fault}")
        return total, answers

    def _step(self, step: MaskingStep, request: CoordinatorRequest, shared: Arrays) -> RoundAnswers:
        """Send one step to all plants, each with what its partners sealed for it in the step before."""
        requests = {
            name: request.model_copy(update={"masking": step, "sealed": self._sealed_for.get(name, ())})
            for name in self.plants
        }
        answers = self._ask(requests, shared)
        sealed_by = {name: reply.sealed for name, (reply, _) in answers.masked.items()}
        for name in self.plants:
            if name not in sealed_by or len(sealed_by[name]) != (0 if step == "sum" else len(self.plants)):
                answers.dropped.setdefault(name, "its reply is not one of a masked run")
        if answers.dropped:
            raise _failure("a masked run needs all the partners", answers)
        for_each_plant = zip(*(sealed_by[name] for name in self.plants), strict=True)
        self._sealed_for = {} if step == "sum" else dict(zip(self.plants, for_each_plant, strict=True))
        return answers


def _failure(summary: str, answers: RoundAnswers) -> InputError:
    """Return the error for a step that lacks a plant. It is worth repeating if a plant was only away."""
    message = summary + answers.reasons
    return PlantsAbsentError(message, answers.absent) if answers.absent else InputError(message)
