"""The verdict, and its reasons in plain words."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import orjson

from app.analysis.plan import Plan
from app.report.formatting import numbered
from app.report.schemas import Assessment
from app.report.settings import setting
from app.report.subjects import Subjects
from app.report.wording import Wording
from models.encoder import Encoding, Progress, part_of
from models.evidence.agreement import compare_groupings
from models.evidence.artefacts import check_artefacts, check_icd_version, restated_columns
from models.evidence.consensus import find_consensus
from models.evidence.findings import Artefact, ArtefactCheck, Giveaway, NullTest
from models.evidence.giveaways import LEAST_STRENGTH, find_giveaways
from models.evidence.robustness import Agreement
from models.evidence.verdict import (
    RESAMPLES,
    STABLE,
    compare_with_null,
    decide,
    is_continuum,
    is_retrained,
    resample,
    retrain,
)
from models.model import Model
from models.subtypes.model_selection import LEAST_GAP, MOST_OVERLAP, SUGGESTIVE_GAP, jaccard

PARTS = 4

# Computes each of the parts, here or on other workers.
RunParts = Callable[[Callable[[int, Progress], bytes], Progress], list[bytes]]

_ARTEFACTS: dict[Artefact, str] = {
    "utilisation": "The amount of care",
    "missingness": "The pattern of missing values",
    "timing": "The timing of the records",
    "site": "The site",
    "icd_version": "The version of ICD",
}
_UNDIVIDED = "The model has only one group, so this report describes the cohort as a whole."
_MOST_EVALUATED = 20_000
_MOST_NAMED = 5
_MOST_CHECKED = 5000
_MOST_COVARIANCE_CELLS = 20_000_000


class Reason(NamedTuple):
    text: str
    side: Literal["for", "against"] | None = None


class EvaluationSample(NamedTuple):
    """The patients whom a model is judged on, in random order."""

    subjects: Subjects
    encoding: Encoding
    plan: Plan

    @staticmethod
    def of(everyone: Subjects, plan: Plan) -> "EvaluationSample":
        model = everyone.model
        dimensions = model.subtypes.centroids.shape[1] if model.subtypes else 1
        subjects = everyone.sample(min(_MOST_EVALUATED, _MOST_COVARIANCE_CELLS // dimensions**2), plan.seed)
        return EvaluationSample(subjects, model.locate(model.prepare(subjects.cohort)[1].inputs), plan)

    def part(self, number: int, progress: Progress) -> bytes:
        """Some of the resamples. Each depends on the seed and its own number alone."""
        labels, n_subtypes = self.subjects.subtypes, len(self.subjects.sizes)
        clustering = self.plan.typed_params().clustering
        spread = self.subjects.model.subtypes.spread if self.subjects.model.subtypes else "shared"
        resamples = range(number, RESAMPLES, PARTS)
        groupings = []
        for done, one in enumerate(resamples):
            seed, own_progress = [self.plan.seed, one], part_of(progress, done, len(resamples))
            groupings.append(resample(self.encoding, labels, n_subtypes, clustering, spread, seed, own_progress))
        return orjson.dumps([one.tolist() for one in groupings])


def run_in_turn(compute: Callable[[int, Progress], bytes], progress: Progress) -> list[bytes]:
    return [compute(number, part_of(progress, number, PARTS)) for number in range(PARTS)]


def assess(sample: EvaluationSample, progress: Progress, run_parts: RunParts = run_in_turn) -> Assessment:
    subjects = sample.subjects
    subtypes = subjects.model.subtypes
    parts = run_parts(sample.part, lambda done: progress(0.4 * done))
    groupings = np.array([row for part in parts for row in orjson.loads(part)])
    indices = [jaccard(subjects.subtypes, one, len(subjects.sizes)) for one in groupings]
    few = subjects.take(np.arange(min(len(subjects.subtypes), _MOST_CHECKED)))
    retrained = refit = None
    if is_retrained(subjects.model):
        prepared, params = subjects.model.prepare(few.cohort), sample.plan.typed_params()
        other_seed = (sample.plan.seed + 1) % 2**32
        again = retrain(subjects.model, prepared, few.subtypes, params, other_seed, part_of(progress, 1, 2))
        retrained = jaccard(few.subtypes, again, len(subjects.sizes))
        refit = compare_groupings(Agreement(comparison="refit"), few.subtypes, again, subjects.described, few.floor)
    resampled = np.mean(indices, axis=0)
    stabilities = np.minimum(resampled, 1 if retrained is None else retrained).round(3).tolist()
    null = None
    if subtypes:
        null = compare_with_null(subtypes, sample.encoding, subjects.subtypes, lambda _: progress(1))
    inputs, others = few.histories()
    sites = next((others.last(one) for one in others.locations if one.column.role == "site"), np.empty(0))
    checks = check_artefacts(inputs, sites, few.subtypes, lambda _: progress(1))
    if not np.isnan(few.icd10_shares).all():
        checks.append(check_icd_version(few.icd10_shares, few.subtypes))
    restated = restated_columns(inputs.summaries(), few.subtypes)
    continuum = is_continuum(inputs.wholes(), few.subtypes, sample.plan.seed)
    reasons = [Reason(_of_artefact(check), "against") for check in checks if check.found]
    if restated:
        repeated = " and ".join(map(Wording(subjects.column_labels).of, restated))
        only = f"The subtypes only repeat {repeated}: no other input differs much between them."
        reasons.append(Reason(only, "against"))
    if null is None:
        reasons.append(
            Reason(_UNDIVIDED) if len(stabilities) == 1 else Reason("Too few patients allow no test.", "against")
        )
    else:
        overlapping = bool(subtypes and subtypes.choice and subtypes.choice.structure == "overlapping")
        reasons += [
            *_of_null(null, len(stabilities), continuum, overlapping),
            _of_stability(stabilities, subjects.model),
        ]
        if any(check.auc is not None for check in checks) and not any(check.found for check in checks):
            reasons.append(
                Reason("Nothing that was checked about how patients were recorded explains the subtypes.", "for")
            )
    outcomes = [one for one in others.locations if one.column.role == "outcome" and one.column.type != "date"]
    giveaways = find_giveaways(inputs.wholes(), list(map(others.whole, outcomes)), subjects.floor)
    reasons += map(Reason, _of_giveaways(giveaways, Wording(subjects.column_labels)))
    if adjusted_for := subjects.model.features.adjusted_for:
        reasons.append(Reason(_of_adjustment(adjusted_for, sample.plan)))
    return Assessment(
        verdict=decide(stabilities, null, checks, restated, continuum),
        reasons=[one.text for one in reasons],
        reasons_for=[one.text for one in reasons if one.side == "for"],
        reasons_against=[one.text for one in reasons if one.side == "against"],
        stability=stabilities,
        retrained=None if retrained is None else retrained.round(3).tolist(),
        refit=refit,
        consensus=find_consensus(subjects.subtypes, groupings, subjects.described, subjects.floor),
        null=null,
        restated=restated,
        artefacts=[check.kind for check in checks if check.found],
        checks=checks,
        giveaways=giveaways,
    )


def _of_artefact(check: ArtefactCheck) -> str:
    first, second = check.between or (0, 0)
    return (
        f"{_ARTEFACTS[check.kind]} alone tells subtype {first} from subtype {second} (AUC {check.auc:.2f}), "
        "so they may reflect how patients were recorded."
    )


def _of_giveaways(giveaways: list[Giveaway], wording: Wording) -> list[str]:
    reasons = []
    for outcome in dict.fromkeys(one.outcome for one in giveaways):
        inputs = [wording.of(one.input) for one in giveaways if one.outcome == outcome]
        more = f" and {len(inputs) - _MOST_NAMED} more" if len(inputs) > _MOST_NAMED else ""
        reasons.append(
            f"The outcome {wording.of(outcome)} is nearly given away (AUC or rank correlation of {LEAST_STRENGTH} or "
            f"more) by these inputs: {'; '.join(inputs[:_MOST_NAMED])}{more}. If one was not known at time "
            "zero, the subtypes' outcomes prove nothing: give it the role of an outcome (`outcomes`), or lower "
            f"{setting('frame.end')}."
        )
    return reasons


def _of_adjustment(names: list[str], plan: Plan) -> str:
    net = f"The subtypes are net of {', '.join(names)}."
    if plan.adjust_for:
        return net
    return (
        f"{net} The job chose that, since its first subtypes repeated a category. To keep those, untick “look past a "
        "category” (an empty `adjust_for`)."
    )


def _of_null(null: NullTest, n_subtypes: int, continuum: bool, overlapping: bool) -> list[Reason]:
    score = f"(separation {null.gap:.1f}; {LEAST_GAP:g} is needed)"
    if null.gap < SUGGESTIVE_GAP:
        meaning = (
            f"They {'may be' if overlapping else 'are'} grades of a pattern that runs through several inputs, "
            "and may not be distinct kinds."
            if continuum
            else "Nor do they follow any pattern that runs through several inputs."
        )
        said = f"No clear gap parts these subtypes: slices of one continuous cloud would score as well {score}."
        return [Reason(f"{said} {meaning}", "against")]
    if null.gap < LEAST_GAP:
        said = f"There is a hint of a gap between subtypes, but one continuous cloud could show it by chance {score}."
        return [Reason(said, "against")]
    gap = Reason(f"The patients do not form one continuous cloud: a clear gap lies between subtypes {score}.", "for")
    if null.overlap > MOST_OVERLAP:
        said = "Two of the subtypes are slices of one group: more patients lie between them than in one."
    elif null.groups < n_subtypes:
        said = f"Some subtypes shade into each other: gaps part {null.groups} groups among the {n_subtypes}."
    else:
        return [gap]
    return [gap, Reason(said, "against")]


def _of_stability(stabilities: list[float], model: Model) -> Reason:
    refitted = "courses are" if model.view_name == "course" else "components are" if model.view else "encoder is"
    how = f"when {RESAMPLES} resamples of the patients are clustered anew"
    joint = "and" if min(stabilities) >= STABLE else "or"  # one of the two is enough to fail
    how += f", {joint} when the {refitted} fitted anew" if is_retrained(model) else ", with the encoder kept as it is"
    unstable = [str(subtype) for subtype, index in enumerate(stabilities) if index < STABLE]
    score = f"(lowest Jaccard index {min(stabilities):.2f}; {STABLE} is needed)"
    if not unstable:
        return Reason(f"Every subtype comes back {how} {score}.", "for")
    which = f"{numbered(unstable)} {'does' if len(unstable) == 1 else 'do'}"
    return Reason(f"{which} not come back reliably {how} {score}.", "against")
