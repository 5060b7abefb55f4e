"""What a lookup key may learn from a model that was trained under a lower count floor, or under none.

Such a model does not know which of its parts rest on a few patients, so its training dataset is asked.
"""

from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from app.analysis.description import Input, Inputs, describe_scales
from app.analysis.pipeline import Pipeline
from app.analysis.rarity import common_levels, each_column, is_common
from app.ingest.schema.alignment import align
from app.ingest.schema.export import show_value
from models.data.cohort import Cohort
from models.data.features import Features, Scales
from models.data.study_frame import apply_frame
from models.data.table import Column
from models.numerics.arrays import Floats


class Disclosure(NamedTuple):
    """Each part goes by the column's name. A column that it lacks is withheld."""

    levels: dict[str, tuple[str, ...]]  # of each common input, anchor and outcome
    ranges: dict[str, tuple[float, float] | None]  # of each common input: what a new model would flag
    knots: dict[str, Floats]  # those that a new model would have

    @staticmethod
    def of(pipeline: Pipeline, dataset: Cohort, floor: int) -> "Disclosure":
        model = pipeline.model
        read = Cohort.stack(align(pipeline.reader, [dataset], lambda batch: batch.cohort))
        framed = apply_frame(read, model.frame)
        eligible = np.flatnonzero(framed.eligible)
        inputs = framed.inputs.take(eligible)
        others = (read.with_roles("anchor"), dataset.with_roles("outcome").take(eligible))
        levels = _common_columns((*others, inputs), floor)
        features = Features.fit(inputs, model.encoder.params.scaling, floor)
        tables = (features.records, features.visits)
        described = [one for scales in tables for one in describe_scales(scales, {}) if one.name in levels]
        return Disclosure(levels, {one.name: one.flagged_outside for one in described}, _knots(tables))

    def limit_inputs(self, inputs: Inputs) -> Inputs:
        def common(table: list[Input]) -> list[Input]:
            return [self._limit_input(one) for one in table if one.name in self.ranges]

        anchors = [name for name in inputs.anchors if name in self.levels]
        shown = {"record": common(inputs.record), "visits": common(inputs.visits), "anchors": anchors}
        return inputs.model_copy(update=shown)

    def limit_estimates(self, column: Column, estimates: Floats) -> Floats:
        """NaN where one is withheld."""
        if column.name not in self.levels:
            return np.full(len(estimates), np.nan)
        if column.type == "categorical":
            common = [show_value(column, value) in self.levels[column.name] for value in estimates.tolist()]
            return np.where(common, estimates, np.nan)
        knots = self.knots[column.name]
        if not len(knots):
            return estimates
        if column.type == "ordinal":
            return np.asarray(knots[np.abs(estimates[:, None] - knots).argmin(axis=1)])
        return estimates.clip(knots[0], knots[-1])

    def limit_predictions(self, values: dict[str, Any]) -> dict[str, Any]:
        """Without rare targets and classes."""
        return {name: self._common_classes(name, value) for name, value in values.items() if name in self.levels}

    def _limit_input(self, column: Input) -> Input:
        levels = self.levels[column.name]
        labels = {level: label for level, label in column.level_labels.items() if level in levels}
        return column.model_copy(
            update={"levels": levels, "level_labels": labels, "flagged_outside": self.ranges[column.name]}
        )

    def _common_classes(self, target: str, value: Any) -> Any:
        if isinstance(value, list):
            return [visit | {"value": self._common_classes(target, visit["value"])} for visit in value]
        if isinstance(value, dict):
            return {level: chance for level, chance in value.items() if level in self.levels[target]}
        return value


def _common_columns(cohorts: Iterable[Cohort], floor: int) -> dict[str, tuple[str, ...]]:
    found = {}
    for cohort in cohorts:
        for column, values, patients in each_column(cohort):
            if is_common(column, values, patients, len(cohort), floor):
                found[column.name] = column.levels
                if column.type == "categorical":
                    found[column.name] = tuple(compress(column.levels, common_levels(column, values, patients, floor)))
    return found


def _knots(tables: Iterable[Scales]) -> dict[str, Floats]:
    return {column.name: scales.knots(j)[0] for scales in tables for j, column in enumerate(scales.columns)}
