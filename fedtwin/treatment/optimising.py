"""`optimise`: the best schedule or recipe for a specification, with or without a plant."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Final, get_args

import pandas as pd
from pydantic import ValidationError

from fedtwin.catalogue import load_twin, twin_names
from fedtwin.spreadsheet import as_text
from fedtwin_twins.contract import Model, Twin
from fedtwin_twins.errors import InputError
from fedtwin_twins.events import concat_events
from fedtwin_twins.heat_treatment.optimise import Optimum, solve
from fedtwin_twins.heat_treatment.problem import Goal, Optimisable, Problem, Range
from fedtwin_twins.heats import gather_heats
from fedtwin_twins.plant import PlantDescription, Unit

_HEADER: Final = ["kind", "name", "value", "unit", "low", "high", "least", "most"]
_BETWEEN: Final = re.compile(r"\.\.(?!\.)(?<!\.\.\.)|:|\bto\b|(?<=\d)\s*[-\N{EN DASH}]\s*(?=\d)")


@dataclass(frozen=True)
class Question:
    """A twin's problem for one part, and the limits that the user gave."""

    twin: str
    model: str
    part: dict[str, Any]
    problem: Problem
    wanted: dict[str, Range]


def optimise(
    twin: str | Twin,
    given: Mapping[str, Any] | None = None,
    *,
    directory: str | Path | None = None,
    least: str | None = None,
    most: str | None = None,
    against: str | None = None,
    margin: float = 1.0,
    table: str | Path | None = None,
    settings: Sequence[str] = (),
    results: Sequence[str] = (),
    part: Sequence[str] = (),
    micrographs: str | Path | None = None,
    output: str | Path | None = None,
    seed: int = 0,
) -> Optimum:
    """The best schedule by the plant's model in use or, with no `directory`, by the published priors.

    `given` has the part, the specification and the furnace's limits, by name. A limit is a pair with None for an open
    side, or a text such as "230..280" or "230.."; one number fixes a setting. `against` names the second axis of the
    Pareto front, as "most:NAME" or "least:NAME". `recipe` may learn from a `table` with the columns `settings`,
    `results` and `part`. `recrystallisation` retrieves the nearest image that the table `micrographs` lists.
    """
    chosen, left_out = load_twin(twin), list[str]()
    if micrographs and chosen.name != "recrystallisation":
        raise InputError("only recrystallisation retrieves micrographs")
    if table or settings or results or part:
        if chosen.name != "recipe" or directory is not None or not table:
            raise InputError("a table and its columns go together, with recipe and in place of a plant")
        from fedtwin.treatment.trials import model_of_table

        model, left_out = model_of_table(Path(table), settings, results, part, seed)
        asked = pose(chosen, model, Path(table).name, given or {})
    else:
        asked = question(chosen, given, directory)
    found = answer(asked, least=least, most=most, against=against, margin=margin, seed=seed)
    found = replace(found, cautions=[*found.cautions, *left_out])
    if micrographs:
        from fedtwin.treatment.micrographs import nearest_micrograph

        state = (found.best.outputs[name].value for name in ("recrystallised_pct", "grain_size_um"))
        found = replace(found, extras={**found.extras, "micrograph": asdict(nearest_micrograph(micrographs, *state))})
    if output is not None:
        from fedtwin.learning.predicting import write_text

        if any(Path(output).resolve() == Path(each).resolve() for each in (table, micrographs) if each):
            raise InputError(f"{output} is the table that was read: choose another name for the recipe")
        write_text(Path(output), recipe_text(found), Path(directory or Path(output).parent))
    return found


def recipe_text(found: Optimum) -> str:
    """The schedule with what it rests on and what to expect, as CSV."""
    units = {each.name: each.unit for each in found.variables}
    rows: list[tuple[Any, ...]] = [
        ("about", "twin", found.twin),
        ("about", "model", found.model),
        ("about", "verdict", found.headline),
        *(("part", name, value) for name, value in found.part.items() if value not in (None, "")),
        *(("setting", name, value, units[name]) for name, value in found.best.settings.items()),
        *(("result", name, it.value, it.unit, it.low, it.high, *it.limits) for name, it in found.best.outputs.items()),
        *(("caution", "", text) for text in (*found.extrapolation, *found.cautions)),
    ]
    table = pd.DataFrame([[*row, *[None] * (len(_HEADER) - len(row))] for row in rows], columns=_HEADER, dtype=object)
    cells = table.map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else "" if cell is None else str(cell))
    return cells.mask(table.map(lambda cell: isinstance(cell, str)), cells.apply(as_text)).to_csv(index=False)


def question(twin: str | Twin, given: Mapping[str, Any] | None = None, directory: str | Path | None = None) -> Question:
    chosen = load_twin(twin)
    if not isinstance(chosen, Optimisable):
        raise InputError(f"{chosen.name} has no schedule to optimise; these have: {', '.join(optimisable_twins())}")
    before = [model_in_use(load_twin(name), directory)[0] for name in getattr(chosen, "follows", ())]
    return pose(chosen, *model_in_use(chosen, directory), given or {}, *before)


def optimisable_twins() -> list[str]:
    return [name for name in twin_names() if isinstance(load_twin(name), Optimisable)]


def model_in_use(twin: Twin, directory: str | Path | None) -> tuple[Model, str]:
    """The model and its label. With no plant, the published priors."""
    if directory is None:
        nowhere = PlantDescription(units={"": Unit(process=twin.process)})
        return twin.fit(twin.prepare(gather_heats(concat_events([]), [], twin.longest_gap_ms), nowhere), 0), "priors"
    from fedtwin.model_versions import in_use
    from fedtwin.plant import open_plant

    with open_plant(directory) as plant:
        version = in_use(plant, twin)
    return version.model, version.label + " (simulated)" * version.provenance.simulated


def pose(twin: Any, model: Model, label: str, given: Mapping[str, Any], *before: Model) -> Question:
    """Sort what is given into the part's description and limits. Names match in any letter case."""
    fields = {name.casefold(): name for name in twin.part.model_fields}
    given = {name.strip(): value for name, value in given.items() if value is not None and value != ""}
    if twin.part.model_config.get("extra") == "allow":
        fields |= {name.casefold(): name for name, value in given.items() if _is_word(name, value)}
        fields |= {name.casefold(): name for name in model.notes.get("words", ())}  # a word may be 7075
    told = {fields[name.casefold()]: given[name] for name in given if name.casefold() in fields}
    for name in told.keys() & twin.part.model_fields.keys():
        words = (each for each in get_args(twin.part.model_fields[name].annotation) if isinstance(each, str))
        told[name] = {word.casefold(): word for word in words}.get(
            "_".join(str(told[name]).casefold().split()), told[name]
        )
    usual = twin.usual_part(model, told) if hasattr(twin, "usual_part") else {}
    try:
        part = twin.part(**{name: usual[name] for name in fields.values() if name in usual} | told)
    except ValidationError as error:
        faults = (
            (*map(str, fault["loc"][:1]), "is missing" if fault["type"] == "missing" else fault["msg"])
            for fault in error.errors()
        )
        raise InputError("; ".join(": ".join(fault).replace("Value error, ", "") for fault in faults)) from None
    problem = twin.problem(model, part, *before)
    wanted = {
        _known(name, problem, list(fields.values())): limits(name, value)
        for name, value in given.items()
        if name.casefold() not in fields
    }
    if len(wanted) + len(told) < len(given):
        raise InputError("a name is given twice, in different letter case")
    for name, (low, high) in wanted.items():
        if name in problem.outputs and low == high:
            raise InputError(f"{name} is a result, so give a range: {low:g}.. for at least, ..{low:g} for at most")
    return Question(twin.name, label, part.model_dump(mode="json"), problem, wanted)


def answer(
    asked: Question,
    *,
    least: str | None = None,
    most: str | None = None,
    against: str | None = None,
    margin: float = 1.0,
    seed: int = 0,
) -> Optimum:
    if least and most:
        raise InputError("choose one goal, the least or the most of something; `against` gives the trade-off")
    goal = Goal(_known(name, asked.problem), bool(most)) if (name := least or most) else None
    trade_off = None
    if against:
        sense, _, name = against.partition(":")
        if sense not in ("least", "most") or not name:
            raise InputError(f"{against!r} has no direction: write least:NAME or most:NAME")
        trade_off = Goal(_known(name, asked.problem), sense == "most")
    found = solve(asked.problem, asked.wanted, goal=goal, trade_off=trade_off, margin=margin, seed=seed)
    return replace(found, twin=asked.twin, model=asked.model, part=asked.part)


def limits(name: str, value: Any) -> Range:
    """The least and the most that a number, a pair or a text allows."""
    sides = _BETWEEN.split(value) if isinstance(value, str) else value if isinstance(value, tuple | list) else [value]
    try:
        numbers = [None if side is None or not str(side).strip() else float(side) for side in sides]
    except (TypeError, ValueError):
        numbers = []
    known = [number for number in numbers if number is not None]
    if len(numbers) > 2 or not known or not all(map(math.isfinite, known)):
        raise InputError(f"{name}: {value!r} is no number or range; write 2.5, 230..280, 230.. or ..280")
    if known[0] > known[-1]:
        raise InputError(f"{name}: the lower limit {known[0]:g} is above the upper limit {known[-1]:g}")
    return numbers[0], numbers[-1]


def _is_word(name: str, value: Any) -> bool:
    try:
        return not limits(name, value)
    except InputError:
        return isinstance(value, str)


def _known(name: str, problem: Problem, others: list[str] | None = None) -> str:
    groups = {"part": others, "settings": [each.name for each in problem.variables], "results": list(problem.outputs)}
    names = [*(groups["settings"] or ()), *problem.outputs]
    for known in sorted(names, key=lambda known: known != name):  # T and t may both be there
        if known.casefold() == name.strip().casefold():
            return known
    listed = "; ".join(f"{title}: {', '.join(names)}" for title, names in groups.items() if names)
    raise InputError(f"{name!r} is not known here. The names are, for {listed}")
