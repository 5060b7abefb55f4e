"""Putting a model's report together."""

import numpy as np

from app.analysis import training
from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from app.ingest.dataset import Dataset
from app.report.figures import cohort as cohort_figures
from app.report.figures import model as model_figures
from app.report.methods import describe_methods
from app.report.names import suggest_names
from app.report.profile import portray
from app.report.schemas import Report
from app.report.subjects import training_subjects
from app.report.verdict import Jury, Spread, in_turn, judge
from models.evidence.rule import bedside_rule
from models.evidence.table_one import tabulate
from models.evidence.trajectories import trajectories
from models.subtypes.deconvolution import some_of
from models.subtypes.model_selection import choose

_MOST_FOR_RULE, _MOST_FOR_CHOICE = 10_000, 3000


def build_report(
    pipeline: Pipeline,
    model_id: str,
    dataset: Dataset,
    plan: Plan,
    floor: int,
    announce: training.Report,
    spread: Spread = in_turn,
) -> Report:
    model, seed = pipeline.model, plan.seed
    everyone = training_subjects(pipeline, dataset, floor, training.stage(announce, "assigning", 0, 0.1))
    sample, encoding, _ = jury = Jury.of(everyone, plan)
    judgement = judge(jury, training.stage(announce, "resampling", 0.1, 0.4), spread)
    few = some_of(encoding, np.arange(min(len(sample.subtypes), _MOST_FOR_CHOICE)))
    choosing = training.stage(announce, "trying other numbers", 0.4, 0.5)
    choice = (model.subtypes and model.subtypes.choice) or choose(few, np.random.default_rng(seed), choosing)
    if choice.n_subtypes not in (1, len(everyone.sizes)):
        judgement.reasons.append(f"Held-out patients point to {choice.n_subtypes} subtypes, which may be worth a try.")
    portrait = portray(everyone, training.stage(announce, "describing", 0.5, 0.7))

    subjects, courses, periods, rule = everyone.large_subtypes(), [], [], None
    if subjects.described:
        inputs, labels = subjects.histories()[0], subjects.labels
        courses = trajectories(inputs, labels)
        periods = tabulate(((variable, True) for variable in inputs.thirds()), labels, floor)
        announce("finding a rule", 0.75)
        some = np.random.default_rng(seed).permutation(len(labels))[:_MOST_FOR_RULE]
        rule = bedside_rule(inputs.take(some).summaries(), labels[some], floor)

    drawing = training.stage(announce, "drawing", 0.8, 1)
    pictures = [
        cohort_figures.heat_map(portrait),
        cohort_figures.courses(courses, portrait),
        cohort_figures.survival(portrait),
        model_figures.embedding(encoding.embedding, sample.subtypes, portrait.described),
        model_figures.number_of_subtypes(choice, len(portrait.sizes)),
        model_figures.losses(model.encoder.history),
        *model_figures.of_low_rank(model, sample.cohort, seed, drawing),
    ]
    return Report(
        **dict(judgement),
        **dict(portrait),
        model_id=model_id,
        suggested_names=suggest_names(portrait, periods),
        trajectories=courses,
        rule=rule,
        choice=choice,
        methods=describe_methods(model, plan, dataset.cohort, floor, judgement.null is not None),
        pictures=[picture for picture in pictures if picture],
    )
