"""How surely patients are classified, with the model's number of subtypes and with others."""

from itertools import accumulate

from app.report.document import Cell, Part, Section, Table, subtype_cell
from app.report.formatting import count
from app.report.schemas import Report
from models.evidence.robustness import Certainty

_TITLE = "How surely patients are classified"
_MOST_ROWS, _MOST_COLUMNS = 35, 13
_METHODS = (
    "For each number of subtypes, relative entropy and mean posterior probabilities by assigned subtype were computed "
    "in {n_patients:,} patients. Numbers other than the model's were Student-t mixtures in the same space, fitted "
    "anew to up to 1,500 of them, and their probabilities were tempered as the model's are."
)


def classification(report: Report) -> Section | None:
    found = report.classifications
    if found is None:
        return None
    if not found:
        return Section(_TITLE, ["There are too few patients to classify."])
    own = next((one for one in found if one.n_subtypes == len(report.sizes)), None)
    others = [one for one in found if one is not own]
    parts: list[Part | None] = [
        _summary(own) if own else "With one group there is nothing to classify. Any split below is only a trial.",
        _own_table(own, report) if own else None,
        _by_number(found, own),
        _other_tables(others) if others else None,
    ]
    return Section(_TITLE, parts, [_METHODS.format(n_patients=found[0].n_patients)])


def _summary(own: Certainty) -> str:
    return (
        f"The entropy is {own.entropy:.2f}, and a patient's own subtype has a mean probability of "
        f"{own.mean_probability:.2f}. Papers usually ask for an entropy of 0.8, and for 0.7 in each subtype. "
        "These say how sharply the model divides patients, and not whether the subtypes are real."
    )


def _own_table(own: Certainty, report: Report) -> Table:
    return Table(
        "classification",
        "Classification table",
        "The mean probability of each subtype, among the patients who were given the row's. "
        f"It rests on the answers that {own.n_patients:,} patients get. These allow for doubt about the model itself, "
        "so they may be less sure than a latent class program's.",
        ["Given", *(subtype_cell(report.names, subtype) for subtype in report.described)],
        [
            [subtype_cell(report.names, given), *_probabilities(own.table[given], given, report.described)]
            for given in report.described
        ],
    )


def _by_number(found: list[Certainty], own: Certainty | None) -> Table:
    return Table(
        "classification_by_number",
        "For each number of subtypes",
        "Entropy runs from 0, where nobody's subtype is known, to 1, where everybody's is. It is no test of the "
        "number: a cut through one cloud can have a high one.",
        ["Subtypes", "Entropy", "Mean probability", "In the least sure subtype", "Patients in the smallest"],
        [
            [
                Cell(str(one.n_subtypes), "this model" if one is own else ""),
                f"{one.entropy:.2f}",
                f"{one.mean_probability:.2f}",
                _least_sure(one),
                count(one.smallest) if one.sizes else f"<{one.smallest.at_most + 1}",
            ]
            for one in found
        ],
    )


def _least_sure(one: Certainty) -> str:
    own = [row[subtype] for subtype, row in enumerate(one.table) if row]
    return f"{min(own):.2f}" if len(own) == one.n_subtypes else "withheld"


def _other_tables(others: list[Certainty]) -> Table:
    widest = others[-1].n_subtypes
    rows: list[list[Cell | str]] = [
        [
            f"{_letter(given)} of {one.n_subtypes}",
            f"{one.sizes[given]:,}" if one.sizes else "withheld",
            *_probabilities(row, given, list(range(one.n_subtypes))),
            *[""] * (widest - one.n_subtypes),
        ]
        for one in others
        for given, row in enumerate(one.table)
    ]
    return Table(
        "classification_other_numbers",
        "Classification tables for other numbers",
        "These groups are not the model's subtypes, so they go by letters, from the largest to the smallest.",
        ["Given", "Patients", *map(_letter, range(widest))],
        rows,
        most_on_page=max((n for n in accumulate(len(one.table) for one in others) if n <= _MOST_ROWS), default=None),
        most_columns=_MOST_COLUMNS,
    )


def _probabilities(row: list[float] | None, given: int, columns: list[int]) -> list[Cell]:
    if row is None:
        return [Cell("", "withheld")] * len(columns)
    return [Cell(f"{row[column]:.2f}", shade="above" if column == given else None) for column in columns]


def _letter(group: int) -> str:
    return chr(ord("A") + group)
