"""A second dataset beside the training cohort."""

import numpy as np

from app.report.document import Chart, parts_of
from app.report.figures.drawing import picture
from app.report.formatting import count, numbered, p_is, percent
from app.report.methods import software, today
from app.report.replication import describe_replication
from app.report.schemas import CohortProfile, FeatureDrift, Share, SubtypeComparison, Validation
from app.report.sections.validation import validation_document
from app.report.wording import Wording
from models.evidence.findings import Replication, Row, TableCell
from models.evidence.statistics import wilson_interval

# In standard deviations, and as a change in the share that is missing.
DRIFTED, DRIFTED_MISSING = 0.25, 0.15

_FEWEST_CORRELATED = 3
_NAMED = 5


def compare(
    model_id: str,
    dataset_id: str,
    name: str | None,
    training: CohortProfile,
    second: CohortProfile,
    replication: Replication,
) -> Validation:
    """Only the two profiles are compared, so nothing is said that they hide."""
    pairs = training.paired_with(second)
    subtypes = [
        SubtypeComparison(
            subtype=subtype,
            training=_share(training, subtype),
            second=_share(second, subtype),
            correlation=_correlation(pairs, training, second, subtype),
        )
        for subtype in range(len(training.sizes))
    ]
    drift = [_drift(before, now, training.n_patients, second.n_patients) for before, now in pairs]
    drift.sort(key=lambda one: (not one.drifted, -abs(one.difference or 0)))
    validation = Validation(
        model_id=model_id,
        dataset_id=dataset_id,
        dataset_name=name,
        made_on=today(),
        software=software(),
        findings=describe_replication(replication) + _findings(subtypes, drift, training, second),
        replication=replication,
        subtypes=subtypes,
        drift=drift,
        training=training,
        second=second,
        pictures=[],
    )
    validation.pictures = list(map(picture, parts_of(validation_document(validation).sections, Chart)))
    return validation


def _share(profile: CohortProfile, subtype: int) -> Share | None:
    size = profile.sizes[subtype]
    if size.exact is None or not profile.n_patients:
        return None
    return Share(share=size.exact / profile.n_patients, interval=wilson_interval(size, profile.n_patients))


def _correlation(
    pairs: list[tuple[Row, Row]], training: CohortProfile, second: CohortProfile, subtype: int
) -> float | None:
    if subtype not in training.described or subtype not in second.described:
        return None
    there, here = training.described.index(subtype), second.described.index(subtype)
    both = np.array(
        [[old.subtypes[there].best_difference, new.subtypes[here].best_difference] for old, new in pairs], float
    )
    both = both.reshape(-1, 2)[~np.isnan(both.reshape(-1, 2)).any(axis=1)]
    if len(both) < _FEWEST_CORRELATED or not np.ptp(both, axis=0).all():
        return None
    return round(float(np.corrcoef(both.T)[0, 1]), 2)


def _drift(before: Row, now: Row, n_before: int, n_now: int) -> FeatureDrift:
    missing = (before.overall.missing.middle / max(n_before, 1), now.overall.missing.middle / max(n_now, 1))
    old, new = _moments(before.overall, n_before), _moments(now.overall, n_now)
    difference = None
    if old and new and old[1] + new[1]:
        difference = round((new[0] - old[0]) / ((old[1] + new[1]) / 2) ** 0.5, 2)
    moved = abs(difference or 0) >= max(DRIFTED, _noise(n_before * (1 - missing[0]), n_now * (1 - missing[1])))
    return FeatureDrift(
        feature=before.feature,
        level=before.level,
        summary=before.summary,
        share=before.kind != "number",
        training=old and old[0],
        second=new and new[0],
        difference=difference,
        missing=missing,
        approximate=not (before.overall.is_exact and now.overall.is_exact),
        drifted=moved or abs(missing[1] - missing[0]) >= max(DRIFTED_MISSING, _noise(n_before, n_now) / 2),
    )


def _noise(*patients: float) -> float:
    """Three standard errors of a difference, in standard deviations."""
    return float(3 * np.sqrt(np.sum(1 / np.maximum(patients, 1))))


def _moments(cell: TableCell, patients: int) -> tuple[float, float] | None:
    """The mean and the variance."""
    if cell.count and patients > cell.missing.middle:
        share = min(cell.count.middle / (patients - cell.missing.middle), 1)
        return share, share * (1 - share)
    return None if cell.mean is None or cell.deviation is None else (cell.mean, cell.deviation**2)


def _findings(
    subtypes: list[SubtypeComparison], drift: list[FeatureDrift], training: CohortProfile, second: CohortProfile
) -> list[str]:
    if not second.n_patients:
        return [f"No subtype has {second.count_floor} patients in this dataset, so nothing can be compared."]
    findings = []
    if scarce := [str(subtype) for subtype in training.described if subtype not in second.described]:
        findings.append(f"Too few patients to describe here: {numbered(scarce).lower()}.")
    if moves := [abs(one.second.share - one.training.share) for one in subtypes if one.second and one.training]:
        findings.append(f"The subtypes' shares differ by up to {100 * max(moves):.1f} percentage points.")
    wording = Wording(training.labels)
    drifted = list(dict.fromkeys(wording.of(one.feature, one.level) for one in drift if one.drifted))
    more = f" and {len(drifted) - _NAMED} more" if len(drifted) > _NAMED else ""
    findings.append(f"These inputs drifted: {', '.join(drifted[:_NAMED])}{more}." if drifted else "No input drifted.")
    far = second.out_of_distribution
    share = count(far) if far.exact is None else percent(far.exact / second.n_patients)
    findings.append(f"Of the {second.n_patients:,} patients, {share} are unlike any in the training cohort.")
    if second.survival and second.survival.logrank_p is not None:
        findings.append(f"Survival by subtype: log-rank {p_is(second.survival.logrank_p)}.")
    return findings
