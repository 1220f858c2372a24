"""`federate`: several plants learn together in one process, and each decides for itself what it keeps."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from fedtwin.catalogue import load_twin
from fedtwin.learning.history import examples_of
from fedtwin.model_versions import in_use
from fedtwin.plant import Plant, open_plant
from fedtwin.progress import Progress, quiet
from fedtwin.sharing.membership import Member, PlantOutcome
from fedtwin_federation.client import FAILED, Participant, client_app
from fedtwin_federation.internals import run_in_process
from fedtwin_federation.runs import Run, new_run
from fedtwin_federation.server import server_app
from fedtwin_federation.settings import Rules
from fedtwin_twins.contract import Arrays, Examples, Strategy, Twin
from fedtwin_twins.errors import InputError

_FIRST_NODE: Final = 2  # 1 is the server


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
    run = new_run(chosen, strategy, seed)
    if len({Path(directory).resolve() for directory in directories}) != len(directories) or len(directories) < 2:
        raise InputError("a federation needs two plant folders or more, each named once")
    with ExitStack() as stack:
        plants = [stack.enter_context(open_plant(directory)) for directory in directories]
        run.simulated = any(plant.config.simulated for plant in plants)
        histories = [examples_of(plant, chosen, progress) for plant in plants]
        if not any(map(len, histories)):
            raise InputError(f"none of these plants has heats that {chosen.name} can learn from: run `fedtwin import`")
        members = [_member(plant, chosen, examples, gate) for plant, examples in zip(plants, histories, strict=True)]
        hold_rounds(chosen, run, members, progress)
        outcomes = []
        for number, (member, examples) in enumerate(zip(members, histories, strict=True)):
            outcome = member.outcome or PlantOutcome(
                member.plant.config.name,
                len(examples.groups),
                reason="got no model",
                in_use=in_use(member.plant, chosen).label,
            )
            why = next((log.dropped[str(number)] for log in run.rounds if str(number) in log.dropped), None)
            outcomes.append(replace(outcome, dropped=member.cause if why == FAILED else why))
    if all(outcome.version is None for outcome in outcomes):
        reasons = {outcome.dropped for outcome in outcomes if outcome.dropped}
        raise InputError(f"the federation gave no model: {'; '.join(reasons) or 'too few heats'}")
    return FederationReport(chosen.name, strategy, run.planned_rounds - 1, run.simulated, outcomes)


def hold_rounds(twin: Twin, run: Run, members: Sequence[Participant[Twin]], progress: Progress = quiet) -> None:
    """The run's log names each member by its index."""
    nodes = {str(index): _FIRST_NODE + index for index in range(len(members))}

    def report(run: Run, _: Arrays) -> None:
        progress(run.next_step)

    # Whoever holds all the folders needs no quorum to keep one plant's update from another.
    server = server_app(twin, run, twin.start(run.seed), lambda: nodes, Rules(quorum=0), report)
    run_in_process(server, client_app(lambda context: members[context.node_id - _FIRST_NODE]), list(nodes.values()))


def _member(plant: Plant, twin: Twin, examples: Examples, gated: bool) -> Member:
    return Member(plant, "this machine", lambda _: twin, lambda *_: examples, gated)
