"""Everything about a model that is settled before training, and a cohort as its network reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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


@dataclass(frozen=True)
class Design:
    params: TlstmParams
    clock: TimeScale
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
        needs = [(len(slots.with_own_channel()), slots.size) for slots in self.slots.values()]
        return _BLOCK * max(1, *(-(-own // _BLOCK) + (own < size) for own, size in needs))

    @cached_property
    def input_width(self) -> int:
        return self.slots["visits"].width + self.slots["records"].width + 1

    def steps(self, inputs: Cohort) -> Steps:
        records, visits = self.slots["records"].read(inputs.records), self.slots["visits"].read(inputs.visits)
        starts, gaps, visit_steps, rows, columns, values = _join(
            inputs.timeline.starts,
            gaps_of(inputs.timeline),
            *visits[:3],
            *records[:3],
            visits.shape[1],
            self.input_width,
        )
        joined = Sparse(rows, columns, values, (len(gaps), self.input_width))
        return Steps(records, visits, inputs.timeline, joined, starts, gaps, visit_steps)

    def save(self) -> Saved:
        parts = {name: Saved({}, slots._asdict()) for name, slots in self.slots.items()}
        targets = [(vars(column), timed) for column, timed in self.targets]
        settings = Saved({"params": self.params.model_dump(mode="json"), "targets": targets}, self.clock._asdict())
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
    timelines = [target.timeline for target in targets if target.timeline is not None]
    patients = np.concatenate([np.empty(0, np.int64), *(owners(own.starts) for own in timelines)])
    timeline, rows = Timeline.of(
        patients, np.concatenate([np.empty(0), *(own.times for own in timelines)]), len(inputs)
    )
    own_rows = np.split(rows, np.cumsum([len(own.times) for own in timelines], dtype=int))[:-1]
    timed = list(zip((target for target in targets if target.timeline is not None), own_rows, strict=True))
    return replace(
        inputs, records=_table(static, len(inputs)), visits=_table(timed, len(timeline.times)), timeline=timeline
    )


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
def _join(
    visit_starts: Ints,
    visit_gaps: Floats,
    visit_rows: Ints,
    visit_columns: Ints,
    visit_values: Floats,
    record_rows: Ints,
    record_columns: Ints,
    record_values: Floats,
    visit_width: int,
    width: int,
) -> tuple[Ints, Floats, Ints, Ints, Ints, Floats]:
    starts = visit_starts + np.arange(len(visit_starts))
    gaps, visit_steps = np.zeros(starts[-1]), np.empty(len(visit_gaps), np.int64)
    for patient in range(len(starts) - 1):
        for visit in range(visit_starts[patient], visit_starts[patient + 1]):
            visit_steps[visit] = visit + patient + 1
            gaps[visit + patient + 1] = visit_gaps[visit]
    size = len(visit_rows) + len(record_rows) + len(gaps)
    rows, columns, values = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.float32)
    for entry in range(size):
        of_record, step = entry - len(visit_rows), entry - len(visit_rows) - len(record_rows)
        if of_record < 0:
            row, column, value = visit_steps[visit_rows[entry]], visit_columns[entry], visit_values[entry]
        elif step < 0:
            row, column = starts[record_rows[of_record]], visit_width + record_columns[of_record]
            value = record_values[of_record]
        else:
            row, column, value = step, width - 1, np.float32(1)
        rows[entry], columns[entry], values[entry] = row, column, value
    return starts, gaps, visit_steps, rows, columns, values
