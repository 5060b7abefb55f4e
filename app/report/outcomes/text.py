"""What a reader must know of a study's outcome models: the cautions, and the methods."""

from collections.abc import Iterator, Sequence

from app.ingest.values.spelling import name_key
from app.report.formatting import number, p_is
from app.report.outcomes.study import OutcomeStudy
from app.report.settings import setting
from app.report.subjects import Subjects
from models.outcomes.findings import Membership, MembershipEffect, OutcomeModel, SubtypeEffect, TreatmentEffect
from models.outcomes.terms import has_terms

_FEW_CLUSTERS = 15


def cautions(
    study: OutcomeStudy,
    subjects: Subjects,
    models: list[OutcomeModel],
    membership: Membership | None,
    verdict: str | None,
) -> list[str]:
    columns = subjects.cohort.records.columns + subjects.cohort.visits.columns
    inputs = {name_key(one.name) for one in columns if one.role == "input"}
    found = [*_of_treatment(study, subjects), *_of_inputs(study, inputs), *_of_fits(study, subjects, models)]
    found += _of_correction(study, models, membership)
    if study.plan.exact:
        found.insert(0, "Small counts are shown, which may identify patients. For sharing, run it without `exact`.")
    if verdict in ("weak", "none"):
        found.append(f"The report's verdict on these subtypes is '{verdict}', and these results rest on them.")
    return found


def _of_treatment(study: OutcomeStudy, subjects: Subjects) -> Iterator[str]:
    plan, end = study.plan, subjects.model.frame.end
    if not plan.treatment:
        return
    if not plan.randomised:
        yield (
            f"{plan.treatment} {'is not known to be' if plan.randomised is None else 'was not'} randomised. Who was "
            "treated may depend on prognosis, so the differences between arms are associations and cannot guide "
            "treatment." + (" If it was randomised, say so (`randomised`)." if plan.randomised is None else "")
        )
    if study.has_visits and (end is None or end > 0):
        yield (
            f"The subtypes rest on records made after time zero. If {plan.treatment} had begun by then, it may have "
            "changed a patient's subtype, and even a trial's arms need not be comparable within one."
        )


def _of_inputs(study: OutcomeStudy, inputs: set[str]) -> Iterator[str]:
    def among(*names: str | None) -> str:
        return ", ".join(name for name in dict.fromkeys(names) if name and name_key(name) in inputs)

    plan = study.plan
    if names := among(plan.treatment, plan.entry, plan.competing, plan.weights, plan.strata, plan.clusters):
        yield (
            f"The subtypes were made partly from {names}. Give it the role of a covariate (`covariates`) at upload, "
            "and train again."
        )
    if names := among(*(one.name for one in (*study.sample.covariates, *study.predictors))):
        yield (
            f"The subtypes were made partly from {names}. Adjusting for an input removes part of what defines them, "
            "predicting them from one is circular, and the correction for uncertain membership is then approximate."
        )


def _of_fits(study: OutcomeStudy, subjects: Subjects, models: list[OutcomeModel]) -> Iterator[str]:
    if study.has_visits and subjects.model.frame.end is None and any(not one.follow_up for one in study.outcomes):
        yield (
            "No input window was set, so the subtypes may rest on records made after an outcome. Train with "
            f"{setting('frame.end')}."
        )
    variables = (*study.sample.covariates, *study.predictors)
    for name in dict.fromkeys(one.name for one in variables if not has_terms(one, study.sample.floor)):
        yield f"{name} is in no model, since it does not vary or all its levels are rare."
    if study.sample.sampling.freedom < _FEW_CLUSTERS:
        yield "There are few clusters, so the intervals are rough."
    for model in models:
        p = model.proportional_hazards.subtypes_p if model.proportional_hazards else None
        if p is not None and p < 0.05:
            yield (
                f"The subtypes' hazards of {model.outcome} are not proportional ({p_is(p)}). A hazard ratio is then "
                "an average over follow-up; prefer the risks and restricted means."
            )
    if names := ", ".join(one.outcome for one in models if one.few_events and one.p is not None):
        yield f"There are under ten events or patients for each coefficient in the model of {names}."


def _of_correction(study: OutcomeStudy, models: list[OutcomeModel], membership: Membership | None) -> Iterator[str]:
    if study.sample.correction is None:
        yield "Membership is too uncertain to be corrected for. The other estimates understate any true difference."
        return
    effects: dict[str, Sequence[SubtypeEffect | TreatmentEffect | MembershipEffect]] = {
        model.outcome: [*model.effects, *(model.treatment.effects if model.treatment else ())] for model in models
    }
    effects["the predictors of membership"] = membership.effects if membership else ()
    if unsolved := [name for name, own in effects.items() if any(one.low and one.corrected.withheld for one in own)]:
        yield (
            f"Some estimates for {' and '.join(unsolved)} cannot be corrected for uncertain membership: undoing the "
            "expected misassignments would leave a subtype with fewer than no events, or patients of some kind. That "
            "happens when a subtype has few events, or almost nobody at some level of a covariate; try without that "
            "covariate. The uncorrected estimates stand."
        )


def describe_methods(study: OutcomeStudy, models: list[OutcomeModel]) -> str:
    plan, measures = study.plan, {model.measure for model in models}
    covariates = ", ".join(plan.covariates or ())
    sentences = [
        f"Patients were assigned to their likeliest subtype, and subtype {study.sample.subtypes[0]} was the reference."
    ]
    if "hazard_ratio" in measures:
        sentences += _survival_methods(study)
    if "odds_ratio" in measures:
        sentences.append("Odds ratios are from logistic regression.")
    if "difference" in measures:
        sentences.append("Differences of means are from linear regression, with a sandwich variance.")
    if covariates:
        sentences.append(
            f"Models were adjusted for {covariates}, as last recorded when follow-up began, among patients who had "
            "them all. Numbers entered linearly."
        )
    if study.sample.treatment:
        sentences.append(
            f"The effect of {plan.treatment} within each subtype is from one model with the subtypes, the arms, their "
            f"products{' and the covariates' if covariates else ''}; the interaction is Wald's test of the products."
        )
    if study.predictors:
        sentences.append("Predictors of membership were entered together in a multinomial logistic regression.")
    if study.sample.correction is not None:
        sentences.append(
            "Corrected estimates use the three-step method of Bolck, Croon and Hagenaars, with modal assignment and "
            "a sandwich variance; the subtype model and its classification table were taken as known."
        )
    design = {"weights": plan.weights, "strata": plan.strata, "clusters": plan.clusters}
    if named := ", ".join(f"{role} {name}" for role, name in design.items() if name):
        sentences.append(
            f"All estimates follow the sampling design ({named}), with variances by Taylor linearisation. Counts are "
            "not weighted, and nor was the subtype model."
        )
    return " ".join([*sentences, "Intervals are 95%, tests are two-sided, and none is adjusted for multiplicity."])


def _survival_methods(study: OutcomeStudy) -> Iterator[str]:
    if study.landmark:
        yield (
            f"Follow-up began at the end of the input window, {number(study.landmark)} {study.time_unit} after time "
            "zero, among those who were still followed then (a landmark analysis)."
        )
    if study.plan.entry:
        yield f"Patients joined the risk set at {study.plan.entry} (left truncation)."
    yield (
        f"{'Cause-specific hazard' if study.competing else 'Hazard'} ratios are from Cox's model with Efron's method "
        "for ties, and proportional hazards were checked by Grambsch and Therneau's score test."
    )
    if study.competing:
        yield f"Risks are Aalen-Johansen cumulative incidences, with {study.competing} as a competing event."
    else:
        yield "Risks are Kaplan-Meier estimates, and any other end of follow-up counted as censoring."
    yield "Risks and restricted means are not adjusted, and their variances are by the infinitesimal jackknife."
