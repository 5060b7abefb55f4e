"""Putting a study's outcome models together."""

from typing import NamedTuple

import numpy as np

from app.analysis.outcomes_plan import OutcomesPlan
from app.analysis.pipeline import Pipeline
from app.analysis.training import Announce, stage
from app.errors import InputError, TooLargeError
from app.ingest.dataset import Dataset
from app.report.document import Chart, parts_of
from app.report.figures.drawing import picture
from app.report.flow import count_flow
from app.report.methods import software, today
from app.report.outcomes.schemas import Classification, Outcomes
from app.report.outcomes.sections import outcomes_document
from app.report.outcomes.study import OutcomeStudy
from app.report.outcomes.text import cautions, describe_methods
from app.report.subjects import read_subjects
from models.outcomes.effects import model_outcome
from models.outcomes.findings import OutcomeModel, Risks
from models.outcomes.membership import model_membership
from models.outcomes.risks import estimate_risks
from models.outcomes.sample import Sample

_MOST_COEFFICIENTS, _MOST_CELLS = 1000, 100_000_000


class Provenance(NamedTuple):
    model_id: str
    dataset_id: str
    names: list[str]  # of the subtypes
    verdict: str | None


def build_outcomes(
    pipeline: Pipeline, dataset: Dataset, plan: OutcomesPlan, about: Provenance, floor: int, announce: Announce
) -> Outcomes:
    everyone = read_subjects(pipeline, dataset, floor, stage(announce, "assigning", 0, 0.2))
    study = OutcomeStudy(everyone, dataset.cohort, plan)
    sample, of_membership = study.sample, study.sample._replace(covariates=study.predictors)
    _check_size("covariates", sample)
    _check_size("predictors", of_membership)
    models = _models(study, announce)
    if not models and not plan.predictors:
        reasons = (f"{name}: {reason}" for name, reason in study.notes.not_modelled.items())
        raise InputError(" ".join(["No outcome can be modelled.", *reasons]))
    announce("predicting membership", 0.8)
    membership = model_membership(of_membership)
    order = np.argsort(sample.subtypes)
    survival = models[0] if models and models[0].measure == "hazard_ratio" else None
    variables = [*sample.covariates, *study.predictors, *filter(None, [sample.treatment])]
    shown = {one.name for one in variables} | {model.outcome for model in models}
    shown |= {level for one in variables for i, level in enumerate(one.levels) if (one.values == i).sum() >= floor}
    result = Outcomes(
        model_id=about.model_id,
        dataset_id=about.dataset_id,
        dataset_name=dataset.summary.options.name,
        made_on=today(),
        plan=OutcomesPlan(**{name: getattr(plan, name) for name in OutcomesPlan.model_fields}),
        names=about.names,
        labels={name: label for name, label in dataset.summary.labels(floor).items() if name in shown},
        count_floor=floor,
        time_unit=study.time_unit,
        reference=sample.subtypes[0],
        landmark=study.landmark,
        competing=study.competing if survival else None,
        hazard_ratios=survival.effects if survival else [],
        interaction=models[0].treatment.interaction if models and models[0].treatment else None,
        models=models,
        not_modelled=study.notes.not_modelled,
        risks=_risks(study) if survival else None,
        membership=membership,
        classification=Classification(
            subtypes=everyone.described, table=study.classification[np.ix_(order, order)].round(3).tolist()
        ),
        flow=count_flow(everyone),
        n_patients=int(everyone.sizes[everyone.described].sum()),
        left_out=study.left_out(),
        cautions=dataset.sample_notes() + cautions(study, everyone, models, membership, about.verdict),
        methods=" ".join([*dataset.sample_notes(), describe_methods(study, models), software()]),
    )
    announce("drawing", 0.9)
    result.pictures = list(map(picture, parts_of(outcomes_document(result).sections, Chart)))
    return result


def _check_size(field: str, sample: Sample) -> None:
    n_terms = sum(min(len(one.levels), len(sample.labels) // sample.floor) or 1 for one in sample.covariates)
    n_terms += len(sample.subtypes) * (len(sample.treatment.levels) if sample.treatment else 1)
    n_coefficients = n_terms * (len(sample.subtypes) if field == "predictors" and sample.covariates else 1)
    if n_coefficients > _MOST_COEFFICIENTS or len(sample.labels) * len(sample.subtypes) * n_terms > _MOST_CELLS:
        raise TooLargeError(f"{field}: they have too many levels for this many patients and subtypes; name fewer")


def _models(study: OutcomeStudy, announce: Announce) -> list[OutcomeModel]:
    models, progress = [], stage(announce, "modelling outcomes", 0.3, 0.8)
    for number, outcome in enumerate(study.outcomes):
        progress(number / len(study.outcomes))
        if model := model_outcome(outcome, study.sample_for(outcome)):
            models.append(model)
        else:
            study.notes.not_modelled[outcome.name] = "Too few patients have it and every covariate."
    return models


def _risks(study: OutcomeStudy) -> Risks | None:
    """Of the patients in the survival model."""
    outcome = study.outcomes[0]
    followed = np.flatnonzero(~np.isnan(outcome.values) & study.sample.complete)
    horizons = list(set(study.plan.horizons or ()))
    return outcome.follow_up and estimate_risks(
        outcome.follow_up.take(followed), study.sample_for(outcome).take(followed), horizons, study.time_unit
    )
