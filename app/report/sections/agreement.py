"""Whether resamples, other methods and other settings give the same subtypes."""

from app.report.document import Cell, Note, Part, Section, Table
from app.report.formatting import count
from app.report.robustness.figures import consensus_chart
from app.report.robustness.methods import describe_comparisons
from app.report.robustness.shares import share_text
from app.report.schemas import Report
from models.evidence.robustness import LEAST_KAPPA, Agreement, Comparison, Consensus

_TITLE = "Agreement with other analyses"
_NAMES: dict[Comparison, tuple[str, str]] = {
    "latent_classes": ("Latent class model", "on the inputs, not the embedding"),
    "kmeans": ("k-means", "on the inputs, not the embedding"),
    "refit": ("Another seed, on 90% of the patients", "the refit that stability rests on"),
    "seed": ("Other seeds", ""),
    "window": ("Other windows", ""),
    "complete_cases": ("Complete cases", "patients who have every input"),
}
_NOT_ASKED = (
    "Refits under more seeds, in other windows and from complete cases each take as long as training did. To add them "
    "here, run the sensitivity analyses: under “Validation” on the pages, as a job of the kind `sensitivity`, with "
    "`report(sensitivity=True)` in Python, or with `phenoserve fit --sensitivity`."
)


def agreement(report: Report) -> Section | None:
    if report.classifications is None:  # stored before these analyses existed
        return None
    if len(report.described) < 2:
        return Section(_TITLE, ["With fewer than two subtypes to describe, there is no grouping to compare."])
    found = [*report.rivals, *filter(None, [report.refit]), *(report.sensitivity.refits if report.sensitivity else ())]
    parts: list[Part | None] = [_table(found, report), None if report.sensitivity else Note(_NOT_ASKED)]
    if report.consensus:
        parts += [consensus_chart(report.consensus, report.names), _of_consensus(report.consensus)]
    return Section(_TITLE, parts, describe_comparisons(report))


def _table(found: list[Agreement], report: Report) -> Table:
    caption = (
        "Each analysis divides the patients into as many groups, which are matched to the subtypes. The adjusted Rand "
        "index and kappa are 0 by chance and 1 for the same groups. A subtype comes back if its own kappa is "
        f"{LEAST_KAPPA} or more. Another method reads the data in its own way, and may differ with neither wrong."
    )
    if any(one.differing and one.differing.exact is None for one in found):
        caption += f" Where fewer than {report.count_floor} patients differ, the indices would tell how many."
    return Table(
        "agreement",
        "The subtypes against other methods and settings",
        caption,
        ["Analysis", "Patients", "Differ", "Agree", "Adjusted Rand index", "Kappa", "Finding"],
        [[_name(one, report.time_unit), *_figures(one), _finding(one, report)] for one in found],
        prose_columns=(6,),
    )


def _name(one: Agreement, unit: str) -> Cell:
    if one.comparison == "seed":
        return Cell(f"Seed {one.seed}")
    if one.end is not None:
        return Cell(f"Window to {unit.removesuffix('s')} {one.end:,g}")
    return Cell(*_NAMES[one.comparison])


def _figures(one: Agreement) -> list[str]:
    if one.differing is None:
        return [""] * 5
    shares = 1 - one.differing.at_most / one.n_patients, 1 - one.differing.at_least / one.n_patients
    indices = ["withheld" if value is None else f"{value:.2f}" for value in (one.adjusted_rand_index, one.kappa)]
    return [f"{one.n_patients:,}", count(one.differing), share_text(shares), *indices]


def _finding(one: Agreement, report: Report) -> str:
    if one.not_compared:
        return f"Not compared. {one.not_compared}."
    if not one.lost:
        return "All come back"
    back = [str(subtype) for subtype in report.described if subtype not in one.lost]
    if not back:
        return "No subtype comes back"
    if len(back) == 1:
        return f"Only subtype {back[0]} comes back"
    return f"Only subtypes {', '.join(back[:-1])} and {back[-1]} come back"


def _of_consensus(consensus: Consensus) -> str:
    within = "; ".join(f"{value:.2f} in subtype {subtype}" for subtype, value in consensus.within.items())
    return (
        f"The mean consensus is {within}. Of all pairs of patients, {consensus.ambiguous_pairs:.0%} are ambiguous "
        "(PAC), with a consensus between 0.1 and 0.9."
    )
