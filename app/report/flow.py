"""Who a report leaves out, and why."""

import numpy as np

from app.analysis.eligibility import REASONS, describe_reason
from app.report.schemas import Flow
from app.report.subjects import Subjects
from models.data.study_frame import apply_frame
from models.evidence.suppression import count_range, suppress_count, suppress_parts, total


def count_flow(everyone: Subjects) -> Flow:
    """Each patient counts under their first reason, so the reasons add up."""
    floor, frame = everyone.floor, everyone.model.frame
    described = np.isin(everyone.subtypes, everyone.described)
    out = everyone.take(np.flatnonzero(~described))
    n_described, n_out = int(described.sum()), len(out.subtypes)
    uploaded = total([count_range(n_described, n_described), suppress_count(n_out, floor)])
    if not n_out:
        return Flow(sampled_from=everyone.sampled_from, uploaded=uploaded, left_out={})
    applies = np.column_stack([apply_frame(out.cohort, frame).failed, out.subtypes < 0, out.subtypes >= 0])
    reasons = [describe_reason(reason, frame) for reason in REASONS]
    reasons.append(f"In a subtype of fewer than {floor} patients")
    firsts, counts = np.unique(applies.argmax(axis=1), return_counts=True)
    shown = suppress_parts(counts, floor)
    return Flow(
        sampled_from=everyone.sampled_from,
        uploaded=uploaded,
        left_out={reasons[first]: one for first, one in zip(firsts, shown, strict=True)},
    )
