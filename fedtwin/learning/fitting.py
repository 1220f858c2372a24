"""`fit`: a twin learns from one plant alone."""

from dataclasses import dataclass, field
from pathlib import Path

from fedtwin.catalogue import load_twin
from fedtwin.learning.contest import Contest, contest_of
from fedtwin.learning.history import examples_of, require_heats
from fedtwin.model_versions import fitted_before, in_use
from fedtwin.plant import open_plant
from fedtwin.progress import Progress, quiet
from fedtwin_twins.contract import FittedParameter, Twin
from fedtwin_twins.learning import gate


@dataclass(frozen=True)
class FitReport:
    twin: str
    heats: int
    version: str
    mae: float | None  # on the heats that the gate judged
    adopted: bool
    reason: str
    in_use: str
    simulated: bool
    parameters: list[FittedParameter] = field(default_factory=list)  # of the model in use, if the twin lists them


def fit(directory: str | Path, twin: str | Twin, *, seed: int = 0, progress: Progress = quiet) -> FitReport:
    """Fit on this plant's heats, and put the result in use if it passes the gate."""
    chosen = load_twin(twin)
    with open_plant(directory) as plant:
        examples = examples_of(plant, chosen, progress)
        require_heats(plant, chosen, examples, gate.FEWEST_JUDGED)
        progress(f"fitting {len(examples.groups):,} heats")
        return fit_alone(contest_of(plant, chosen, examples), seed)


def fit_alone(contest: Contest, seed: int) -> FitReport:
    twin, examples, used = contest.twin, contest.examples, contest.incumbent.label
    simulated = contest.plant.config.simulated
    if before := fitted_before(contest.plant, twin, contest.digest):
        # Trying the same heats again and again would let a lucky fit through.
        version, mae, verdict = before[0], before[1].mae, gate.Verdict(False, f"no new heats since {before[0]}")
    else:
        # Mended data bring no new heats. The model in use is then judged on heats that it knows, which favours it.
        parts = gate.folds(examples, contest.fresh if len(contest.fresh) >= gate.FEWEST_JUDGED else None)
        challenger = gate.try_out(twin, lambda some: twin.fit(some, seed), examples, parts)
        rivals = {used: contest.incumbent_errors(gate.judged(parts))}
        version, verdict = contest.settle("local", challenger, rivals, simulated)
        mae = challenger.errors.mae
    now_used = version if verdict.adopted else used
    listed = [FittedParameter(**each) for each in in_use(contest.plant, twin).model.notes.get("parameters", [])]
    return FitReport(
        twin.name, len(examples.groups), version, mae, verdict.adopted, verdict.reason, now_used, simulated, listed
    )
