"""Putting a model's report together."""

from functools import partial

import numpy as np

from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.analysis.training import Announce, stage
from app.ingest.dataset import Dataset
from app.report.advice import next_steps
from app.report.coding import unmapped_codes
from app.report.document import Chart, default_names, parts_of
from app.report.figures.drawing import picture
from app.report.methods import as_text, describe_methods, today
from app.report.model_data import loss_curves, low_rank_fit, map_of
from app.report.names import suggest_names
from app.report.profile import profile_cohort
from app.report.robustness.assembly import assess_robustness
from app.report.schemas import Report
from app.report.sections import sections_of
from app.report.subjects import read_subjects
from app.report.verdict import EvaluationSample, RunParts, assess, run_in_turn
from app.report.wording import Wording
from models.encoder import Progress
from models.evidence.rule import bedside_rule
from models.evidence.table_one import tabulate
from models.evidence.trajectories import trajectories
from models.stages.findings import StageFindings, describe_stages
from models.subtypes.model_selection import choose
from models.subtypes.stages import stages_among

_MOST_FOR_RULE, _MOST_FOR_CHOICE = 10_000, 3000
_STRUCTURES = {
    "distinct": "The job chose this number for distinct subtypes, with few patients between them.",
    "overlapping": "The job chose this number for overlapping subtypes: they fit the patients better than one cloud "
    "does, but some shade into each other.",
    "grades": "The job found a continuum, and divided it into grades. Their borders are a convenience.",
}


def build_report(
    pipeline: Pipeline,
    model_id: str,
    dataset: Dataset,
    plan: Plan,
    floor: int,
    announce: Announce,
    run_parts: RunParts = run_in_turn,
) -> Report:
    model, seed = pipeline.model, plan.seed
    everyone = read_subjects(pipeline, dataset, floor, stage(announce, "assigning", 0, 0.1))
    sample = EvaluationSample.of(everyone, plan)
    assessment = assess(sample, stage(announce, "resampling", 0.1, 0.4), run_parts)
    few = np.arange(min(len(sample.subjects.subtypes), _MOST_FOR_CHOICE))
    choosing = stage(announce, "trying other numbers", 0.4, 0.5)
    choice = model.subtypes.choice if model.subtypes else None
    if choice and choice.structure in _STRUCTURES:
        assessment.reasons.append(_STRUCTURES[choice.structure])
    if choice is None:
        stages = stages_among(model.prepare(sample.subjects.cohort.take(few)).scaled.inputs, model.features, floor)
        rng, has_structure = np.random.default_rng(seed), assessment.verdict != "none"
        choice = choose(sample.encoding.take(few), rng, choosing, has_structure, stages)
    assessment.reasons += dataset.sample_notes()
    assessment.next_steps = next_steps(assessment, model, choice)
    robustness = assess_robustness(sample, choice, stage(announce, "comparing", 0.5, 0.6))
    profile = profile_cohort(everyone, stage(announce, "describing", 0.6, 0.7))

    subjects = everyone.large_subtypes()
    courses, periods, rule = [], [], None
    if subjects.described:
        inputs, labels = subjects.histories()[0], subjects.labels
        courses = trajectories(inputs, labels)
        periods = tabulate(((variable, True) for variable in inputs.thirds()), labels, floor)
        announce("finding a rule", 0.75)
        some = np.random.default_rng(seed).permutation(len(labels))[:_MOST_FOR_RULE]
        rule = bedside_rule(inputs.take(some).summaries(), labels[some], floor)

    profile.labels |= everyone.labels_among(one.feature for one in courses)
    profile.labels |= everyone.labels_among(
        name for one in (rule.conditions if rule else ()) for name in (one.feature, one.value)
    )

    stage_findings = _describe_stages(sample, everyone.described, stage(announce, "describing the courses", 0.78, 0.8))
    moving = [one.feature for course in (stage_findings.courses if stage_findings else ()) for one in course.markers]
    profile.labels |= everyone.labels_among(moving)

    drawing = stage(announce, "drawing", 0.8, 1)
    report = Report(
        **dict(assessment),
        **dict(profile),
        **dict(robustness),
        model_id=model_id,
        dataset_name=dataset.summary.options.name,
        made_on=today(),
        names=default_names(len(profile.sizes)),
        suggested_names=suggest_names(profile, periods, everyone.column_labels),
        trajectories=courses,
        stages=stage_findings,
        rule=rule,
        unmapped=unmapped_codes(dataset.cohort, pipeline.schema.code_map, floor),
        choice=choice,
        map=map_of(sample.encoding.embedding, sample.subjects.subtypes, profile.described, floor),
        losses=loss_curves(model.encoder.history),
        low_rank=low_rank_fit(model, sample.subjects.cohort, Wording(everyone.column_labels), seed, drawing),
        methods=describe_methods(pipeline, plan, dataset, profile, assessment.null is not None),
        pictures=[],
    )
    sections = sections_of(report)
    report.pictures = list(map(picture, parts_of(sections, Chart)))
    report.methods.text = as_text([[report.methods.text], *(section.methods for section in sections)])
    return report


def _describe_stages(sample: EvaluationSample, described: list[int], progress: Progress) -> StageFindings | None:
    subjects, model = sample.subjects, sample.subjects.model
    if model.staging is None:
        return None
    inputs, tick = model.prepare(subjects.cohort).scaled.inputs, partial(progress, 0)
    return describe_stages(model.staging, inputs, subjects.subtypes, described, subjects.floor, sample.plan.seed, tick)
