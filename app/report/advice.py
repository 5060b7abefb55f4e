"""What to try when the evidence does not support the subtypes."""

from app.report.schemas import Assessment
from app.report.settings import setting
from models.evidence.findings import Artefact
from models.evidence.verdict import STABLE
from models.model import Model
from models.subtypes.model_selection import LEAST_GAP, MOST_OVERLAP, Choice

_NUMBER, _ADJUST, _END, _LEAVE_OUT = map(setting, ("n_subtypes", "adjust_for", "frame.end", "frame.exclude_codes"))
_VALIDATE = "come back in a second dataset, under “Validation” (a job of the kind `validate`)."
_REMEDIES: dict[Artefact, str] = {
    "utilisation": f"Give all patients a like amount of record: lower {_END}, or raise {setting('frame.min_visits')}.",
    "missingness": f"List the columns that only some patients have under {_LEAVE_OUT}.",
    "timing": f"Give all patients the same window: set {_END}, and a time zero that means the same for all.",
    "site": f"Find subtypes net of the site: name its column under {_ADJUST}.",
    "icd_version": "Give both versions of ICD one set of codes: use the equivalence files as a code map, or roll "
    "codes up to their chapter (`roll_up`).",
}


def next_steps(found: Assessment, model: Model, choice: Choice) -> list[str]:
    """The most particular first."""
    if found.verdict == "supported":
        return []
    n_subtypes, null = len(found.stability), found.null
    steps = [_REMEDIES[kind] for kind in found.artefacts]
    if found.restated:
        steps.append(f"Look past {' and '.join(found.restated)}, by training with {_ADJUST}.")
    if choice.n_subtypes not in (1, n_subtypes):
        steps.append(f"Train with {choice.n_subtypes} as the {_NUMBER}, which is what held-out patients point to.")
    elif n_subtypes == 1:
        steps.append(
            "A small cohort shows only subtypes that lie far apart. To see a split all the same, and the evidence on "
            f"it, set the {_NUMBER}."
        )
    elif n_subtypes > 2 and (min(found.stability) < STABLE or (null and null.overlap > MOST_OVERLAP)):
        steps.append(f"Train with fewer than {n_subtypes} subtypes.")
    if model.alternatives:
        steps.append("Train one of the “Other subtypings” (`alternatives`), which divide these patients anew.")
    if null is None or null.gap < LEAST_GAP:
        steps.append(f"Add patients, or list the inputs that do not bear on your question under {_LEAVE_OUT}.")
    if found.verdict == "weak":
        steps.append(
            f"See whether the groups {_VALIDATE} If they do and their outcomes differ, they may be useful, though "
            "not distinct kinds of patient."
            if null and null.gap < LEAST_GAP
            else f"See whether the subtypes {_VALIDATE}"
        )
    return steps
