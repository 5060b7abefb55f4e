"""The columns that a course is drawn through: measurements, grades and flags that are recorded at visits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Scales
from models.data.knots import count_patients
from models.data.study_frame import AGE
from models.data.table import FLAG_TYPES, Column
from models.errors import ModelError
from models.numerics.arrays import Bools, Floats, Ints, owners, starts_of, take_runs
from models.subtypes.measures import Measures, Rows

LEAST_VARIANCE = 0.005  # of a standardised marker

_MOST_MEASURES, _MOST_GRADES = 40, 20
_LEAST_GRADE_SPREAD = 0.25  # of a grade's range, or a rare yes would pass for a typing error
_CLOCKWORK = 0.98  # the share of a column's changes that time alone explains


class Histories(NamedTuple):
    """A series for each patient and marker, one after another. Values are standardised."""

    starts: Ints  # (patients * markers + 1)
    times: Floats  # (values): from the middle of the patient's record
    values: Floats
    spans: Floats  # (patients): from the first visit to the last
    least_noise: Floats  # (markers): a variance, so that none becomes the clock by itself

    @property
    def n_markers(self) -> int:
        return len(self.least_noise)

    @property
    def n_patients(self) -> int:
        return len(self.spans)

    @property
    def counts(self) -> Ints:
        return np.diff(self.starts).reshape(self.n_patients, self.n_markers)

    def take(self, patients: Ints) -> "Histories":
        series = patients[:, None] * self.n_markers + np.arange(self.n_markers)
        starts, places = take_runs(self.starts, series.ravel())
        return Histories(starts, self.times[places], self.values[places], self.spans[patients], self.least_noise)

    def sample(self, most_patients: int, most_values: int, rng: np.random.Generator) -> Ints:
        """Of the patients who have a value. Long records make it smaller, but not below a fifth."""
        sizes = self.counts.sum(axis=1)
        order = rng.permutation(np.flatnonzero(sizes))[:most_patients]
        within = np.count_nonzero(sizes[order].cumsum() <= most_values)
        return np.sort(order[: max(int(within), most_patients // 5)])

    def sums(self, terms: Floats) -> Floats:
        """(patients, markers), from a term for each value."""
        sums = np.bincount(owners(self.starts), terms, len(self.starts) - 1)
        return np.asarray(sums, float).reshape(self.n_patients, self.n_markers)

    def means(self, terms: Floats) -> Floats:
        return np.asarray(self.sums(terms) / self.counts.clip(1))

    def centred(self, terms: Floats) -> Floats:
        """Less the mean of their own series."""
        return terms - np.repeat(self.means(terms).ravel(), np.diff(self.starts))


@dataclass(frozen=True)
class Markers:
    scales: Scales  # of the visits
    measures: Measures

    @classmethod
    def fit(cls, inputs: Cohort, scales: Scales, floor: int) -> Self:
        """`inputs` are scaled."""
        rows = _rows(inputs, _unrounded(scales))
        measures, holders = Measures.fit(rows, False, _MOST_MEASURES, floor)
        found = {j: own for j, *own in zip(np.flatnonzero(measures.slots >= 0).tolist(), *measures[1:], strict=True)}
        grades = _grades(rows, floor)
        commonest = sorted(grades.keys() - found.keys(), key=lambda j: (-holders[j], j))[:_MOST_GRADES]
        found |= {j: grades[j] for j in commonest}
        histories = cls._of(scales, found).histories(inputs)
        clocks = dict(zip(sorted(found), _are_clocks(histories), strict=True))
        kept = [j for j in found if not clocks[j] and scales.columns[j].name.casefold() != AGE]
        markers = cls._of(scales, {j: found[j] for j in kept})
        if not ((markers.histories(inputs).counts > 1).sum(axis=0) >= floor).any():
            raise ModelError(
                f"`stages`: no measurement, grade or flag is recorded twice or more in {floor} patients, "
                "and only repeated visits show a course"
            )
        return markers

    @classmethod
    def _of(cls, scales: Scales, by_column: dict[int, list[float]]) -> Self:
        slots = np.full(len(scales.columns), -1)
        slots[sorted(by_column)] = np.arange(len(by_column))
        fitted = np.array([by_column[j] for j in sorted(by_column)], float).reshape(-1, 3)
        return cls(scales, Measures(slots, *fitted.T.copy()))

    @property
    def columns(self) -> list[Column]:
        return [self.scales.columns[j] for j in np.flatnonzero(self.measures.slots >= 0)]

    def histories(self, inputs: Cohort) -> Histories:
        series, n_markers = self.measures.series(_rows(inputs, self._scales), False), len(self.measures.means)
        starts, times = inputs.timeline
        firsts, lasts, seen = np.zeros(len(inputs)), np.zeros(len(inputs)), np.diff(starts) > 0
        firsts[seen], lasts[seen] = times[starts[:-1][seen]], times[starts[1:][seen] - 1]
        middles = ((firsts + lasts) / 2)[series.owners // max(n_markers, 1)]
        spans = lasts - firsts
        return Histories(starts_of(series.lengths), series.times - middles, series.values, spans, self._least_noise)

    def restore(self, marker: int, standardised: Floats) -> Floats:
        """In the column's own units. For a flag, that is the share with a yes."""
        _, offsets, means, deviations = self.measures
        values = standardised * deviations[marker] + means[marker]
        values = np.exp(values) - offsets[marker] if offsets[marker] > 0 else values
        given = self.scales.knots(int(np.flatnonzero(self.measures.slots == marker)[0]))[0]
        return np.asarray(values.clip(given[0], given[-1]) if len(given) else values.clip(0, 1))

    @cached_property
    def _least_noise(self) -> Floats:
        """Where a flag or a grade turns, it varies by up to half a step, though it may be constant at most stages."""
        steps = np.zeros(len(self.measures.means))
        for marker, j in enumerate(np.flatnonzero(self.measures.slots >= 0).tolist()):
            grades = self.scales.knots(j)[0]
            if self.scales.columns[j].type in FLAG_TYPES:
                steps[marker] = 1
            elif self.scales.columns[j].type == "ordinal" and len(grades) > 1:
                steps[marker] = np.diff(grades).min()
        return np.asarray(np.maximum((steps / self.measures.deviations) ** 2 / 8, LEAST_VARIANCE))

    @cached_property
    def _scales(self) -> Scales:
        return _unrounded(self.scales)


def _unrounded(scales: Scales) -> Scales:
    """A grade may be a half."""
    return replace(scales, curves=scales.curves._replace(whole=np.zeros_like(scales.curves.whole)))


def _rows(inputs: Cohort, scales: Scales) -> Rows:
    return Rows(inputs.visits, scales, owners(inputs.timeline.starts), inputs.timeline.times, len(inputs))


def _grades(rows: Rows, floor: int) -> dict[int, list[float]]:
    """The offset, mean and deviation of each ordered column in which the floor's patients leave the usual value."""
    found = {}
    for j, (own, values) in enumerate(rows.scales.restore_table(rows.table).each_stored()):
        if rows.table.columns[j].type in ("real", "count", "ordinal", *FLAG_TYPES) and len(values):
            unusual = values != np.quantile(values, 0.5, method="lower")
            if count_patients(rows.patients[own][unusual]) >= floor:
                reach = np.ptp(np.quantile(values, [0.01, 0.99])) or 1
                found[j] = [0, float(values.mean()), float(max(values.std(), _LEAST_GRADE_SPREAD * reach))]
    return found


def _are_clocks(histories: Histories) -> Bools:
    """An age or a year moves with time in everyone alike, and says nothing of an illness."""
    times, values = histories.centred(histories.times), histories.centred(histories.values)
    products, of_times, of_values = (histories.sums(one).sum(axis=0) for one in (times * values, times**2, values**2))
    return np.asarray(products**2 > _CLOCKWORK * of_times * of_values)
