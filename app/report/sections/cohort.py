"""Table 1, and how the subtypes fared."""

from app.report.document import Cell, Heading, Part, Section, Table, subtype_cell
from app.report.figures import cohort as figures
from app.report.formatting import count, number, p_is, percent, ratio
from app.report.schemas import CohortProfile, Report
from app.report.sections.features import feature_table
from app.report.wording import Wording
from models.evidence.findings import SubtypeSurvival, SurvivalComparison

_TESTS = (
    "Subtypes were compared by the chi-square or Fisher's test, and by the F test or, for skewed or graded values, "
    "the Kruskal-Wallis test, with Benjamini-Hochberg correction. Effects are Cramér's V or the correlation ratio."
)


def table_one(report: Report) -> Section | None:
    if not report.table:
        return None
    measured, coded = ([row for row in report.table if (row.kind == "code") == is_code] for is_code in (False, True))
    parts: list[Part | None] = []
    if measured:
        parts.append(feature_table("table_1", "Table 1", report, measured, report.names))
    if coded:
        name, title = ("table_1_codes", "Table 1, continued: codes") if measured else ("table_1", "Table 1")
        parts += [feature_table(name, title, report, coded, report.names), _codes(report)]
    methods = ["Table 1 describes the recorded values, with none imputed."]
    if any(row.summary for row in report.table):
        methods.append(
            "A patient's visits in the window became one value: the mean of a number, the last level, or whether a "
            "finding occurred at any visit."
        )
    if any(row.swing for row in report.table):
        methods.append(
            "Swings are the standard deviation, the mean absolute step and the skewness of a patient's values, where "
            "there were three or more."
        )
    return Section("Table 1", [*parts, _unmapped(report)], methods + [_TESTS] * (len(report.described) > 1))


def outcomes(report: Report) -> Section:
    unseen = not any(row.descriptive for row in report.outcomes) and (report.outcomes or report.survival)
    title = "Outcomes that the model never saw" if unseen else "Outcomes"
    return Section(title, outcome_parts(report, report.names), survival_methods(report))


def outcome_parts(
    profile: CohortProfile, names: list[str], earlier: SurvivalComparison | None = None
) -> list[Part | None]:
    """`earlier` is of the training cohort, where `profile` is of another."""
    parts: list[Part | None] = []
    if profile.survival and profile.survival.not_compared:
        parts += [Heading("Survival cannot be compared"), profile.survival.not_compared]
    elif profile.survival:
        parts += [figures.survival(profile, names), _hazard_ratios(profile, profile.survival, names, earlier)]
    if profile.outcomes:
        title = "Other outcomes" if profile.survival else "Outcomes"
        parts.append(feature_table("outcomes", title, profile, profile.outcomes, names, intervals=True))
    if not parts and profile.described:
        return ["There is no outcome to compare. At upload, give columns that role (`outcomes` or `survival`)."]
    return parts


def survival_methods(profile: CohortProfile) -> list[str]:
    survival = profile.survival
    if survival is None or survival.not_compared:
        return []
    said = [f"Time to the event ({profile.event}) was described by Kaplan-Meier estimates with log-log intervals."]
    if profile.competing:
        said.append(f"The competing event ({profile.competing}) was treated as censoring.")
    said.append(_origin(profile, survival))
    if survival.logrank_p is not None:
        said.append("Subtypes were compared by the log-rank test.")
    if any(group.hazard_ratio for group in survival.subtypes):
        said.append(
            f"{'Cause-specific hazard' if profile.competing else 'Hazard'} ratios are from Cox's model with Efron's "
            "method for ties, unadjusted and with proportional hazards assumed."
        )
    return list(filter(None, said))


def _origin(profile: CohortProfile, survival: SurvivalComparison) -> str:
    if not survival.landmark:
        return ""
    return (
        f"Time counts from the end of the input window, {number(survival.landmark)} {profile.time_unit} after time "
        "zero, among the patients who were still followed then (a landmark analysis)."
    )


def _hazard_ratios(
    profile: CohortProfile, survival: SurvivalComparison, names: list[str], earlier: SurvivalComparison | None
) -> Table:
    divided = len(profile.described) > 1
    comparable = earlier and earlier.reference is not None and earlier.reference == survival.reference
    before = {group.subtype: _ratio(group, earlier) for group in earlier.subtypes} if earlier and comparable else {}
    header = ["Subtype", "Followed", "Events", *["Hazard ratio"] * divided, *["In the training cohort"] * bool(before)]
    rows = []
    for group in survival.subtypes:
        counts = [count(group.patients), count(group.events) if group.events else "withheld"]
        ratios = [_ratio(group, survival), before.get(group.subtype, "")]
        row: list[Cell | str] = [subtype_cell(names, group.subtype), *counts, *ratios]
        rows.append(row[: len(header)])
    said = [
        "" if survival.logrank_p is None else f"Log-rank {p_is(survival.logrank_p)}.",
        "Hazard ratios, with 95% intervals, are adjusted for nothing; “Outcomes” (a job of the kind `outcomes`) "
        "adjusts them."
        if divided
        else "",
        _origin(profile, survival),
    ]
    title = f"Time to the event: {profile.event}" if profile.event else "Time to the event"
    return Table("hazard_ratios", title, " ".join(filter(None, said)), header, rows)


def _ratio(group: SubtypeSurvival, survival: SurvivalComparison) -> str:
    if group.subtype == survival.reference:
        return "reference"
    if group.hazard_ratio is None or group.interval is None:
        return group.no_ratio or "withheld"
    return f"{ratio(group.hazard_ratio)} ({' to '.join(map(ratio, group.interval))})"


def _codes(report: Report) -> Table | None:
    if len(report.sizes) == 1:
        return None
    wording = Wording(report.labels)
    rows: list[list[Cell | str]] = [
        [
            subtype_cell(report.names, one.subtype),
            *("; ".join(map(wording.of, own)) for own in (one.frequent, one.distinctive)),
        ]
        for one in report.codes
    ]
    header = ["Subtype", "Most frequent", "Most distinctive"]
    return Table("codes", "The codes of each subtype", "", header, rows, prose_columns=(1, 2))


def _unmapped(report: Report) -> Table | None:
    if not report.unmapped:
        return None
    caption = (
        "The shares of the whole dataset that have no group. Each such code stays a feature of its own, if enough "
        "patients have it."
    )
    header = ["Code system", "Of the different codes", "Of the coded records"]
    rows = [[one.system, percent(one.codes), percent(one.records)] for one in report.unmapped]
    return Table("unmapped_codes", "Codes that were not grouped", caption, header, rows)
