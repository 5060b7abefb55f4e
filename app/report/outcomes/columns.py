"""A dataset's columns as covariates, arms and a survey's design."""

import numpy as np

from app.analysis.outcomes_plan import OutcomesPlan
from app.errors import InputError
from app.ingest.values.spelling import level_key, name_key
from models.data.cohort import DAYS_IN, Cohort, first_times
from models.data.table import FLAG_TYPES, Column
from models.evidence.variables import CohortVariables, Variable
from models.numerics.arrays import Floats, owners

_MOST_ARMS = 6
_CONTROLS = ("placebo", "control", "usual care", "standard care", "standard", "sham", "untreated", "none", "no")
_LARGEST = 1e100  # no square overflows


class KnownBy:
    """Each patient's last value by a deadline. A later one would tell that they lived to have it."""

    def __init__(self, dataset: Cohort, inputs: CohortVariables, deadline: float) -> None:
        """Both have the same patients. `deadline` counts from time zero, in the model's unit."""
        to_own_unit = DAYS_IN[inputs.cohort.conventions.time_unit] / DAYS_IN[dataset.conventions.time_unit]
        firsts = first_times(dataset.timeline, np.ones(len(dataset.visits), bool))
        zeros = np.where(np.isnan(inputs.zeros), firsts, inputs.zeros * to_own_unit)
        since_zero = dataset.timeline.times - zeros[owners(dataset.timeline.starts)]
        in_time = dataset.with_visits(since_zero <= deadline * to_own_unit + 1e-9)
        # Only the model's inputs have an age that comes from a birth date.
        self._sources = CohortVariables(in_time, zeros, inputs.floor), inputs
        self._floor = inputs.floor

    def read(self, field: str, name: str) -> tuple[Column, Floats]:
        for source in self._sources:
            # A column may stand in the record for some patients, and at visits for others.
            if found := [one for one in source.locations if name_key(one.column.name) == name_key(name)]:
                column, first, last = found[0].column, source.last(found[0]), source.last(found[-1])
                values = np.maximum(first, last) if column.type == "code" else np.where(np.isnan(last), first, last)
                if (~np.isnan(values)).sum() < self._floor:
                    break
                return column, values.clip(-_LARGEST, _LARGEST)
        raise InputError(f"{field}: too few patients have a value of '{name}' when follow-up starts")

    def variable(self, field: str, name: str, most_grades: int = 2) -> Variable:
        """Numbers with so few grades are levels."""
        column, values = self.read(field, name)
        if column.type in (*FLAG_TYPES, "code"):
            return Variable(name, "level", "", np.sign(values), ("no", "yes"))
        if column.levels:
            return Variable(name, "level", "", values, column.levels)
        if len(grades := np.unique(values[~np.isnan(values)])) > most_grades:
            return Variable(name, "number", "", values)
        indices = np.where(np.isnan(values), np.nan, np.searchsorted(grades, values))
        return Variable(name, "level", "", indices, tuple(f"{grade:.15g}" for grade in grades))

    def arms(self, name: str, control: str | None) -> Variable:
        """The control comes first. Patients of an arm under the floor count as having none."""
        variable = self.variable("treatment", name, _MOST_ARMS)
        members = {level: variable.values == index for index, level in enumerate(variable.levels)}
        arms = [level for level, own in members.items() if own.sum() >= self._floor]
        if not 2 <= len(arms) <= _MOST_ARMS:
            raise InputError(f"treatment: '{name}' must have 2 to {_MOST_ARMS} arms of {self._floor} patients or more")
        if control and arms == ["no", "yes"]:
            control = {"0": "no", "1": "yes"}.get(control, control)
        named = [arm for wanted in ([control] if control else _CONTROLS) for arm in arms if _same(arm, wanted)]
        if control and not named:
            raise InputError(f"control: the arms of '{name}' are {', '.join(arms)}")
        arms = list(dict.fromkeys(named[:1] + arms))
        indices = np.select([members[arm] for arm in arms], np.arange(len(arms), dtype=float), np.nan)
        return variable._replace(values=indices, levels=tuple(arms))

    def design(self, plan: OutcomesPlan) -> dict[str, Floats]:
        """Those of the weights, strata and clusters that are named. NaN for a patient who is outside the sample."""
        named = {"weights": plan.weights, "strata": plan.strata, "clusters": plan.clusters}
        design = {field: self.read(field, name)[1] for field, name in named.items() if name}
        if "weights" in design:
            if (design["weights"] < 0).any():
                raise InputError(f"weights: '{plan.weights}' has negative values")
            design["weights"] = np.where(design["weights"] > 0, design["weights"], np.nan)
        return design


def _same(level: str, other: str) -> bool:
    return level_key(level) == level_key(other)
