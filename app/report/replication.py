"""Deriving a model's subtypes again in a second dataset, with nothing kept but the job's settings."""

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

from app.analysis.members import PROBABILITIES, assign_members
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan, settle
from app.analysis.study import unmatched_entries
from app.analysis.training import train
from app.errors import InputError
from app.ingest.codes.rules import CodeRules
from app.ingest.dataset import Dataset
from app.ingest.values.spelling import name_key
from app.ingest.values.units import UnitConversion
from app.report.formatting import count, numbered
from app.report.subjects import Subjects
from app.report.wording import REPLICATED
from models.data.cohort import Cohort
from models.data.study_frame import Frame
from models.encoder import Progress
from models.errors import ModelError
from models.evidence.findings import Count, Replication
from models.evidence.replication import compare_derivations
from models.evidence.robustness import LEAST_KAPPA
from models.evidence.suppression import suppress_flags
from models.numerics.arrays import Ints

_MOST_DERIVED = 20_000
_MOST_RECOGNISED = 1000
_SAME_SUBTYPES, _SAME_RANKS = 0.8, 0.5  # an adjusted Rand index, and a rank correlation within subtypes


def replicate(
    pipeline: Pipeline,
    plan: Plan,
    members: pl.DataFrame | None,
    dataset: Dataset,
    subjects: Subjects,
    progress: Progress,
) -> Replication:
    """`plan` trained the model on `members`, whose list may be gone. `subjects` are the second dataset's."""
    n_subtypes = len(subjects.sizes)
    if n_subtypes < 2:
        return Replication(verdict="failed", not_derived="The model has only one group")
    if members is not None and (shared := training_patients(pipeline, members, dataset.cohort, subjects)):
        cause = f"{count(shared)} of these patients were in the training cohort; leave them out, and run it again"
        return Replication(verdict="failed", not_derived=cause, training_patients=shared)
    shuffled = np.random.default_rng(plan.seed).permutation(np.flatnonzero(subjects.subtypes >= 0))[:_MOST_DERIVED]
    try:
        derived = derive_again(pipeline, plan, dataset, shuffled, subjects.floor, progress)
    except (InputError, ModelError) as error:
        return Replication(verdict="failed", not_derived=str(error))
    compared = subjects.take(shuffled)
    variables = compared.histories()[0].separate()
    return compare_derivations(compared.subtypes, derived, n_subtypes, variables, subjects.floor)


def derive_again(
    pipeline: Pipeline, plan: Plan, dataset: Dataset, patients: Ints, floor: int, progress: Progress
) -> Ints:
    """These patients' subtypes, or -1, from a new model with the same inputs, adjustment, form and number."""
    model, in_order = pipeline.model, np.sort(patients)
    assert model.subtypes
    cohort = dataset.cohort.take(in_order).in_unit(pipeline.schema.conventions.time_unit, plan.frame.zero_column)
    same_job = {
        "n_subtypes": len(model.subtypes.centroids),
        "earlier_model": None,
        "stages": False,  # the view below is all that they change of the subtypes
        "frame": _same_inputs(pipeline, plan.frame, cohort),
        "adjust_for": model.features.adjusted_for,  # also where the first job chose it
        "params": plan.params | {"view": model.view_name, "spread": model.subtypes.spread},
    }
    members = train(
        Dataset(cohort, dataset.summary),
        settle(plan.model_copy(update=same_job), dataset.summary),
        lambda _, done: progress(done),
        pipeline.schema.code_map,
        floor=floor,
    ).members
    assert members is not None  # a number of subtypes was given
    return members["subtype"].fill_null(-1).to_numpy()[np.searchsorted(in_order, patients)]


def describe_replication(found: Replication) -> list[str]:
    if found.training_patients:
        return [f"This is no independent validation, so replication was not tested: {found.not_derived}."]
    if found.not_derived:
        return [f"Not replicated: the subtypes could not be derived again here. {found.not_derived}."]
    agreement = (
        f"subtypes that were derived anew in this dataset agree with the model's for {found.agreement:.0%} of patients "
        f"(adjusted Rand index {found.adjusted_rand_index:.2f}, where 0 is chance)"
    )
    said = [f"{REPLICATED[found.verdict]}: {agreement}."]
    if found.independent_markers:
        said = [
            "Not replicated: the inputs that mark the subtypes are unrelated to each other here, as in shuffled data.",
            f"The {agreement}. Cutting single columns alike gives that too, so it counts for nothing.",
        ]
    if found.single_input:
        said.append(
            f"The subtypes differ in {found.single_input} alone, where clear gaps part them. So this confirms the "
            "peaks of one measure, and no pattern among several: check that they are not two units or two assays."
        )
    if lost := [
        str(subtype) for subtype, kappa in enumerate(found.kappas) if kappa is not None and kappa < LEAST_KAPPA
    ]:
        said.append(f"{numbered(lost)} did not come back (a kappa of {LEAST_KAPPA} is needed).")
        if not found.independent_markers:
            said[-1] += " Where patients fall into more groups than the model has, each cohort may show other ones."
    if small := [str(subtype) for subtype, kappa in enumerate(found.kappas) if kappa is None]:
        said.append(f"{numbered(small)}: too small here for a kappa to be shown, though it counts in the verdict.")
    return said


def training_patients(pipeline: Pipeline, members: pl.DataFrame, cohort: Cohort, subjects: Subjects) -> Count | None:
    """How many of the subjects are among the model's `members`, if any are.

    Two hospitals may number their patients alike, and even in the order of a diagnosis. So equal ids are taken for the
    same patients only if they have the same subtypes, and are about as typical of them.
    """
    assigned, members = np.flatnonzero(subjects.subtypes >= 0), members.drop_nulls("subtype")
    is_shared = pl.Series(cohort.ids).is_in(members["patient_id"].implode()).to_numpy()[assigned]
    if is_shared.sum() < subjects.floor:
        return None
    tried = cohort.take(np.sort(np.random.default_rng(0).permutation(assigned[is_shared])[:_MOST_RECOGNISED]))
    here = assign_members(pipeline, [tried], len(tried), lambda _: None).select(members.columns)
    there = here.select("patient_id").join(members, on="patient_id", maintain_order="left")
    least_likely = pl.min_horizontal("confidence", pl.col(PROBABILITIES))
    rank = (least_likely.rank() - (pl.len() + 1) / 2).over("subtype")
    ranks_here, ranks_there = (one.select(rank).to_numpy()[:, 0] for one in (here, there))
    are_as_typical = ranks_here @ ranks_there >= _SAME_RANKS * np.linalg.norm(ranks_here) * np.linalg.norm(ranks_there)
    if are_as_typical and adjusted_rand_score(here["subtype"], there["subtype"]) >= _SAME_SUBTYPES:
        return suppress_flags(is_shared, subjects.floor)
    return None


def _same_inputs(pipeline: Pipeline, frame: Frame, cohort: Cohort) -> Frame:
    """The frame, without the entries that match nothing here and the measurements that the model does not read."""
    reader = pipeline.reader
    absent = unmatched_entries(cohort, CodeRules(pipeline.schema.code_map, frame))
    included = [entry for entry in frame.include_codes if entry not in absent["include_codes"]]
    excluded = [entry for entry in frame.exclude_codes if entry not in absent["exclude_codes"]]
    theirs = cohort.records.columns + cohort.visits.columns
    read = reader.records.features.keys() | reader.visits.features.keys()
    for column, renamed in zip(theirs, UnitConversion(theirs, reader.units).columns, strict=True):
        if column.role == "input" and column.type != "code" and name_key(renamed.name) not in read:
            excluded.append(column.name)
    return frame.model_copy(
        update={"include_codes": tuple(included) or frame.include_codes, "exclude_codes": tuple(excluded)}
    )
