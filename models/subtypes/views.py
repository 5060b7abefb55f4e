"""Views of a patient beside the encoder's. Each is the principal components of one kind of summary."""

from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort
from models.data.features import Features
from models.encoder import Encoding
from models.numerics.arrays import Floats, owners
from models.params import SummaryKind
from models.saved import Saved
from models.subtypes.components import Components
from models.subtypes.measures import Measures, Rows
from models.subtypes.summaries import Series, Summary, changes, code_profiles, levels, swings

_MOST_COLUMNS, _MOST_SERIES = 500, 80
_KNOTS = 6
_BATCH = 500


class Summariser(NamedTuple):
    kind: SummaryKind
    features: Features
    records: Measures
    visits: Measures
    knots: Floats  # the times at which changes are taken
    code_weights: Floats  # inverse document frequencies
    coverage: float  # the share of what patients have on record that it reads, by patient and column

    @classmethod
    def fit(cls, kind: SummaryKind, inputs: Cohort, features: Features, floor: int) -> Self:
        of_codes, timed = kind == "codes", kind in ("change", "swing")
        records, in_record = Measures.fit(_record(inputs, features), of_codes, 0 if timed else _MOST_COLUMNS, floor)
        most = _MOST_COLUMNS if of_codes else _MOST_SERIES
        visits, at_visits = Measures.fit(_visits(inputs, features), of_codes, most, floor)
        holders = np.append(in_record[records.slots >= 0], at_visits[visits.slots >= 0])
        knots = _knots(inputs, floor) if kind == "change" else np.zeros(0)
        weights = np.log((len(inputs) + 1) / holders) if of_codes else np.zeros(0)
        coverage = holders.sum() / max(in_record.sum() + at_visits.sum(), 1)
        return cls(kind, features, records, visits, knots, weights, float(coverage))

    @property
    def names(self) -> list[str]:
        """Of the columns that it reads. Each gives a summary the same number of features, side by side."""
        columns = self.features.records.columns + self.features.visits.columns
        return [column.name for column in compress(columns, np.append(self.records.slots, self.visits.slots) >= 0)]

    def series(self, inputs: Cohort) -> Series:
        return self.visits.series(_visits(inputs, self.features), self.kind == "codes")

    def summarise(self, inputs: Cohort) -> Summary:
        series = self.series(inputs)
        if self.kind == "change":
            return changes(series, self.knots)
        if self.kind == "swing":
            return swings(series)
        record = self.records.series(_record(inputs, self.features), self.kind == "codes")
        summary = Summary.join(levels(record), levels(series))
        return code_profiles(summary.counts > 0, self.code_weights) if self.kind == "codes" else summary


@dataclass(frozen=True)
class View:
    """It takes the same scaled inputs as an encoder."""

    summariser: Summariser
    components: Components

    @classmethod
    def fit(cls, summariser: Summariser, inputs: Cohort, size: int, floor: int) -> Self | None:
        """Of at most `size` components. None if the patients have no such summary, or do not differ in it."""
        components = Components.fit(summariser.summarise(inputs), size, floor, one_scale=summariser.kind == "codes")
        return None if components is None else cls(summariser, components)

    def encode(self, inputs: Cohort) -> Encoding:
        if len(inputs) > _BATCH:
            return Encoding.concatenate([self.encode(batch) for batch in inputs.batches(_BATCH)])
        return self.components.encode(self.summariser.summarise(inputs))

    def save(self) -> Saved:
        kind, _, records, visits, knots, code_weights, coverage = self.summariser
        return Saved.join(
            summary=Saved(
                {"kind": kind, "coverage": round(coverage, 1)}, {"knots": knots, "code_weights": code_weights}
            ),
            records=Saved({}, records._asdict()),
            visits=Saved({}, visits._asdict()),
            components=Saved({}, self.components._asdict()),
        )

    @classmethod
    def load(cls, saved: Saved, features: Features) -> Self:
        config, arrays = saved.part("summary")
        records, visits = (Measures(**saved.part(name).arrays) for name in ("records", "visits"))
        summariser = Summariser(config["kind"], features, records, visits, coverage=config["coverage"], **arrays)
        return cls(summariser, Components(**saved.part("components").arrays))


def _record(inputs: Cohort, features: Features) -> Rows:
    return Rows(inputs.records, features.records, np.arange(len(inputs)), np.zeros(len(inputs)), len(inputs))


def _visits(inputs: Cohort, features: Features) -> Rows:
    return Rows(inputs.visits, features.visits, owners(inputs.timeline.starts), inputs.timeline.times, len(inputs))


def _knots(inputs: Cohort, floor: int) -> Floats:
    """Time zero, and the mean times of equal shares of the visits. Each is within the follow-up of `floor` patients."""
    starts, times = inputs.timeline
    ends = np.sort(times[starts[1:][np.diff(starts) > 0] - 1])
    followed = np.sort(times[times <= ends[-floor]]) if len(ends) >= floor else np.zeros(0)
    parts = np.array_split(followed, 2 * _KNOTS - 1)[2::2]
    return np.unique([0.0, *(part.mean() for part in parts if len(part))])
