"""The `recipe` twin: any settings against any results, with no physics."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Final

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ConfigDict

from fedtwin_twins.contract import Arrays, Examples, Floats, Model, Prediction, Round, Update
from fedtwin_twins.errors import InputError
from fedtwin_twins.heat_treatment.batches import OPTIONAL, BatchState, BatchTwin, Input, Result, Schema
from fedtwin_twins.heat_treatment.problem import Curve, Goal, Problem, Variable
from fedtwin_twins.heat_treatment.surrogate import blend, safe_bounds, shared_network
from fedtwin_twins.heat_treatment.surrogate.blend import Check, Surrogate
from fedtwin_twins.heats import Heats
from fedtwin_twins.learning.intervals import interval
from fedtwin_twins.learning.network import weights_of
from fedtwin_twins.plant import PlantDescription, Section

Settings = Mapping[str, NDArray[Any]]  # a column of numbers, or of texts, for each name

MOST_SETTINGS: Final = 100
MOST_RESULTS: Final = 20
_MOST_CHOICES: Final = 20  # a text with more is an order number or a remark
_UNKNOWN: Final = 1e6  # the half width for a result that no batch has shown
_CURVE_POINTS: Final = 41


class Choices(Section):
    """The settings that are words, such as `medium=oil`. By default each is the newest batch's."""

    model_config = ConfigDict(extra="allow")


class RecipeTwin(BatchTwin):
    name = process = "recipe"
    version, tolerance, error_unit = 1, 1.0, "tolerances"
    stages = (shared_network.STAGE,)
    part = Choices

    def __init__(self, schema: Schema | None = None) -> None:
        self._schema = schema
        self._last: tuple[Model, dict[str, Surrogate]] | None = None

    def schema_of(self, heats: Heats, plant: PlantDescription) -> Schema:
        """Every setting is an input, and every measurement but the furnace's a result."""
        if self._schema:
            return self._schema
        events = heats.events.assign(key=heats.events["name"].map(str.casefold))
        settings = events[heats.is_a("setting")].groupby("key", observed=True)
        numbers, texts, of_part = [], [], []
        for _, rows in settings:
            name = min(rows["name"].unique())
            if rows["value"].notna().mean() >= 0.5:
                numbers.append(Input(name, default=OPTIONAL))
            elif rows["text"].nunique() <= _MOST_CHOICES:
                texts.append(name)
            else:
                continue
            of_part += [name] * bool((rows["where"] == "part").any())
        measured = events[
            heats.is_a("measurement") & (events["where"] != "furnace") & (events["key"] != "temperature_c")
        ]
        results = [
            Result(min(rows["name"].unique()), float(f"{np.nan_to_num(rows['value'].std()) / 4:.1g}") or 1.0, "")
            for key, rows in measured.groupby("key", observed=True)
            if key not in settings.groups
        ]
        return Schema(tuple(numbers), tuple(results), tuple(of_part), tuple(texts))

    def prepare(self, heats: Heats, plant: PlantDescription) -> Examples:
        schema = self.schema_of(heats, plant)
        return replace(BatchTwin.prepare(RecipeTwin(schema), heats, plant), labels=schema.group_by)

    def follow(self, model: Model, heat: Heats, plant: PlantDescription, as_of_ms: int, /) -> BatchState:
        """A running batch has no results yet, so their names are the model's."""
        own = self.schema_of(heat, plant)
        bound = RecipeTwin(replace(own, results=tuple(Result(name, 1.0, "") for name in model.notes["checks"])))
        bound._last = model, self._surrogates(model)
        return BatchTwin.follow(bound, model, heat, plant, as_of_ms)

    def start(self, seed: int) -> Arrays:
        return shared_network.start(seed)

    def fit(self, examples: Examples, seed: int) -> Model:
        return self.adapt({}, examples, seed)

    def update(self, shared: Arrays, examples: Examples, asked: Round) -> Update:
        settings = _as_numbers(examples.inputs)
        return shared_network.update(shared, settings, examples.name, examples.measured, len(examples.groups), asked)

    def adapt(self, shared: Arrays, examples: Examples, seed: int) -> Model:
        return fitted(examples.inputs, examples.labels, examples.name, examples.measured, seed, shared)

    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        return self.expected(model, examples.inputs, examples.name)

    def expected(self, model: Model, settings: Settings, names: NDArray[np.object_]) -> Prediction:
        inputs = _inputs(settings, model.notes["columns"], names, weights_of(model.arrays))
        value, half_width = np.zeros(len(names)), np.full(len(names), _UNKNOWN)
        if weights_of(model.arrays):
            value = np.sinh(np.clip(inputs[:, -1], -20, 20))
            half_width = 1 + np.abs(value)
        for name, each in self._surrogates(model).items():
            if (rows := np.array([it.casefold() == name.casefold() for it in names], bool)).any():
                value[rows], half_width[rows] = each.predict(inputs[rows])
        return interval(value, half_width, model, names)

    def faults(self, model: Model, examples: Examples, /) -> list[str]:
        return []

    def problem(self, model: Model, part: Choices, /) -> Problem:
        checks = {name: Check(**each) for name, each in model.notes["checks"].items()}
        if not checks:
            raise InputError(
                "recipe knows nothing before it has seen trials: name a table with --table, --settings and --results,"
                " or a plant where `fedtwin fit recipe` has put a model in use"
            )
        table = pd.DataFrame(model.arrays["tried"], columns=model.notes["columns"])
        words = _chosen(model, part.model_dump())
        numeric = [name for name in model.notes["numeric"] if table[name].notna().any()]
        of_part = [name for name in numeric if name in model.notes["of_part"]]
        if not numeric:
            raise InputError("none of the settings is a number, so there is nothing to search")
        with_word = table[list(_as_numbers(_words(words, 1)))] == 1
        table = table[numeric].fillna(table[of_part].median())
        variables, filled = safe_bounds.of_trials(table), table.fillna(table.median())

        def evaluate(settings: Mapping[str, Floats]) -> dict[str, Prediction]:
            count = len(settings[numeric[0]])
            given = {**settings, **_words(words, count)}
            return {name: self.expected(model, given, np.full(count, name, object)) for name in checks}

        (first, *others), tried = checks, table[with_word.all(axis=1)].dropna().drop_duplicates()
        return Problem(
            variables,
            dict.fromkeys(checks, ""),
            evaluate,
            Goal(first, most=True),
            Goal(others[0], most=True) if others else None,
            curves=lambda best: _curves([it for it in variables if it.name not in of_part], best, evaluate),
            cautions=lambda best: [
                *(_verdict(name, check) for name, check in checks.items() if not check.beats_mean),
                *safe_bounds.strays(filled, best),
                *(f"{name} is taken as {word}" for name, word in words.items() if name not in part.model_dump()),
            ],
            extras=lambda _: {"checks": model.notes["checks"]},
            tried={name: tried[name].to_numpy() for name in numeric},
            doubted=tuple(name for name, check in checks.items() if not check.beats_mean),
            placed=partial(safe_bounds.for_material, table, of_part, with_word),
        )

    def _surrogates(self, model: Model) -> dict[str, Surrogate]:
        """Kept from call to call, since each factorises its covariance on first use."""
        last = self._last
        if last is None or last[0] is not model:
            arrays = [(*key.partition("/")[::2], array) for key, array in model.arrays.items()]
            found = {
                name: Surrogate({key: array for owner, key, array in arrays if owner == str(index)})
                for index, name in enumerate(model.notes["results"])
            }
            last = self._last = model, found
        return last[1]


def fitted(
    settings: Settings, of_part: Sequence[str], names: NDArray[np.object_], measured: Floats, seed: int, shared: Arrays
) -> Model:
    """From a row for each reading, oldest first. `of_part` names the settings that describe the part."""
    numbers, results = _as_numbers(settings), list(dict.fromkeys(names))
    if len(settings) > MOST_SETTINGS or len(results) > MOST_RESULTS:
        raise InputError(f"recipe takes at most {MOST_SETTINGS} settings and {MOST_RESULTS} results")
    if results and not numbers:
        raise InputError("recipe found results but no settings: give each batch its values as `setting` events")
    inputs, arrays, checks = _inputs(settings, list(numbers), names, shared), dict(shared), {}
    is_part = [column in of_part or column.partition("=")[0] in of_part for column in numbers] + [False] * bool(shared)
    for index, name in enumerate(results):
        found, check = blend.fit(inputs[names == name], np.array(is_part), measured[names == name], seed)
        arrays |= {f"{index}/{key}": array for key, array in found.arrays.items()}
        checks[name] = asdict(check)
    notes = {
        "columns": list(numbers),
        "numeric": [name for name, column in settings.items() if column.dtype != object],
        "words": {name: _word(column[-1]) for name, column in settings.items() if column.dtype == object and results},
        "of_part": list(of_part),
        "results": results,
        "checks": checks,
    }
    tried = pd.DataFrame(inputs[:, : len(numbers)]).drop_duplicates(keep="last").to_numpy(float)
    return Model(arrays | {"tried": tried}, notes)


def _word(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def _words(words: Mapping[str, str], count: int) -> Settings:
    return {name: np.full(count, word, object) for name, word in words.items()}


def _as_numbers(settings: Settings) -> dict[str, Floats]:
    """A text becomes a column of 0 and 1 for each of its words, named as `medium=oil`."""
    numbers = {name: column for name, column in settings.items() if column.dtype != object}
    for name in settings.keys() - numbers.keys():
        words = np.array([_word(text) for text in settings[name]], str)
        numbers |= {f"{name}={word}": (words == word).astype(float) for word in set(words)}
    return dict(sorted(numbers.items()))


def _inputs(settings: Settings, columns: Sequence[str], names: NDArray[np.object_], shared: Arrays) -> Floats:
    numbers = _as_numbers(settings)
    known = {name.casefold(): column for name, column in numbers.items()} | numbers
    found = [
        known.get(name, known.get(name.casefold(), np.full(len(names), 0.0 if "=" in name else np.nan)))
        for name in columns
    ]
    found += [shared_network.hint(shared, numbers, names)] if shared else []
    return np.array(found, float).reshape(len(found), len(names)).T


def _chosen(model: Model, given: Mapping[str, Any]) -> dict[str, str]:
    words = dict(model.notes["words"])
    for key, text in given.items():
        name = next((each for each in words if each.casefold() == key.casefold()), None)
        if name is None:
            raise InputError(f"{key}: {text!r} is no number or range, and {key} is no setting that takes a word")
        tried = [column.partition("=")[2] for column in model.notes["columns"] if column.startswith(f"{name}=")]
        if _word(text) not in tried:
            raise InputError(f"no trial had {name} = {text}; they had: {', '.join(tried)}")
        words[name] = _word(text)
    return words


def _curves(variables: Sequence[Variable], best: Mapping[str, float], evaluate: Any) -> list[Curve]:
    curves = []
    for each in variables:
        along = each.low + (each.high - each.low) * np.linspace(0, 1, _CURVE_POINTS) ** (3 if each.log else 1)
        found = evaluate({name: np.full(len(along), value) for name, value in best.items()} | {each.name: along})
        curves += [
            Curve(name, each.name, name, along.tolist(), it.value.tolist(), it.low.tolist(), it.high.tolist())
            for name, it in found.items()
            if each.low < each.high
        ]
    return curves


def _verdict(name: str, check: Check) -> str:
    if check.rmse is None:
        return f"{name} has only {check.groups} distinct {check.left_out}, too few to check the surrogate"
    return (
        f"for {name} the surrogate does not beat the mean on {check.left_out} that it has not seen (RMSE"
        f" {check.rmse:.3g} against {check.mean_rmse:.3g}): trust only what was tried, and run the next trials"
    )


TWIN: Final = RecipeTwin()
