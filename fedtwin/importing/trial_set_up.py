"""The work behind the page Set-up: draft a plant from uploaded files, apply a person's corrections, and score it.

All of it happens in temporary folders, so the plant that is being served is not touched.
"""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Final

from fedtwin.child_process import SendToParent
from fedtwin.importing.drafted_plant_toml import CheckedDraft, checked_draft, trial_plant
from fedtwin.installed_twins import twins_of
from fedtwin.learning.evaluating import Evaluation, evaluate
from fedtwin_connectors.drafting.file_samples import samples_of
from fedtwin_connectors.drafting.plant_draft import NO_LOG, Answers, source_names
from fedtwin_connectors.drafting.source_draft import SourceDraft
from fedtwin_connectors.format_settings import Spelling
from fedtwin_twins.errors import InputError

MOST_BYTES: Final = 30_000_000  # of all files together


@dataclass(frozen=True)
class SetUpRequest:
    """The uploaded files, and what a person has said about them."""

    plant_name: str
    files: Mapping[str, bytes]
    process: str | None = None
    spelling: Spelling = field(default_factory=Spelling)
    heat_columns: Mapping[str, str] = field(default_factory=dict)  # by source; "" for none
    answers: Answers = field(default_factory=dict)
    with_scores: bool = False


@dataclass(frozen=True)
class SetUpResult:
    """The draft, what its trial showed, and the scores if they were asked for."""

    plant_toml: str
    findings: list[str]
    sources: list[SourceDraft]
    headers: dict[str, list[str]]  # of each source, all that could be the heat number
    heat_columns: dict[str, str]
    processes: list[str]
    scores: dict[str, Evaluation]  # by twin


def try_set_up(send: SendToParent, request: SetUpRequest) -> None:
    """Send a `SetUpResult`, or the `InputError` that prevents one. This runs in a child process."""
    try:
        with tempfile.TemporaryDirectory(prefix="fedtwin-set-up-") as scratch:
            send(_set_up(request, Path(scratch)))
    except InputError as error:
        send(InputError(str(error).replace(f"{scratch}/", "")))


def _set_up(request: SetUpRequest, folder: Path) -> SetUpResult:
    samples = [
        sample for name in _saved(request.files, folder) for sample in samples_of(name, folder / name, request.spelling)
    ]
    names = source_names(samples)
    for sample, name in names.items():
        if name in request.heat_columns:
            sample.use_as_heat(request.heat_columns[name] or None)
    checked = checked_draft(samples, folder, request.process, request.answers)
    findings = (
        checked.findings if checked.draft.units else [f"These files are {NO_LOG}. Choose one, or name the columns."]
    )
    scores, refusals = _scores(checked, folder) if request.with_scores and checked.draft.units else ({}, [])
    return SetUpResult(
        checked.toml_text(request.plant_name, Path()),
        [*findings, *refusals, *checked.draft.lists.remarks[:5]],
        checked.draft.sources,
        {name: [*filter(None, [sample.heat]), *sample.texts, *sample.numbers] for sample, name in names.items()},
        {name: sample.heat or "" for sample, name in names.items()},
        list(dict.fromkeys(process.name for process in checked.draft.units.values())),
        scores,
    )


def _saved(files: Mapping[str, bytes], folder: Path) -> list[str]:
    """Write the files into the folder, without any folders that their names may have, and return those names."""
    names = [PureWindowsPath(name).name for name in files]
    if len(set(names)) < len(names) or {"", ".."} & set(names):
        raise InputError("each file needs a name of its own")
    try:
        for name, contents in zip(names, files.values(), strict=True):
            (folder / name).write_bytes(contents)
    except (OSError, ValueError):
        raise InputError(f"{name!r} cannot be the name of a file") from None
    return names


def _scores(checked: CheckedDraft, folder: Path) -> tuple[dict[str, Evaluation], list[str]]:
    """Return the scores of each twin that has enough heats, and for each other the reason."""
    scores, refusals = {}, []
    with trial_plant(checked.draft, folder) as plant:
        for process in dict.fromkeys(each.name for each in checked.draft.units.values()):
            for twin in twins_of(process):
                try:
                    scores[twin.name] = evaluate(plant, twin)
                except InputError as error:
                    refusals.append(f"{twin.name} was not scored: {str(error).partition('. ')[0]}.")
    return scores, refusals
