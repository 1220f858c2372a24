"""A physical model of batches, fitted by least squares, whose intervals include what is unsure of its parameters."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fedtwin_twins.contract import Examples, Floats, Model, Parameter, Prediction
from fedtwin_twins.heat_treatment.batches import BatchTwin, Columns
from fedtwin_twins.heat_treatment.problem import Span
from fedtwin_twins.heats import Indices
from fedtwin_twins.learning import least_squares
from fedtwin_twins.learning.equation import EquationLearner
from fedtwin_twins.learning.intervals import NORMAL_HALF_WIDTH_SD, interval, needed_factor
from fedtwin_twins.learning.least_squares import Problem

Values = Mapping[str, Floats]  # by parameter; each broadcasts against the batches

_DRAWS: Final = 40
_FOLDS: Final = 5
_SAME_K: Final = 5.0
_OF_ONE_PART: Final = ("mass_kg", "thickness_mm", "sdas_um", "shape")  # never taken over for another part
_MOST_GRADES: Final = 40  # the commonest get offsets of their own


class Calibrated(EquationLearner, BatchTwin):
    """Each `grade` has its own offsets to the parameters in `by_grade`, so that materials are not pooled."""

    by_grade: tuple[Parameter, ...]
    noise_floors: Mapping[str, float]  # by result

    @abstractmethod
    def results(self, values: Values, inputs: Mapping[str, Floats], /) -> Mapping[str, Floats]:
        """Every result of every batch."""

    @abstractmethod
    def set_point_c(self, inputs: Mapping[str, Floats], /) -> Floats:
        """The temperature that decides each batch. Errors at one temperature go together."""

    def scatter(self, name: str, value: Floats) -> Floats | float:
        """How a reading's scatter varies with its size, as a factor."""
        return 1.0

    def equation(self, values: Floats, examples: Examples, /) -> Floats:
        """For examples with the columns that `_problem` adds."""
        found = self.results(self._values(values, examples.inputs["slot"]), examples.inputs)
        return np.asarray(np.choose(examples.inputs["kind"], [found[name] for name in self.noise_floors]))

    def predict(self, model: Model, examples: Examples, /) -> Prediction:
        found = self.expected(model, examples.inputs)
        rows = [examples.name == name for name in self.noise_floors]
        each = [found[name] for name in self.noise_floors]
        return Prediction(*(np.select(rows, [vars(one)[side] for one in each]) for side in ("value", "low", "high")))

    def expected(self, model: Model, inputs: Mapping[str, Floats]) -> dict[str, Prediction]:
        """Every result, from the fitted values and from draws of their posterior."""
        both = np.vstack([model.arrays["values"], model.arrays["draws"]])
        found = {}
        for name, drawn in self.results(self._values(both, slots(model.notes["grades"], inputs)), inputs).items():
            value = drawn[0]
            spread = np.sort(np.abs(drawn[1:] - value), axis=0)[round(0.9 * len(drawn)) - 2]
            noise = model.notes["noise"].get(name, 0.0) * self.scatter(name, value)
            found[name] = interval(value, np.hypot(spread, noise), model, np.full(len(value), name, object))
        return found

    def known(self, model: Model, grade: str, name: str, published: Span | None) -> Span | None:
        """The range of an input in the batches of this grade, else in all or, before any, the published one."""
        seen = _batches(model, grade)["seen"].get(name)
        return (seen[0], seen[1]) if seen else published

    def usual_part(self, model: Model, told: Mapping[str, Any]) -> dict[str, Any]:
        """What the batches of the grade, by default the commonest, had in common. For a new grade, what all had."""
        return dict(_batches(model, str(told.get("grade", model.notes["commonest"])))["usual"])

    def unfamiliar(self, model: Model, part: Mapping[str, Any]) -> list[str]:
        """How the part differs from the batches that the model was fitted to."""
        grade, cautions = _grade(part["grade"]), []
        seen = _batches(model, grade)["seen"]
        for name, value in part.items():
            if name in seen and isinstance(value, str) and value not in seen[name]:
                cautions.append(f"the plant's batches had no {name} = {value}, only {', '.join(seen[name])}")
            elif name in seen and not isinstance(value, str) and not seen[name][0] <= value <= seen[name][1]:
                span = f"{seen[name][0]:g} to {seen[name][1]:g}"
                cautions.append(f"{name} = {value:g} is outside {span}, the range of the plant's batches")
        if seen and grade not in model.notes["grades"]:
            fitted = ", ".join(each or "(none)" for each in model.notes["grades"])
            cautions.append(f"the plant has no batches of the grade {grade or '(none)'}; it has: {fitted}")
        return cautions

    def defaulted(self, columns: Columns) -> tuple[Columns, Indices]:
        """The columns with their defaults, and the rows that are then within all ranges."""
        inputs = self.schema.inputs
        filled = columns | {
            each.name: np.nan_to_num(columns[each.name], nan=each.default)
            for each in inputs
            if each.default is not None
        }
        return filled, np.flatnonzero(np.all([each.allows(filled[each.name]) for each in inputs], axis=0))

    def _values(self, values: Floats, slot: Indices) -> Values:
        """After the common parameters come the offsets of each grade, and last those of any other grade."""
        common = len(self.parameters)
        found = {each.name: values[..., index, None] for index, each in enumerate(self.parameters)}
        for index, each in enumerate(self.by_grade):
            found[each.name] = found[each.name] + values[..., common + index + len(self.by_grade) * slot]
        return found

    def _problem(self, examples: Examples) -> Problem:
        grades = grades_of(examples)
        offsets = [
            replace(each, name=f"{each.name} of {grade or 'batches without a grade'}")
            for grade in (*grades, "other grades")
            for each in self.by_grade
        ]
        kinds = np.array([list(self.noise_floors).index(name) for name in examples.name], np.int64)
        floors = np.array(list(self.noise_floors.values()))[kinds]
        parameters = (*self.parameters, *offsets)
        slot = slots(grades, examples.inputs)
        coded = replace(examples, inputs={**examples.inputs, "slot": slot, "kind": kinds})
        common = [[each.name for each in self.parameters].index(offset.name) for offset in self.by_grade]

        def equation(values: Floats) -> Floats:
            return self.equation(values, coded)

        def jacobian(values: Floats) -> Floats:
            """On the rows of its grade, an offset does what its parameter does."""
            slopes = least_squares.differences(self.parameters, equation, values)
            of_grades = slopes[:, None, common] * (slot[:, None] == np.arange(len(grades) + 1))[:, :, None]
            slopes[:, len(self.parameters) :] = of_grades.reshape(len(slot), len(offsets))
            return slopes

        return Problem(parameters, examples.measured, equation, floors, jacobian, kinds)

    def _model(self, examples: Examples, shared: Floats | None) -> Model:
        problem = self._problem(examples)
        found = least_squares.fit(problem, shared)
        fitted, noise = self._at_unseen_temperatures(examples, problem, found), {}
        for name, floor in self.noise_floors.items():
            rows, half_width = examples.name == name, 2 * NORMAL_HALF_WIDTH_SD * floor
            widths = np.broadcast_to(half_width * self.scatter(name, fitted[rows]), rows.sum())
            noise[name] = half_width * needed_factor((examples.measured - fitted)[rows], widths)
        table = pd.DataFrame({name: examples.inputs[name] for name in (*self._numbers, *self.schema.texts)})
        table["grade"] = table["grade"].map(_grade)
        notes = {
            **self._summary(table),
            "by_grade": {grade: self._summary(rows) for grade, rows in table.groupby("grade")},
            "commonest": table["grade"].mode().min() if len(table) else "",
            "grades": list(grades_of(examples)),
            "noise": noise,
            "parameters": least_squares.notes(problem.parameters, found)["parameters"][: -len(self.by_grade)],
        }
        return Model({"values": found.values, "draws": _draws(problem.parameters, found)}, notes)

    @property
    def _numbers(self) -> list[str]:
        return [each.name for each in self.schema.inputs]

    def _summary(self, table: pd.DataFrame) -> dict[str, Any]:
        """Of some batches: the range or the words of each input, and what all had in common."""
        if not len(table):
            return {"seen": {}, "usual": {}}
        numbers = table[self._numbers].dropna(axis=1, how="all")
        seen: dict[Any, Any] = {name: [float(it.min()), float(it.max())] for name, it in numbers.items()}
        seen |= {name: sorted(set(table[name])) for name in self.schema.texts if name != "grade"}
        common = table.loc[:, (table == table.iloc[0]).all() & ~table.columns.isin(_OF_ONE_PART)]
        return {"seen": seen, "usual": next(iter(common.head(1).to_dict("records")), {})}

    def _at_unseen_temperatures(self, examples: Examples, problem: Problem, found: least_squares.Fit) -> Floats:
        """Each reading as expected by a fit without its temperature, where its grade has at least two others."""
        levels = pd.Series(np.round(self.set_point_c(examples.inputs) / _SAME_K), dtype=float)
        ranks = levels.groupby(slots(grades_of(examples), examples.inputs))
        fold = np.where(ranks.transform("nunique") > 2, ranks.rank(method="dense") % _FOLDS, -1)
        expected, floor = problem.equation(found.values), problem.noise_floor * found.noise_factor
        for held in fold == np.unique(fold[fold >= 0])[:, None]:
            blind = np.where(held, np.inf, floor)
            without = replace(problem, noise_floor=blind, noise_known=True, start=found.values, settled=0.5)
            expected[held] = problem.equation(least_squares.fit(without).values)[held]
        return expected


def _batches(model: Model, grade: str) -> Mapping[str, Any]:
    return model.notes["by_grade"].get(_grade(grade), model.notes)  # type: ignore[no-any-return]


def _grade(text: str) -> str:
    return " ".join(text.casefold().split())


def slots(grades: Sequence[str], inputs: Mapping[str, Floats]) -> Indices:
    """The place of each batch's grade among these; the next one if it is not there."""
    of_row, texts = pd.factorize(inputs["grade"].astype(object))
    places = [grades.index(grade) if (grade := _grade(text)) in grades else len(grades) for text in texts]
    return np.array(places, np.int64)[of_row]


def grades_of(examples: Examples) -> tuple[str, ...]:
    grades, counts = np.unique([_grade(text) for text in examples.inputs["grade"]], return_counts=True)
    return tuple(sorted(grades[np.argsort(-counts, kind="stable")[:_MOST_GRADES]].tolist()))


def _draws(parameters: tuple[Parameter, ...], found: least_squares.Fit) -> Floats:
    """From the normal approximation of the posterior, as a Latin hypercube so that few draws do."""
    sd, low, high = (least_squares.column(parameters, name) for name in ("sd", "low", "high"))
    quantiles = np.tile(ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS), (len(sd), 1))
    root = np.linalg.cholesky(np.linalg.inv(found.information * np.outer(sd, sd) + np.eye(len(sd))))
    normal = np.random.default_rng(0).permuted(quantiles, axis=1)
    return np.asarray(np.clip(found.values + sd * (root @ normal).T, low, high))
