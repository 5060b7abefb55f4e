"""Everything about a model that is settled before training, and a cohort as its network reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.table import Column, Columns, Table
from models.data.targets import Target
from models.numerics.arrays import Floats, Ints, owners
from models.numerics.jit import kernel
from models.saved import Saved
from models.tlstm.backends.ops import Sparse
from models.tlstm.feature_encoding import Slots
from models.tlstm.params import TlstmParams
from models.tlstm.time_basis import TimeScale, gaps_of

TIMED_TABLES = ("visits", "courses")

_BLOCK = 16  # channels


class Steps(NamedTuple):
    """Each patient's first step is the record, and the rest are the visits, so no sequence is empty."""

    records: Sparse  # (patients, slots and marks)
    visits: Sparse  # (visits, slots and marks)
    timeline: Timeline  # of the visits
    inputs: Sparse  # (steps, the visits' slots and marks, then the records', then a constant)
    starts: Ints  # (patients + 1)
    gaps: Floats  # (steps)
    visit_steps: Ints  # (visits)

    def pooling(self, time_scale: TimeScale) -> tuple[Sparse, Sparse]:
        """φ_k(t) and φ_k(t) φ_{k+1}(t), as matrices that sum over steps: (patients × knots, steps)."""
        visits, knots, phi, (n, n_knots) = time_scale.basis(self.timeline)
        steps, shape = self.visit_steps[visits], (n_knots, len(self.gaps))
        return Sparse(knots, steps, phi, shape), Sparse(knots[:n], steps[:n], phi[:n] * phi[n:], shape)


@dataclass(frozen=True)
class Design:
    params: TlstmParams
    time_scale: TimeScale
    # For the four tables: "records" and "visits" of the inputs, and "outcomes" and "courses" of the targets.
    slots: dict[str, Slots]
    targets: tuple[tuple[Column, bool], ...]

    @classmethod
    def fit(cls, inputs: Cohort, outcomes: Cohort, targets: Sequence[Target], params: TlstmParams) -> Self:
        tables = {
            "records": inputs.records,
            "visits": inputs.visits,
            "outcomes": outcomes.records,
            "courses": outcomes.visits,
        }
        slots = {name: Slots.fit(table) for name, table in tables.items()}
        described = tuple((target.column, target.timeline is not None) for target in targets)
        return cls(params, TimeScale.fit(inputs), slots, described)

    @property
    def guided(self) -> bool:
        return self.params.target_use == "guide"

    @cached_property
    def channels(self) -> int:
        """How many curves describe a patient: one for each slot that has its own, and a block for the others."""
        blocks = [1]
        for slots in self.slots.values():
            own = len(slots.with_own_channel())
            blocks.append(ceil(own / _BLOCK) + (1 if own < slots.size else 0))
        return _BLOCK * max(blocks)

    def steps(self, inputs: Cohort) -> Steps:
        records, visits = self.slots["records"].read(inputs.records), self.slots["visits"].read(inputs.visits)
        timeline = inputs.timeline
        return Steps(records, visits, timeline, *_join(records, visits, timeline.starts, gaps_of(timeline)))

    def save(self) -> Saved:
        parts = {name: Saved({}, slots._asdict()) for name, slots in self.slots.items()}
        targets = [(vars(column), timed) for column, timed in self.targets]
        settings = Saved({"params": self.params.model_dump(mode="json"), "targets": targets}, self.time_scale._asdict())
        return Saved.join(settings=settings, **parts)

    @classmethod
    def load(cls, saved: Saved) -> Self:
        settings = saved.part("settings")
        slots = {name: Slots(**saved.part(name).arrays) for name in saved.config if name != "settings"}
        targets = tuple(
            (Column(**fields | {"levels": tuple(fields["levels"])}), timed)
            for fields, timed in settings.config["targets"]
        )
        return cls(TlstmParams(**settings.config["params"]), TimeScale(**settings.arrays), slots, targets)


def outcomes_of(inputs: Cohort, targets: Sequence[Target]) -> Cohort:
    """The targets as a cohort: a patient's own as the record, and target sequences as visits."""
    static = [(target, np.arange(len(inputs))) for target in targets if target.timeline is None]
    timed = [target for target in targets if target.timeline is not None]
    timelines = [target.timeline for target in timed if target.timeline is not None]
    patients = np.concatenate([np.empty(0, np.int64), *(owners(own.starts) for own in timelines)])
    times = np.concatenate([np.empty(0), *(own.times for own in timelines)])
    timeline, rows = Timeline.of(patients, times, len(inputs))
    own_rows = np.split(rows, np.cumsum([len(own.times) for own in timelines], dtype=int))[:-1]
    visits = _table(list(zip(timed, own_rows, strict=True)), len(timeline.times))
    return replace(inputs, records=_table(static, len(inputs)), visits=visits, timeline=timeline)


def _table(targets: list[tuple[Target, Ints]], n_rows: int) -> Table:
    columns = tuple(_as_target(target.column) for target, _ in targets)
    rows = np.concatenate([np.empty(0, np.int64), *(rows for _, rows in targets)])
    values = np.concatenate([np.empty(0), *(target.values for target, _ in targets)])
    indices = np.repeat(np.arange(len(targets), dtype=np.int32), np.array([len(rows) for _, rows in targets], int))
    known = ~np.isnan(values)
    return Table.packed(Columns(columns), rows[known], indices[known], values[known], n_rows)


def _as_target(column: Column) -> Column:
    """Grades and counts are predicted as plain numbers, whose mean is in their own units."""
    return replace(column, sparse=False, type="real" if column.type in ("ordinal", "count", "code") else column.type)


@kernel
def _join(records: Sparse, visits: Sparse, visit_starts: Ints, visit_gaps: Floats) -> tuple[Sparse, Ints, Floats, Ints]:
    """The last four fields of `Steps`."""
    starts, visit_steps = visit_starts.copy(), np.empty(len(visit_gaps), np.int64)
    n_steps, width = len(visit_gaps) + len(starts) - 1, visits.shape[1] + records.shape[1] + 1
    gaps = np.zeros(n_steps)
    for patient in range(len(starts) - 1):
        starts[patient + 1] += patient + 1
        for visit in range(visit_starts[patient], visit_starts[patient + 1]):
            visit_steps[visit], gaps[visit + patient + 1] = visit + patient + 1, visit_gaps[visit]
    of_visits, of_both = len(visits.values), len(visits.values) + len(records.values)
    size = of_both + n_steps
    rows, columns, values = np.empty(size, np.int64), np.empty(size, np.int64), np.ones(size, np.float32)
    for entry in range(of_visits):
        rows[entry], columns[entry] = visit_steps[visits.rows[entry]], visits.columns[entry]
        values[entry] = visits.values[entry]
    for own, entry in enumerate(range(of_visits, of_both)):
        rows[entry], columns[entry] = starts[records.rows[own]], visits.shape[1] + records.columns[own]
        values[entry] = records.values[own]
    for step in range(n_steps):
        rows[of_both + step], columns[of_both + step] = step, width - 1
    return Sparse(rows, columns, values, (n_steps, width)), starts, gaps, visit_steps
