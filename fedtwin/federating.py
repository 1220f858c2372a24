"""`federate`: several plants learn together in one process, and each decides for itself what it keeps."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final, get_args

import numpy as np

from federation.client import Participant, client_app
from federation.grid import run_in_process
from federation.server import RoundLog, server_app
from fedtwin.catalogue import load_twin
from fedtwin.contest import ALONE, Contest
from fedtwin.history import Progress, examples_of, quiet
from fedtwin.plant import open_plant
from fedtwin.registry import PRIORS
from twins.contract import Arrays, Strategy, Twin
from twins.errors import InputError
from twins.heats import Indices
from twins.learning import gate
from twins.learning.gate import HeatErrors

_FIRST_NODE: Final = 2  # 1 is the server
_MOST_WITHHELD_SHARE: Final = 0.75  # so that small plants still have something to teach each other
_FRESH_HEATS_TO_DEFEND: Final = 20


@dataclass(frozen=True)
class PlantOutcome:
    plant: str
    heats: int
    judged_heats: int = 0
    alone_mae: float | None = None  # both on the judged heats, which neither fit saw
    federated_mae: float | None = None
    adopted: bool = False
    reason: str = ""
    version: str | None = None  # of the federated model, adopted or not
    in_use: str = PRIORS
    dropped: str | None = None  # why the plant missed a round, if it did


@dataclass(frozen=True)
class FederationReport:
    twin: str
    strategy: Strategy
    rounds: int
    simulated: bool
    plants: list[PlantOutcome]


def federate(
    twin: str | Twin,
    directories: Sequence[str | Path],
    *,
    strategy: Strategy = "information",
    gate: bool = True,
    seed: int = 0,
    progress: Progress = quiet,
) -> FederationReport:
    """Run the Flower apps over these plants. With `gate=False` every plant adopts the result regardless."""
    chosen = load_twin(twin)
    if strategy not in get_args(Strategy):
        raise InputError(f"there is no strategy {strategy!r}; choose {' or '.join(get_args(Strategy))}")
    if len({Path(directory).resolve() for directory in directories}) != len(directories) or len(directories) < 2:
        raise InputError("a federation needs two plant folders or more, each named once")
    with ExitStack() as stack:
        plants = [stack.enter_context(open_plant(directory)) for directory in directories]
        simulated = any(plant.config.simulated for plant in plants)
        contests = {
            node: Contest(plant, chosen, examples_of(plant, chosen, progress))
            for node, plant in enumerate(plants, _FIRST_NODE)
        }
        outcomes = {node: _unchanged(contest) for node, contest in contests.items()}
        if not any(outcome.heats for outcome in outcomes.values()):
            raise InputError(f"none of these plants has heats that {chosen.name} can learn from: run `fedtwin import`")
        dropped: dict[int, str] = {}

        def receive(node: int, shared: Arrays, seed: int) -> None:
            progress(f"{outcomes[node].plant}: at the gate")
            outcomes[node] = _judge(contests[node], shared, seed, gate, simulated)

        def log(entry: RoundLog) -> None:
            dropped.update(entry.dropped)
            progress(f"round {entry.number} of {entry.of}")

        participants = {
            node: Participant(
                chosen,
                each.examples.without(_withheld(each)),
                partial(receive, node),
                each.plant.config.federation_weight,
            )
            for node, each in contests.items()
        }
        client = client_app(lambda context: participants[context.node_id])
        run_in_process(server_app(chosen, strategy, seed, log), client, list(participants))
    if all(outcome.version is None for outcome in outcomes.values()):
        raise InputError(f"the federation gave no model: {'; '.join(set(dropped.values())) or 'too few heats'}")
    rounds = sum(stage.rounds for stage in chosen.stages)
    results = [replace(outcome, dropped=dropped.get(node)) for node, outcome in outcomes.items()]
    return FederationReport(chosen.name, strategy, rounds, simulated, results)


def _folds(contest: Contest) -> list[Indices]:
    enough = (gate.FEWEST_JUDGED + 0.5) / max(len(contest.examples.groups), 1)
    return gate.folds(contest.examples, most_share=max(_MOST_WITHHELD_SHARE, enough))


def _withheld(contest: Contest) -> Indices:
    return gate.judged(_folds(contest))


def _unchanged(contest: Contest) -> PlantOutcome:
    heats = len(contest.examples.groups)
    return PlantOutcome(contest.plant.config.name, heats, reason="got no model", in_use=contest.incumbent.label)


def _judge(contest: Contest, shared: Arrays, seed: int, gated: bool, simulated: bool) -> PlantOutcome:
    twin, examples, parts = contest.twin, contest.examples, _folds(contest)
    alone = gate.try_out(twin, lambda some: twin.fit(some, seed), examples, parts)
    federated = gate.try_out(twin, lambda some: twin.adapt(shared, some, seed), examples, parts)
    in_use, forced = contest.incumbent.label, "" if gated else "the gate is off"
    defence = _defence(contest, federated.errors)
    version, verdict = contest.settle("federated", federated, {ALONE: alone.errors} | defence, simulated, forced)
    if verdict.adopted:
        in_use = version
    elif defence and gate.decide(alone.errors, defence, [], contest.unproven).adopted:
        # A plant that refuses must end no worse than if it had run `fit` in place of joining.
        own_version, own_verdict = contest.settle("local", alone, defence, contest.plant.config.simulated)
        in_use = own_version if own_verdict.adopted else in_use
    return replace(
        _unchanged(contest),
        judged_heats=len(alone.errors.group),
        alone_mae=alone.errors.mae,
        federated_mae=federated.errors.mae,
        adopted=verdict.adopted,
        reason=verdict.reason,
        version=version,
        in_use=in_use,
    )


def _defence(contest: Contest, challenger: HeatErrors) -> dict[str, HeatErrors]:
    """The errors of the model in use, on those of the judged heats that it was not fitted to."""
    version, fresh = contest.incumbent, np.intersect1d(contest.fresh, challenger.group)
    if version.origin == "local" and len(fresh) < _FRESH_HEATS_TO_DEFEND:
        return {}  # the local refit stands in for it
    if version.origin == "federated" and version.provenance.digest == contest.digest:
        return {version.label: replace(challenger, total=np.array(version.provenance.heat_errors))}
    return {version.label: contest.incumbent_errors(fresh)}
