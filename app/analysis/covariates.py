"""What subtypes are net of: the columns that a job names, or that it finds its first subtypes to repeat."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.ingest.assembly.outcomes import names_site
from app.ingest.values.spelling import name_key, words
from models.data.cohort import Cohort
from models.data.constants import varies
from models.data.study_frame import AGE, Framed
from models.data.table import CATEGORY_TYPES, Column, Columns, Table
from models.errors import ModelError
from models.evidence.variables import CohortVariables
from models.model import Model, Prepared
from models.numerics.arrays import Bools, Floats, Ints, owners
from models.subtypes.model_selection import choose

_SEX = re.compile(r"(patient_|birth_|is_)?(sex|gender|male|female)(_(code|at_birth))?")
_COVARIATE_TYPES = (*CATEGORY_TYPES, "real", "ordinal", "count")
_MOST_PATIENTS = 2000
_LEAST_SHARE = 0.15


class Suspects(NamedTuple):
    columns: list[str]
    may_be_sign: bool  # of true subtypes, as oedema is of a failing liver; adjusting would then erase them


def with_covariates(cohort: Cohort, adjust_for: Collection[str], has_age_range: bool) -> Cohort:
    """Of sites and covariates, only those to adjust for keep the role `covariate`, and so reach the model."""
    for name in adjust_for:
        _check_covariate(cohort, name)

    def with_role(column: Column) -> Column:
        if column.role in ("site", "covariate") and column.name in adjust_for:
            return replace(column, role="covariate")
        if column.role == "covariate":
            return replace(column, role="anchor" if has_age_range and name_key(column.name) == AGE else "ignored")
        return column

    return cohort.with_columns(with_role)


def _check_covariate(cohort: Cohort, name: str) -> None:
    column = next((one for one in cohort.records.columns if one.name == name), None)
    if column is None and any(one.name == name for one in cohort.visits.columns):
        raise ModelError(f"`adjust_for`: '{name}' changes between visits; give it once for each patient")
    if column is None or column.role not in ("input", "covariate", "site"):
        raise ModelError(f"`adjust_for`: '{name}' is no input, covariate or site of the dataset")
    if column.type not in _COVARIATE_TYPES:
        raise ModelError(f"`adjust_for`: '{name}' is no number, flag or category")


def covariate_places(records: Table, adjust_for: Collection[str]) -> list[int]:
    places = {column.name: place for place, column in enumerate(records.columns)}
    for name in adjust_for:
        if name not in places:
            raise ModelError(f"`adjust_for`: '{name}' is excluded, or too few eligible patients share its values")
    return sorted(places[name] for name in adjust_for)


def adjustable(inputs: Cohort, eligible: Bools, adjust_for: Collection[str]) -> Cohort:
    """Only a real column has a residual. So the grades and counts that a covariate moves become real, and the flags,
    codes and named levels that would give a category away are left out."""
    covariates = covariate_places(inputs.records, adjust_for)
    if not covariates:
        return inputs
    from models.evidence.confounders import grades_moved_by, markers_of  # slow to import, and lookups do not need it

    groupings = {
        inputs.records.columns[j]: _grouped(
            inputs.records.columns[j], np.where(eligible, inputs.records.column(j), np.nan)
        )
        for j in covariates
    }

    def mended(table: Table, patients: Ints) -> Table:
        moved, markers = np.zeros((2, len(table.columns)), bool)
        for covariate, groups in groupings.items():
            moved |= grades_moved_by(groups, table, patients)
            if covariate.type in CATEGORY_TYPES:
                markers |= markers_of(groups, table, patients)
        others = np.array([column not in groupings for column in table.columns], bool)
        pairs = zip(table.columns, moved & others, strict=True)
        columns = Columns(replace(column, type="real") if is_moved else column for column, is_moved in pairs)
        return Table(columns, table.cells).select(np.flatnonzero(~(markers & others)).tolist())

    records = mended(inputs.records, np.arange(len(inputs)))
    return replace(inputs, records=records, visits=mended(inputs.visits, owners(inputs.timeline.starts)))


def _grouped(covariate: Column, values: Floats) -> Floats:
    """A number falls into thirds."""
    if covariate.type in CATEGORY_TYPES or np.isnan(values).all():
        return values
    return np.where(np.isnan(values), np.nan, np.digitize(values, np.nanquantile(values, [1 / 3, 2 / 3])))


def columns_to_look_past(
    dataset: Cohort, framed: Framed, subtypes: Ints, adjusted_for: Collection[str], floor: int
) -> Suspects:
    """`subtypes` is negative for a patient without one. Where sex or site makes the subtypes, age comes next, so all
    of a patient's background goes at once."""
    from models.evidence.confounders import follows_background, repeated_categories

    patients = _sample(subtypes)
    labels = subtypes[patients]
    inputs = CohortVariables(framed.inputs.take(patients), framed.zeros[patients], floor)
    others = replace(inputs, cohort=dataset.with_roles("site", "covariate").take(patients))
    background = {
        one.column: values
        for variables in (inputs, others)
        for one in variables.locations
        if not one.timed and _is_background(one.column) and one.column.name not in adjusted_for
        if varies(values := variables.last(one), floor, is_category=one.column.type in CATEGORY_TYPES)
    }
    categories = [values for column, values in background.items() if column.type in CATEGORY_TYPES]
    found = {column.name for column in background} if follows_background(categories, labels) else set()
    alone, mirrored = repeated_categories(inputs, labels)
    certain = (found | alone) - set(adjusted_for)
    return Suspects(sorted(certain or mirrored - set(adjusted_for)), may_be_sign=not certain)


def has_subtypes_left(model: Model, framed: Framed, subtypes: Ints) -> bool:
    """Whether a gap parts large groups of an adjusted model's patients. The few who contradict a sign are none."""
    patients = _sample(subtypes)
    sizes = np.sort(np.bincount(subtypes[patients], minlength=2))
    if model.subtypes is None or sizes[-2] < _LEAST_SHARE * len(patients):
        return False
    encoding = model.locate(Prepared.of(framed.take(patients), model.features).scaled.inputs)
    return (model.subtypes.choice or choose(encoding, np.random.default_rng(0), lambda _: None)).has_gap


def _sample(subtypes: Ints) -> Ints:
    return np.random.default_rng(0).permutation(np.flatnonzero(subtypes >= 0))[:_MOST_PATIENTS]


def _is_background(column: Column) -> bool:
    name = words(column.name)
    named = name == AGE or bool(_SEX.fullmatch(name)) or names_site(column.name)
    return column.type in _COVARIATE_TYPES and (named or column.role == "site")
