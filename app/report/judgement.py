"""The verdict, and its reasons in plain words."""

import numpy as np

from app.report.shapes import Judgement
from app.report.subjects import Subjects
from models.encoder import Encoding, Progress
from models.evidence.artefacts import check_artefacts
from models.evidence.findings import Artefact, Check, Null
from models.evidence.verdict import RESAMPLES, STABLE, SUGGESTIVE_GAP, against_one_cloud, decide, stability
from models.params import Clustering
from models.subtypes.choice import LEAST_GAP, MOST_OVERLAP

ARTEFACTS: dict[Artefact, str] = {
    "utilisation": "The amount of care",
    "missingness": "Which values are missing",
    "timing": "The timing of the records",
    "site": "The site",
}

_MOST_JUDGED = 20_000
_MOST_CHECKED = 5000
_MOST_COVARIANCE_CELLS = 20_000_000


def encoded_sample(subjects: Subjects, seed: int) -> tuple[Subjects, Encoding]:
    model = subjects.model
    dimensions = model.subtypes.centroids.shape[1] if model.subtypes else 1
    sample = subjects.sample(min(_MOST_JUDGED, _MOST_COVARIANCE_CELLS // dimensions**2), seed)
    return sample, model.encoder.encode(model.prepare(sample.cohort)[1].inputs)


def judge(sample: Subjects, encoding: Encoding, clustering: Clustering, seed: int, progress: Progress) -> Judgement:
    """`sample` is in random order."""
    n_subtypes = len(sample.sizes)
    indices = stability(encoding, sample.subtypes, n_subtypes, clustering, seed, lambda done: progress(0.8 * done))
    stabilities = indices.round(3).tolist()
    null = against_one_cloud(encoding, sample.subtypes, lambda _: progress(0.8))
    checks = check_records(sample.take(np.arange(min(len(sample.subtypes), _MOST_CHECKED))), lambda _: progress(0.9))
    reasons = [_of_artefact(check) for check in checks if check.found]
    if null is None:
        reasons.append("There is only one group, or there are too few patients to test the subtypes.")
    else:
        reasons += [*_of_null(null, n_subtypes), _of_stability(stabilities)]
        if not any(check.found for check in checks):
            reasons.append("Nothing that was checked about how patients were recorded explains the subtypes.")
    return Judgement(
        verdict=decide(stabilities, null, checks),
        reasons=reasons,
        stability=stabilities,
        null=null,
        artefacts=[check.kind for check in checks if check.found],
        checks=checks,
    )


def check_records(sample: Subjects, progress: Progress) -> list[Check]:
    inputs, others = sample.histories()
    sites = [others.last(one) for one in others.sources if one.column.role == "site"]
    return check_artefacts(inputs, sites[0] if sites else np.empty(0), sample.subtypes, progress)


def _of_artefact(check: Check) -> str:
    first, second = check.between or (0, 0)
    return (
        f"{ARTEFACTS[check.kind]} alone tells subtype {first} from subtype {second} (AUC {check.auc:.2f}). "
        "They may reflect how patients were recorded more than what they have, so the verdict is lowered."
    )


def _of_null(null: Null, n_subtypes: int) -> list[str]:
    depth = f"{max(null.gap, 0):.1f} standard errors deep, where {LEAST_GAP:g} are needed"
    if null.gap < SUGGESTIVE_GAP:
        return [
            "The patients form one continuous cloud: about as many lie between the subtypes as at their centres "
            f"(the deepest valley is {depth}). The groups may be useful grades, but they are not distinct kinds."
        ]
    if null.gap < LEAST_GAP:
        return [f"The subtypes are not clearly more distinct than slices of one cloud: the deepest valley is {depth}."]
    reasons = [f"The patients do not form one cloud: few lie between the subtypes (the deepest valley is {depth})."]
    if null.overlap > MOST_OVERLAP:
        reasons.append(f"Some subtypes are slices of one group: valleys part only {null.groups} of the {n_subtypes}.")
    elif null.groups < n_subtypes:
        reasons.append(
            f"Some subtypes shade into each other: valleys part {null.groups} groups among the {n_subtypes}."
        )
    return reasons


def _of_stability(stabilities: list[float]) -> str:
    how = f"when the clustering, but not the encoder, is refitted to {RESAMPLES} bootstrap samples"
    unstable = [f"{subtype} ({index:.2f})" for subtype, index in enumerate(stabilities) if index < STABLE]
    if not unstable:
        return f"Every subtype comes back {how} (Jaccard index {min(stabilities):.2f} or more; {STABLE} is needed)."
    which = f"Subtype {unstable[0]} does" if len(unstable) == 1 else f"Subtypes {', '.join(unstable)} do"
    return f"{which} not come back reliably {how}: a Jaccard index of {STABLE} is needed."
