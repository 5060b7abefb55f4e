"""The paragraph that lets another person repeat the analysis."""

import hashlib
import platform
from importlib.metadata import version

import numpy as np
import orjson

from app.analysis.description import params_as_used
from app.analysis.plan import Plan
from app.ingest.dataset import Dataset
from app.report.schemas import Methods
from models.data.cohort import Cohort
from models.evidence.verdict import RESAMPLES, is_retrained
from models.model import Model

_LIBRARIES = ("phenoserve", "numpy", "scipy", "scikit-learn", "numba", "torch", "matplotlib")
_CLUSTERINGS = {"mixture": "a Student-t mixture", "kmeans": "k-means", "ward": "Ward's method"}
_SPREADS = {"shared": " with a shared covariance", "own": " with a covariance for each subtype"}
_MEASURES = "measurements (standardised, and logged where skewed)"
_SUMMARIES = {
    "level": f"each patient's mean {_MEASURES}",
    "change": f"the change from baseline in each patient's interpolated {_MEASURES}",
    "swing": f"the log variance, log mean squared step and skewness of each patient's {_MEASURES}",
    "codes": "the codes that each patient ever had, weighted by inverse document frequency and scaled to unit length",
}


def describe_methods(model: Model, plan: Plan, dataset: Dataset, floor: int, null_tested: bool) -> Methods:
    cohort, params = dataset.cohort, params_as_used(model, plan)
    checksum = data_checksum(cohort)
    versions = {name: version(name) for name in _LIBRARIES} | {"python": platform.python_version()}
    frame, unit = model.frame, cohort.conventions.time_unit
    span = f"{frame.start:g} {unit} or more" if frame.end is None else f"from {frame.start:g} to {frame.end:g} {unit}"
    cut = frame.start or frame.end is not None or frame.zero_column or frame.zero_codes
    window = f"Visits {span} after time zero" if cut else "All visits"
    null = "The null of one cloud with a single peak was tested by counting held-out patients"
    sentences = [
        *dataset.sample_notes(),
        f"{window} were used." if model.features.visits.columns else "Each patient had one record, and no visits.",
        f"Codes were rolled up to their {plan.roll_up}." if plan.roll_up else "",
        _adjustment(model, plan),
        _of_subtypes(model, plan, params["clustering"]),
        f"Stability is the mean Jaccard index over {RESAMPLES} bootstrap samples, each clustered from scratch with the "
        f"{'components' if model.view else 'encoder'} held fixed.",
        f"Where lower, it is the index after refitting {'those' if model.view else 'that'} too, from another seed "
        "on 90% of up to 5,000 patients."
        if is_retrained(model)
        else "",
        f"{null} between and at the centroids." if null_tested else "",
        "Artefacts were sought by cross-validated logistic regression on the amount of care, "
        "missingness, timing and site. Features were compared by chi-square or Fisher's test, and by F or, where "
        "skewed or graded, Kruskal-Wallis, with Benjamini-Hochberg correction.",
        f"Counts from 1 to {floor - 1} are hidden." if floor > 1 else "",
        f"The analysis used phenoserve {versions['phenoserve']} with the seed {plan.seed},",
        f"on data with the SHA-256 checksum {checksum}.",
    ]
    return Methods(
        text=" ".join(filter(None, sentences)),
        data_checksum=checksum,
        params=params,
        frame=frame.model_dump(mode="json", exclude_defaults=True),
        seed=plan.seed,
        versions=versions,
    )


def _adjustment(model: Model, plan: Plan) -> str:
    if not (names := ", ".join(model.features.adjusted_for)):
        return ""
    why = "" if plan.adjust_for else ", since a first fit's subtypes repeated a recorded category"
    return (
        f"Scaled continuous inputs were replaced by their residuals from a linear regression on {names}{why}. "
        "Any flag or code whose rate varied across the levels of one of these by 60% of its mean or more was left out."
    )


def _of_subtypes(model: Model, plan: Plan, clustering: str) -> str:
    subtypes, dimensions = model.subtypes.centroids.shape if model.subtypes else (0, 0)
    placed = f"encoded in {dimensions} dimensions by {model.encoder.description}"
    if model.view:
        components = model.view.components.loadings.shape[1]
        placed = f"placed on {components} probabilistic principal components of {_SUMMARIES[model.view_name]}"
    how = _CLUSTERINGS[clustering] + (
        _SPREADS[model.subtypes.spread] if model.subtypes and clustering == "mixture" else ""
    )
    grouped = "left as one group" if subtypes == 1 else f"divided into {subtypes}"
    number = "set by the analyst" if plan.n_subtypes else "chosen on held-out patients"
    text = f"Patients were {placed}, and {grouped} by {how}; that number was {number}."
    if model.view and not plan.typed_params().view:
        text += (
            f" These components were preferred to the embedding of {model.encoder.description} by the mixture's "
            "BIC-penalised gain in likelihood over a single cloud, weighted by the variance between subtypes."
        )
    return text


def data_checksum(cohort: Cohort) -> str:
    digest = hashlib.sha256(orjson.dumps([cohort.ids, list(cohort.records.columns), list(cohort.visits.columns)]))
    for array in (*cohort.records.cells, *cohort.visits.cells, *cohort.timeline):
        digest.update(np.ascontiguousarray(array, "<f8").data)
    return digest.hexdigest()
