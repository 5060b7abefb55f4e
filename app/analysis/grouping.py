"""A job's code map on its dataset: what the job adds to it, and what its groups are called."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from app.analysis.plan import Plan
from app.ingest.codes.hierarchy import ATC_GROUPS
from app.ingest.codes.icd import classify, usual_version
from app.ingest.codes.labels import as_one_line
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.systems import is_standard
from app.ingest.dataset import Dataset
from models.data.cohort import Cohort
from models.numerics.arrays import Floats, Ints, owners


def input_codes(cohort: Cohort) -> Iterator[tuple[str, Ints, Floats]]:
    """Each code's name, and for each of its cells the patient and the count."""
    for table, patients in ((cohort.records, np.arange(len(cohort))), (cohort.visits, owners(cohort.timeline.starts))):
        for column, (rows, counts) in zip(table.columns, table.each_stored(), strict=True):
            if column.type == "code" and column.role == "input":
                yield column.name, patients[rows], counts


def map_for_job(code_map: CodeMap | None, plan: Plan, cohort: Cohort) -> CodeMap | None:
    if code_map is None and plan.roll_up is None:
        return None
    code_map = code_map or CodeMap()
    kind = plan.code_kind or code_map.bare_kind
    version = usual_version((name for name, _, _ in input_codes(cohort)), kind)
    return code_map.model_copy(update={"bare_kind": kind, "usual_version": version, "roll_up": plan.roll_up})


def labels_with_groups(dataset: Dataset, code_map: CodeMap | None, floor: int) -> dict[str, str]:
    """A group that is a code, but has no label, is called after the commonest of its members that reach the floor."""
    labels = dataset.summary.labels(floor)
    if code_map is None:
        return labels
    members = defaultdict[str, list[tuple[int, str]]](list)
    for name, patients, _ in input_codes(dataset.cohort):
        for group in filter(is_standard, code_map.groups_of(name)):
            members[group].append((len(np.unique(patients)), name))
    borrowed = {}
    for group, own in members.items():
        usable = [(-n_patients, labels[name]) for n_patients, name in own if n_patients >= floor and name in labels]
        for _, name in own:
            known = classify(name, code_map.bare_kind, code_map.usual_version)
            if known and ":".join(known) == group and name in labels:  # the same code, spelt another way
                labels.setdefault(group, labels[name])
        if usable:
            borrowed[group] = f"{min(usable)[1].removesuffix(', unspecified')} or related"
    of_groups = {name: as_one_line(label) for name, label in (borrowed | code_map.labels).items()}
    return of_groups | ATC_GROUPS | labels
