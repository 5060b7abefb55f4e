"""What to try when the evidence does not support the subtypes."""

from app.report.schemas import Assessment
from models.evidence.findings import Artefact
from models.evidence.verdict import STABLE
from models.model import Model
from models.subtypes.model_selection import LEAST_GAP, MOST_OVERLAP, Choice

_REMEDIES: dict[Artefact, str] = {
    "utilisation": "Give all patients a like amount of record: a shorter `frame.end`, or `frame.min_visits`.",
    "missingness": "Leave out the columns that only some patients have, with `frame.exclude_codes`.",
    "timing": "Give all patients the same window, with `frame.end` and a time zero that means the same for all.",
    "site": "Find subtypes net of the site: name its column under `adjust_for`.",
    "icd_version": "Give both versions of ICD one set of codes: use the equivalence files as a code map, or `roll_up` "
    "to chapters.",
}


def next_steps(found: Assessment, model: Model, choice: Choice) -> list[str]:
    """The most particular first."""
    if found.verdict == "supported":
        return []
    n_subtypes, null = len(found.stability), found.null
    steps = [_REMEDIES[kind] for kind in found.artefacts]
    if found.restated:
        steps.append(f"Look past {' and '.join(found.restated)}: train with `adjust_for`.")
    if choice.n_subtypes not in (1, n_subtypes):
        steps.append(f"Train with {choice.n_subtypes} as `n_subtypes`, which is what held-out patients point to.")
    elif n_subtypes == 1:
        steps.append(
            "A small cohort shows only subtypes that lie far apart. To see a split all the same, and the evidence on "
            "it, train with `n_subtypes`."
        )
    elif n_subtypes > 2 and (min(found.stability) < STABLE or (null and null.overlap > MOST_OVERLAP)):
        steps.append(f"Train with fewer than {n_subtypes} subtypes.")
    if model.alternatives:
        steps.append("Train one of the model's `alternatives`, which divide the same patients in another way.")
    if null is None or null.gap < LEAST_GAP:
        steps.append("Keep only the inputs that bear on your question, with `frame.exclude_codes`, or add patients.")
    if found.verdict == "weak":
        steps.append(
            "See whether the groups come back in a second dataset, with a job of the kind `validate`. If they do and "
            "their outcomes differ, they may be useful, though not distinct kinds of patient."
            if null and null.gap < LEAST_GAP
            else "See whether the subtypes come back in a second dataset, with a job of the kind `validate`."
        )
    return steps
