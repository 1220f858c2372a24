"""The record of a run, and its checkpoint: a safetensors file of the shared arrays, with the record in its header."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Final, get_args

from pydantic import TypeAdapter
from safetensors import safe_open

from fedtwin_federation.records import to_bytes
from fedtwin_twins.contract import Arrays, Learnable, Strategy
from fedtwin_twins.errors import InputError


@dataclass(frozen=True)
class RoundLog:
    stage: str
    seconds: float
    shares: dict[str, float]  # of the weight, by plant
    capped: list[str]  # those that claimed more
    without_update: list[str]  # those with too few heats; in the last round, those that took the result
    dropped: dict[str, str]  # by plant, the reason


@dataclass
class Run:
    number: int
    started: str
    twin: str
    version: int
    strategy: Strategy
    seed: int
    planned_rounds: int  # with the last, which delivers the result
    simulated: bool = False
    rounds: list[RoundLog] = field(default_factory=list)
    stopped: str = ""  # why it was given up

    @property
    def finished(self) -> bool:
        return len(self.rounds) == self.planned_rounds

    @property
    def next_step(self) -> str:
        number = len(self.rounds) + 1
        return (
            f"round {number} of {self.planned_rounds - 1}" if number < self.planned_rounds else "at the plants' gates"
        )


_FORM: Final = TypeAdapter(Run)


def new_run(learnable: Learnable, strategy: Strategy, seed: int, number: int = 1) -> Run:
    if strategy not in get_args(Strategy):
        raise InputError(f"there is no strategy {strategy!r}; choose {' or '.join(get_args(Strategy))}")
    if not 0 <= seed <= 2**32:
        raise InputError(f"the seed must be from 0 to {2**32}")
    started, rounds = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", sum(stage.rounds for stage in learnable.stages)
    return Run(number, started, learnable.name, learnable.version, strategy, int(seed), rounds + 1)


def checkpoint_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.safetensors"


def save_checkpoint(folder: Path, run: Run, shared: Arrays) -> None:
    with (draft := folder / "draft").open("wb") as file:
        file.write(to_bytes(shared, {"run": _FORM.dump_json(run).decode()}))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(checkpoint_path(folder, run.number))


def read_runs(folder: Path, newest: int | None = None) -> list[Run]:
    """The newest first."""
    runs = []
    for path in sorted(folder.glob("*.safetensors"), reverse=True)[:newest]:
        with safe_open(path, "numpy") as file:
            runs.append(_FORM.validate_json(file.metadata()["run"]))
    return runs
