"""One value for each patient, out of a column of the record or of the visits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from models.data.cohort import Cohort
from models.data.knots import Observed
from models.data.table import FLAG_TYPES, Column
from models.evidence.findings import DEVIATION, SKEWNESS, STEP
from models.numerics.arrays import Bools, Floats, Ints, owners, steps_within

OTHER = "(other)"

_MOST_LEVELS, _MOST_CODES, _MOST_COURSES = 12, 300, 60
_LARGEST = 1e100  # no cube overflows


class ColumnLocation(NamedTuple):
    timed: bool
    position: int
    column: Column


class Variable(NamedTuple):
    name: str
    kind: Literal["number", "flag", "level", "code"]
    summary: str
    values: Floats  # (patients): a number, 0 or 1, or a level's index; NaN if unknown
    levels: tuple[str, ...] = ()
    graded: bool = False  # compared by rank


@dataclass(frozen=True)
class CohortVariables:
    """A cohort in its columns' own units."""

    cohort: Cohort
    zeros: Floats  # (patients): time zero
    floor: int
    with_swings: bool = False

    @cached_property
    def patients(self) -> Ints:
        return owners(self.cohort.timeline.starts)

    @cached_property
    def times(self) -> Floats:
        return np.asarray(self.cohort.timeline.times - self.zeros[self.patients])

    @cached_property
    def _usual_times(self) -> tuple[float, float]:
        first, last = Observed.of(self.times, self.patients, self.floor).quantiles(np.array([0.01, 0.99])).tolist()
        return first, last

    @cached_property
    def locations(self) -> list[ColumnLocation]:
        tables = ((False, self.cohort.records), (True, self.cohort.visits))
        return [ColumnLocation(timed, j, column) for timed, table in tables for j, column in enumerate(table.columns)]

    def take(self, patients: Ints) -> "CohortVariables":
        return replace(self, cohort=self.cohort.take(patients), zeros=self.zeros[patients])

    def holders(self, location: ColumnLocation) -> Ints:
        """The patients who have a code, or a value."""
        rows = (self.cohort.visits if location.timed else self.cohort.records).stored(location.position)[0]
        rows = self.patients[rows] if location.timed else rows
        return rows[np.diff(rows, prepend=-1) > 0]

    def commonest(self, locations: list[ColumnLocation], most: int) -> list[ColumnLocation]:
        """Not even the name of a code that fewer patients have than the floor is shown."""
        sizes = np.array([len(self.holders(location)) for location in locations])
        return [locations[i] for i in np.argsort(-sizes, kind="stable")[:most] if sizes[i] >= self.floor]

    def changes(self, location: ColumnLocation) -> bool:
        """Whether a column of the visits differs within some patient, as sex does not."""
        rows, values = self.cohort.visits.stored(location.position)
        return location.column.type == "code" or bool(steps_within(self.patients[rows], values).any())

    def last(self, location: ColumnLocation) -> Floats:
        """As it is stored."""
        rows, stored = (self.cohort.visits if location.timed else self.cohort.records).stored(location.position)
        patients = self.patients[rows] if location.timed else rows
        values = np.full(len(self.cohort), 0.0 if location.column.sparse else np.nan)
        lasts = np.diff(patients, append=len(values)) > 0
        values[patients[lasts]] = stored[lasts]
        return values

    def whole(self, location: ColumnLocation) -> Variable:
        if not location.timed:
            return self._typed(location.column, "", self.last(location))
        variable = self._summarise(location, -np.inf, np.inf, np.ones(len(self.cohort), bool), "")
        return variable if self.changes(location) else variable._replace(summary="")

    def at(self, location: ColumnLocation, time: float) -> Variable:
        """The last value up to then, or a code at any visit up to then."""
        if not location.timed:
            return self.whole(location)
        when = f"by {self.cohort.conventions.time_unit.removesuffix('s')} {time:g}"
        return self._summarise(location, -np.inf, time, np.ones(len(self.cohort), bool), when, latest=True)

    def periods(self, locations: list[ColumnLocation], edges: Floats) -> Iterator[list[Variable]]:
        """For each location, a variable in each period. A code is unknown for a patient with no visit in it."""
        unit = self.cohort.conventions.time_unit
        starts = np.append(-np.inf, edges[1:-1])
        spans = []
        for start, low, end in zip(starts.tolist(), edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            inside = (self.times > start) & (self.times <= end)
            seen = np.bincount(self.patients[inside], minlength=len(self.cohort)) > 0
            spans.append((start, end, seen, f"{unit} {low:g} to {end:g}"))
        for location in locations:
            yield [self._summarise(location, *span) for span in spans]

    def thirds(self) -> Iterator[Variable]:
        """The commonest courses in each third of the window, since subtypes may differ only in when things happen."""
        edges = self.edges(3)
        timed = [one for one in self.locations if one.timed and self.changes(one)]
        return chain.from_iterable(self.periods(self.commonest(timed, _MOST_COURSES), edges) if len(edges) else ())

    def wholes(self) -> Iterator[Variable]:
        """Every measured column, and the commonest codes."""
        codes = self.commonest([one for one in self.locations if one.column.type == "code"], _MOST_CODES)
        measured = [one for one in self.locations if one.column.type != "code"]
        return map(self.whole, measured + codes)

    def swings(self) -> Iterator[Variable]:
        """How the commonest measures vary within a patient, who must have three values. Only if `with_swings`."""
        measures = [one for one in self.locations if one.timed and one.column.type in ("real", "count")]
        for location in self.commonest(measures, _MOST_COURSES) if self.with_swings else ():
            if self.changes(location):
                rows, values = self.cohort.visits.stored(location.position)
                swings = _swings(self.patients[rows], values.clip(-_LARGEST, _LARGEST), len(self.cohort))
                yield from (Variable(location.column.name, "number", *one) for one in swings.items())

    def summaries(self) -> Iterator[Variable]:
        return chain(self.wholes(), self.thirds(), self.swings())

    def separate(self) -> Iterator[Variable]:
        """No two of them share a recorded value, as a whole course would with its thirds."""
        thirds = list(self.thirds())
        courses = {one.name for one in thirds}
        yield from thirds
        yield from (one for one in self.wholes() if one.name not in courses)

    def edges(self, periods: int) -> Floats:
        """Round times that divide nearly all visits into equal periods. Empty if they are all at one time."""
        if not len(self.times):
            return np.empty(0)
        even = np.linspace(*self._usual_times, periods + 1)
        if even[0] == even[1]:
            return np.empty(0)
        return np.asarray(even.round(1 - int(np.floor(np.log10(even[1] - even[0])))) + 0.0)

    def _summarise(
        self, location: ColumnLocation, after: float, until: float, seen: Bools, when: str, latest: bool = False
    ) -> Variable:
        rows, stored = self.cohort.visits.stored(location.position)
        column, size = location.column, len(self.cohort)
        inside = (self.times[rows] > after) & (self.times[rows] <= until)
        patients, stored = self.patients[rows[inside]], stored[inside].clip(-_LARGEST, _LARGEST)
        counts = np.bincount(patients, minlength=size)
        values = np.full(size, np.nan)
        if column.type == "code":
            summary = "at any visit"
            values = np.where(seen, counts, np.nan)
        elif latest or column.levels or column.type == "periodic":
            lasts = np.diff(patients, append=size) > 0
            summary = "last value"
            values[patients[lasts]] = stored[lasts]
        else:
            summary = "at any visit" if column.type in FLAG_TYPES else "mean of visits"
            # Around each patient's own first value, so that one that never changes comes out exactly.
            firsts = np.diff(patients, prepend=-1) > 0
            values[patients[firsts]] = stored[firsts]
            values += np.bincount(patients, stored - values[patients], size) / counts.clip(1)
        return self._typed(column, f"{summary}, {when}" if when else summary, values)

    def _typed(self, column: Column, summary: str, values: Floats) -> Variable:
        if column.type in (*FLAG_TYPES, "code"):
            return Variable(column.name, "code" if column.type == "code" else "flag", summary, np.sign(values))
        if column.period:
            quarters = tuple(f"{column.period * i / 4:g} to {column.period * (i + 1) / 4:g}" for i in range(4))
            return Variable(column.name, "level", summary, np.floor(values / column.period * 4) % 4, quarters)
        if column.levels:
            return self._pooled(Variable(column.name, "level", summary, values.round(), column.levels))
        if len(grades := np.unique(values[~np.isnan(values)])) == 2:  # its mean would give both counts away
            indices = np.where(np.isnan(values), np.nan, values == grades[1])
            return self._pooled(Variable(column.name, "level", summary, indices, tuple(f"{one:g}" for one in grades)))
        return Variable(column.name, "number", summary, values.clip(-_LARGEST, _LARGEST), graded=column.type != "real")

    def _pooled(self, variable: Variable) -> Variable:
        """Rare levels become one."""
        values = variable.values.copy()
        known = ~np.isnan(values)
        sizes = np.bincount(values[known].astype(int), minlength=len(variable.levels))
        kept = np.sort([i for i in np.argsort(-sizes, kind="stable")[:_MOST_LEVELS] if sizes[i] >= self.floor])
        numbers = np.full(len(sizes), len(kept))
        numbers[kept.astype(int)] = np.arange(len(kept))
        values[known] = numbers[values[known].astype(int)]
        others = (OTHER,) if (values == len(kept)).any() else ()
        return variable._replace(values=values, levels=tuple(variable.levels[i] for i in kept) + others)


def _swings(patients: Ints, values: Floats, n_patients: int) -> dict[str, Floats]:
    counts = np.bincount(patients, minlength=n_patients)
    counts = np.where(counts > 2, counts, np.nan)

    def total(terms: Floats) -> Floats:
        return np.asarray(np.bincount(patients, terms, n_patients), float)

    centred = values - (total(values) / counts)[patients]
    steps = total(np.abs(np.diff(values, prepend=0)) * (np.diff(patients, prepend=-1) == 0))
    squares = total(centred**2) * (steps > 0)  # or rounding would make a flat history swing
    return {
        DEVIATION: np.sqrt(squares / (counts - 1)),
        STEP: steps / (counts - 1),
        SKEWNESS: total(centred**3) / counts / np.where(squares > 0, squares / counts, np.inf) ** 1.5,
    }
