"""A validation, as a section of the report and as a document of its own."""

from dataclasses import replace

from app.report.document import (
    Alarm,
    Bullets,
    Cell,
    Chart,
    Document,
    Note,
    Part,
    Section,
    Table,
    default_names,
    has_own_names,
    subtype_cell,
)
from app.report.figures.cohort import heat_maps
from app.report.figures.flow import flow
from app.report.formatting import count, count_and_share, dataset_title, number, percent, percents
from app.report.older_models import with_stored_figures
from app.report.schemas import FeatureDrift, Validation
from app.report.sections.about import about
from app.report.sections.cohort import outcome_parts, survival_methods
from app.report.sections.features import MOST_FEATURES, feature_table, value_cell
from app.report.wording import spelled_out
from models.evidence.robustness import LEAST_KAPPA

METHODS = (
    "For validation, a second dataset's patients were assigned by the unchanged model. Subtypes were also derived "
    "there from scratch, on up to 20,000 patients, with the same settings, inputs, adjustment and number of subtypes. "
    f"The two sets were matched by the Hungarian method, and a subtype counted as replicated from a kappa of "
    f"{LEAST_KAPPA}, provided that the inputs which mark the subtypes went together, or that clear gaps in a single "
    "measure parted them. An input had drifted if it moved by 0.25 standard deviations, or its missing share by 15 "
    "points, and by more than three standard errors."
)
_MOST_DRIFTED = 12


def validation_document(validation: Validation) -> Document:
    second = validation.second
    names = validation.names or default_names(len(second.sizes))
    sections = [section(validation, names)]
    if second.table:
        sections.append(Section("Table 1", [feature_table("table_1", "Table 1", second, second.table, names)]))
    methods = [METHODS if is_tested(validation) else "", " ".join(survival_methods(second)), validation.software]
    methods = methods if validation.replication else []
    dataset = dataset_title(validation.dataset_name, validation.dataset_id)
    heading = about(dataset, validation.made_on, validation.model_id, second.event, second.competing)
    drawn = {} if has_own_names(names) else {one.name: one.svg for one in validation.pictures}
    return Document("Validation", heading, names, sections, list(filter(None, methods)), drawn)


def is_tested(validation: Validation) -> bool:
    return bool(validation.replication and not validation.replication.training_patients)


def section(validation: Validation, names: list[str], prefix: str = "") -> Section:
    """`prefix` keeps its files apart from the report's."""
    training, second = validation.training, validation.second
    only_assigned = "The subtypes were only assigned here, which cannot show that they replicate. Run the job again."
    overlaps = bool(validation.replication and validation.replication.training_patients)
    parts: list[Part | None] = [
        None if validation.replication else Alarm(only_assigned),
        Alarm(validation.findings[0]) if overlaps else None,
        Bullets(validation.findings[overlaps:]),
        flow(second, names),
        _shares(validation, names),
        heat_maps(training.paired_with(second), training, second, names),
        Note(
            "These patients were assigned by the model, so their profiles are bound to resemble the training cohort's."
        ),
        _drift(validation),
        *outcome_parts(second, names, training.survival),
        _outcomes(validation, names),
    ]
    title = f"Validation on {dataset_title(validation.dataset_name, validation.dataset_id)}"
    if second.is_older:
        return with_stored_figures([Section(title, parts)], validation.pictures)[0]
    named = [replace(one, name=prefix + one.name) if isinstance(one, Table | Chart) else one for one in parts]
    return Section(title, named)


def _shares(validation: Validation, names: list[str]) -> Table:
    profiles = validation.training, validation.second
    kappas = validation.replication.kappas if validation.replication else []
    rows: list[list[Cell | str]] = []
    for one in validation.subtypes:
        sizes = [
            Cell(count_and_share(own.sizes[one.subtype], own.n_patients), percents(share.interval) if share else "")
            for own, share in zip(profiles, (one.training, one.second), strict=True)
        ]
        kappa = "" if not kappas else "withheld" if kappas[one.subtype] is None else f"{kappas[one.subtype]:.2f}"
        rows.append([subtype_cell(names, one.subtype), *sizes, kappa])
    for title, field in (("Between two subtypes", "ambiguous"), ("Unlike the training cohort", "out_of_distribution")):
        rows.append([title, *(count_and_share(getattr(own, field), own.n_patients) for own in profiles), ""])
    rows.append(["Left out", *(count(own.left_out) for own in profiles), ""])
    header = ["Subtype", "Training cohort", "This dataset", "Kappa with the subtype derived anew"]
    return Table("shares", "Shares in both cohorts", "Below each share is its 95% interval.", header, rows)


def _drift(validation: Validation) -> Table | None:
    if not validation.drift:
        return None
    header = ["Feature", "Training cohort", "This dataset", "Standardised difference", "Missing, there and here"]
    rows = [_drift_row(one, validation.training.labels) for one in validation.drift]
    caption = "≈ A count is hidden, so its share is that of the middle of its range."
    return Table("drift", "The inputs that moved most", caption, [*header, "Drifted"], rows, most_on_page=_MOST_DRIFTED)


def _drift_row(one: FeatureDrift, labels: dict[str, str]) -> list[Cell | str]:
    about = "≈" if one.approximate else ""
    values = [
        "" if value is None else about + percent(value) if one.share else number(value)
        for value in (one.training, one.second)
    ]
    return [
        Cell(spelled_out(labels, one.feature, one.level), one.summary),
        *values,
        "" if one.difference is None else f"{about}{one.difference + 0:+.2f}",
        about + ", ".join(map(percent, one.missing)),
        Cell("yes", shade="above") if one.drifted else "no",
    ]


def _outcomes(validation: Validation, names: list[str]) -> Table | None:
    training, second = validation.training, validation.second
    shared = [k for k in training.described if k in second.described]
    now = {(row.feature, row.level): row for row in second.outcomes}
    rows: list[list[Cell | str]] = []
    for old in (row for row in training.outcomes if (row.feature, row.level) in now):
        for own, row, where in (
            (training, old, "training cohort"),
            (second, now[old.feature, old.level], "this dataset"),
        ):
            cells = [value_cell(row, row.subtypes[own.described.index(k)], own.sizes[k].at_least, True) for k in shared]
            rows.append([Cell(spelled_out(own.labels, row.feature, row.level), where), *cells])
    if not (shared and rows):
        return None
    header: list[Cell | str] = ["Outcome", *(subtype_cell(names, k) for k in shared)]
    caption = "Values are n (%), mean (SD) or median [quartiles]. Below them are 95% intervals."
    return Table("both_cohorts", "Outcomes in both cohorts", caption, header, rows, most_on_page=2 * MOST_FEATURES)
