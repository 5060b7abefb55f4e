"""How the dataset was coded: what a code map lacks, and which version of ICD each patient got."""

from collections import defaultdict

import numpy as np

from app.analysis.grouping import input_codes
from app.ingest.codes.icd import CodeKind, classify, version_of
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.systems import is_standard, system_of
from app.report.schemas import Unmapped
from models.data.cohort import Cohort
from models.data.study_frame import Frame
from models.data.table import Table
from models.numerics.arrays import Floats, Ints, owners

_ALL, _OTHER = "all", "other"


def unmapped_codes(cohort: Cohort, code_map: CodeMap | None, floor: int) -> list[Unmapped]:
    """For all codes, and then for each system that enough patients have."""
    if code_map is None:
        return []
    systems = defaultdict[str, list[tuple[bool, float, Ints]]](list)
    for name, patients, counts in input_codes(cohort):
        known = classify(name, code_map.bare_kind, code_map.usual_version)
        system = known[0] if known else system_of(name) if is_standard(name) else _OTHER
        for own in (_ALL, system):
            systems[own].append((not code_map.groups_of(name), counts.sum(), patients))
    shares = []
    for system in [_ALL] if len(systems) == 2 else sorted(systems, key=lambda one: (one == _OTHER, one)):
        lacking, records, holders = zip(*systems[system], strict=True)
        if len(np.unique(np.concatenate(holders))) >= floor:
            of_records = np.average(lacking, weights=records)
            shares.append(Unmapped(system=system, codes=round(np.mean(lacking), 2), records=round(of_records, 2)))
    return shares


def icd_versions(cohort: Cohort, bare_kind: CodeKind | None) -> tuple[Ints, Ints] | None:
    """For each column of the record and of the visits 9, 10 or else 0. None unless both versions occur."""
    of_records, of_visits = (_versions(table, bare_kind) for table in (cohort.records, cohort.visits))
    return (of_records, of_visits) if {9, 10} <= {*of_records.tolist(), *of_visits.tolist()} else None


def icd10_shares(cohort: Cohort, versions: tuple[Ints, Ints], frame: Frame, zeros: Floats) -> Floats:
    """Of each patient's ICD codes within the window; NaN for one who has none."""
    at_visits = owners(cohort.timeline.starts)
    times = cohort.timeline.times - zeros[at_visits]
    in_window = (times >= frame.start) & (times <= (np.inf if frame.end is None else frame.end))
    record_rows, visit_rows = owners(cohort.records.cells.starts), owners(cohort.visits.cells.starts)
    patients = np.concatenate([record_rows, at_visits[visit_rows]])
    own = np.concatenate(
        [versions[0][cohort.records.cells.columns], versions[1][cohort.visits.cells.columns] * in_window[visit_rows]]
    )
    n_tenth, n_either = (np.bincount(patients[chosen], minlength=len(cohort)) for chosen in (own == 10, own > 0))
    return np.where(n_either > 0, n_tenth / n_either.clip(1), np.nan)


def _versions(table: Table, bare_kind: CodeKind | None) -> Ints:
    return np.array(
        [
            (one.type == "code" and one.role == "input" and version_of(one.name, bare_kind)) or 0
            for one in table.columns
        ],
        np.int64,
    )
