"""The paragraphs that let another person repeat the analysis. Each section of the report adds its own to them."""

import hashlib
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from importlib.metadata import version

import numpy as np
import orjson

from app.analysis.description import params_as_used
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.ingest.codes.maps import CodeMap
from app.ingest.dataset import Dataset
from app.report.older_models import limit_table
from app.report.schemas import Methods, TableOne
from app.report.wording import Wording
from models.data.cohort import Cohort
from models.data.study_frame import Frame
from models.data.table import Column
from models.evidence.verdict import RESAMPLES, is_retrained
from models.model import Model
from models.stages.view import CourseView

_LIBRARIES = ("phenoserve", "numpy", "scipy", "scikit-learn", "statsmodels", "stepmix", "numba", "torch", "matplotlib")
_CLUSTERINGS = {"mixture": "a Student-t mixture", "kmeans": "k-means", "ward": "Ward's method"}
_SPREADS = {"shared": " with a shared covariance", "own": " with a covariance for each subtype"}
_SCALINGS = {"normal_scores": "transformed by rank to a normal distribution", "standard": "standardised"}
_MEASURES = "measurements (standardised, and logged where skewed)"
_SUMMARIES = {
    "level": f"each patient's mean {_MEASURES}",
    "change": f"the change from baseline in each patient's interpolated {_MEASURES}",
    "swing": f"the log variance, log mean squared step and skewness of each patient's {_MEASURES}",
    "codes": "the codes that each patient ever had, weighted by inverse document frequency and scaled to unit length",
}
_MOST_LISTED = 60
_MOST_IN_A_VIEW = 12  # subtypes


def describe_methods(pipeline: Pipeline, plan: Plan, dataset: Dataset, table: TableOne, null_tested: bool) -> Methods:
    model = pipeline.model
    params = params_as_used(model, plan)
    table = limit_table(table, pipeline.schema)  # so that no rare input is named
    paragraphs = [
        [*dataset.sample_notes(), *_of_patients(model, table.time_unit), _of_size(table)],
        _of_inputs(pipeline, plan, table),
        _of_subtypes(model, plan, params, Wording(table.labels), {row.feature for row in table.table}),
        _of_evidence(model, null_tested),
    ]
    return Methods(
        text=as_text(paragraphs),
        data_checksum=data_checksum(dataset.cohort),
        params=params,
        frame=model.frame.model_dump(mode="json", exclude_defaults=True),
        seed=plan.seed,
        versions=_versions(),
    )


def as_text(paragraphs: Iterable[Iterable[str]]) -> str:
    return "\n\n".join(filter(None, (" ".join(sentences) for sentences in paragraphs)))


def software(versions: dict[str, str] | None = None) -> str:
    versions = versions or _versions()
    others = ", ".join(f"{name} {number}" for name, number in versions.items() if name != "phenoserve")
    return f"The analysis used phenoserve {versions['phenoserve']} ({others})."


def today() -> date:
    return datetime.now(UTC).date()


def data_checksum(cohort: Cohort) -> str:
    digest = hashlib.sha256(orjson.dumps([cohort.ids, list(cohort.records.columns), list(cohort.visits.columns)]))
    for array in (*cohort.records.cells, *cohort.visits.cells, *cohort.timeline):
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()


def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _of_patients(model: Model, unit: str) -> Iterator[str]:
    frame = model.frame
    if model.features.visits.columns:
        span = (
            f"{frame.start:g} {unit} or more" if frame.end is None else f"from {frame.start:g} to {frame.end:g} {unit}"
        )
        cut = frame.start or frame.end is not None or frame.zero_column or frame.zero_codes
        yield f"Visits {span} after time zero were used." if cut else "All visits were used."
        first = f"first record of {_listed(frame.zero_codes)}" if frame.zero_codes else "first record"
        yield f"Time zero was each patient's {frame.zero_column or first}."
        if frame.merge_within:
            yield f"Records within {frame.merge_within:g} {unit} of a visit's first were merged into that visit."
    else:
        yield "Each patient had one record, and no visits."
    criteria = list(_criteria(frame))
    yield (
        f"To be eligible, a patient needed {'; '.join(criteria)}." if criteria else "No eligibility criteria were set."
    )


def _of_size(table: TableOne) -> str:
    return f"The report describes {table.n_patients:,} patients; the flow diagram accounts for any others."


def _criteria(frame: Frame) -> Iterator[str]:
    if frame.zero_column or frame.zero_codes:
        yield "a time zero"
    if frame.min_age is not None:
        yield f"an age of at least {frame.min_age:g} at time zero"
    if frame.max_age is not None:
        yield f"an age of at most {frame.max_age:g} at time zero"
    if frame.required_codes:
        yield f"{frame.min_required_codes} or more records of {_listed(frame.required_codes)} by the window's end"
    if frame.min_visits:
        yield f"{frame.min_visits} or more visits in the window"
    if frame.min_values:
        yield f"{frame.min_values} or more values in the window"


def _of_inputs(pipeline: Pipeline, plan: Plan, table: TableOne) -> Iterator[str]:
    features, frame = pipeline.model.features, pipeline.model.frame
    wording, common = Wording(table.labels), {row.feature for row in table.table}

    def described(columns: Sequence[Column]) -> str:
        inputs = [one for one in columns if one.name not in features.adjusted_for]
        names = [wording.of(one.name) for one in inputs if one.type != "code" and one.name in common]
        n_codes = sum(one.type == "code" for one in inputs)
        counts = {"codes": n_codes, "rarely recorded columns": len(inputs) - n_codes - len(names)}
        return " and ".join(filter(None, [_listed(names), *(f"{n:,} {what}" for what, n in counts.items() if n)]))

    if of_record := described(features.records.columns):
        yield f"The inputs from each patient's record were {of_record}."
    if of_visits := described(features.visits.columns):
        yield f"The inputs at visits were {of_visits}."
    if not pipeline.model.encoder.targets:
        yield "No column that was marked as an outcome was an input."
    if frame.include_codes:
        yield f"Of the codes and the values at visits, only these were used: {_listed(frame.include_codes)}."
    if frame.exclude_codes:
        yield f"These were left out: {_listed(frame.exclude_codes)}."
    if code_map := pipeline.schema.code_map:
        yield from _of_code_map(code_map)
    if (floor := pipeline.schema.count_floor) > 1:
        yield f"Columns, codes and levels that fewer than {floor} eligible patients had were left out."
    if frame.min_code_patients > floor:
        yield f"A code or a value at visits needed {frame.min_code_patients} patients."
    yield (
        "Missing values were not imputed beforehand, and the analysis was not limited to complete cases: the model "
        "used the values that were recorded."
    )
    if names := ", ".join(features.adjusted_for):
        why = "" if plan.adjust_for else ", since a first fit's subtypes repeated a recorded category"
        yield (
            f"Scaled continuous inputs were replaced by their residuals from a linear regression on {names}{why}. "
            "Grades and counts of which these explained 3% or more were adjusted as continuous inputs. A flag or code "
            "whose rate varied across a category's levels by 60% of its mean was left out, and so was a categorical "
            "input whose squared Cramér's V with one was 0.15 or more. A missing covariate counted as the average."
        )
    else:
        yield "The inputs were not adjusted for any covariate."


def _of_code_map(code_map: CodeMap) -> Iterator[str]:
    if code_map.equivalents:
        yield "ICD codes were translated into one version by the General Equivalence Mappings."
    tables: list[Mapping[str, object]] = [*code_map.groups.values(), *code_map.categories.values()]
    if n_codes := sum(map(len, tables)):
        checksum = hashlib.sha256(orjson.dumps(tables, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
        kind = "the Clinical Classifications Software Refined" if code_map.categories else "a code map"
        yield f"Codes were grouped by {kind} ({n_codes:,} entries, checksum {checksum})."
    if code_map.roll_up:
        yield f"Codes were rolled up to their {code_map.roll_up}."
    yield "A code without a group stayed an input of its own."


def _of_subtypes(model: Model, plan: Plan, params: dict[str, str], wording: Wording, common: set[str]) -> Iterator[str]:
    n_subtypes, dimensions = model.subtypes.centroids.shape if model.subtypes else (0, 0)
    placed = f"encoded in {dimensions} dimensions by {model.encoder.description}"
    if isinstance(model.view, CourseView):
        placed = (
            f"placed between the {len(model.view.courses)} courses of a mixture of time-shifted mixed models, "
            "as the blend of them that fitted their markers best at any stage"
        )
    elif model.view:
        components = model.view.components.loadings.shape[1]
        placed = f"placed on {components} probabilistic principal components of {_SUMMARIES[model.view_name]}"
    else:
        yield f"Continuous inputs were {_SCALINGS[params['scaling']]}."
    if n_subtypes == 1:
        why = "as the analyst asked" if plan.n_subtypes else "since held-out patients showed no subtypes"
        yield f"Patients were {placed}, and left as one group, {why}."
        return
    clustering, asked = params["clustering"], plan.typed_params()
    spread = _SPREADS[params["spread"]] if clustering == "mixture" else ""
    number = (
        "set by the analyst" if plan.n_subtypes else "chosen by likelihood, stability and separation in split halves"
    )
    yield f"Patients were {placed}, and divided into {n_subtypes} subtypes by {_CLUSTERINGS[clustering]}{spread}."
    yield f"That number was {number}. Each patient was assigned to the likeliest subtype."
    if isinstance(model.view, CourseView):
        read = [wording.of(one.name) for one in model.view.markers.columns if one.name in common]
        yield f"Of the inputs, these courses used only {_listed(read)}."
        if not asked.view:
            yield "They were preferred, by the BIC, to the courses of subtypes that were found without regard to stage."
        return
    if model.view and model.view_name != "codes":
        read = [wording.of(name) for name in dict.fromkeys(model.view.summariser.names) if name in common]
        yield f"Of the inputs, these components used only {_listed(read)}."
    if asked.view:
        yield "The analyst chose this representation."
    elif asked.clustering == "mixture" and not model.encoder.targets and n_subtypes <= _MOST_IN_A_VIEW:
        rival = f"the embedding of {model.encoder.description} and other summaries" if model.view else "plain summaries"
        yield (
            f"This representation was preferred to {rival} of the same records by the mixture's BIC-penalised gain "
            "in likelihood over a single cloud, weighted by the variance between subtypes."
        )
    if asked.spread:
        yield "The analyst chose the form of the covariance."


def _of_evidence(model: Model, null_tested: bool) -> Iterator[str]:
    if model.subtypes is None or len(model.subtypes.centroids) == 1:
        return
    fitted = "courses" if model.view_name == "course" else "components" if model.view else "encoder"
    yield (
        f"Stability is the mean Jaccard index over {RESAMPLES} bootstrap samples of up to 3,000 patients, each "
        f"clustered from scratch with the {fitted} held fixed."
    )
    if is_retrained(model):
        yield f"Where lower, it is the index after refitting the {fitted} too, from another seed on 90% of up to 5,000."
    if null_tested:
        yield (
            "The null of one cloud with a single peak was tested by counting held-out patients between and at the "
            "centroids."
        )
