"""What a reader wants first: the verdict, the patients, the subtypes and a rule for them."""

from app.report.document import Alarm, Bullets, Cell, Heading, Part, Section, Table, subtype_cell
from app.report.figures import cohort as figures
from app.report.figures.flow import flow
from app.report.formatting import count_and_share, dataset_title, percent, percents
from app.report.schemas import Report
from app.report.wording import REPLICATED, Wording
from models.evidence.findings import Condition
from models.evidence.rule import MOST_CONDITIONS

_HEADLINES = {
    "supported": "Supported: the subtypes are distinct and stable",
    "weak": "Weak: treat the subtypes as a hypothesis",
    "none": "None: the evidence does not support these subtypes",
}
_OF_COURSES = (
    "Courses show, from baseline and in periods around evenly spaced times, the mean of the patients' means or the "
    "share with a finding, among those seen in that period."
)


def verdict(report: Report) -> Section:
    alarms = report.reasons[: len(report.artefacts)]
    against = [one for one in report.reasons_against if one not in alarms]
    others = [one for one in report.reasons if one not in (*alarms, *against, *report.reasons_for)]
    parts: list[Part] = [Alarm(f"Possible artefact: {one}") for one in alarms]
    validations = [
        f"{REPLICATED[one.replication.verdict]} in {dataset_title(one.dataset_name, one.dataset_id)}."
        for one in report.validations
        if one.replication and not one.replication.training_patients
    ]
    next_steps = [one for one in report.next_steps if not (validations and "`validate`" in one)]
    lists = {"For": report.reasons_for, "Against": against, "Also": others}
    lists |= {"In other patients, which the verdict does not count": validations, "What to try next": next_steps}
    for heading, items in lists.items():
        if items:
            parts += [Heading(heading), Bullets(items)] if parts or items is not others else [Bullets(items)]
    title = _HEADLINES[report.verdict] if len(report.sizes) > 1 else "None: the patients were not divided into subtypes"
    return Section(title, parts, tone=report.verdict)


def patients(report: Report) -> Section:
    said = f"{report.n_patients:,} patients are described."
    if report.left_out.at_most:
        left_out = count_and_share(report.left_out, 0)
        said += f" Left out, as not eligible, without data or in too small a subtype: {left_out}."
    return Section("The patients", [flow(report, report.names) or said])


def subtypes(report: Report) -> Section | None:
    courses = figures.trajectories(report.trajectories, report, report.names)
    methods = [_OF_COURSES] if courses else []
    if len(report.sizes) == 1:
        return Section("The cohort", [courses], methods) if courses else None
    rows: list[list[Cell | str]] = [
        [
            subtype_cell(report.names, k),
            report.suggested_names[k] if k in report.described else "too small to describe",
            count_and_share(size, report.n_patients),
            f"{report.stability[k]:.2f}",
        ]
        for k, size in enumerate(report.sizes)
    ]
    caption = (
        "Stability runs from 0 to 1: the overlap of a subtype with its match when the analysis is repeated on "
        "resampled patients or, if that is lower, with another seed."
    )
    header = ["Subtype", "What sets it apart", "Patients", "Stability"]
    table = Table("subtypes", "The subtypes", caption, header, rows, prose_columns=(1,))
    return Section("The subtypes", [table, figures.heat_map(report, report.names), courses], methods)


def bedside_rule(report: Report) -> Section | None:
    title, rule = "A bedside rule", report.rule
    if len(report.sizes) == 1:
        return None
    if rule is None:
        return Section(title, ["There are too few patients or subtypes to make a rule and to test it."])
    wording = Wording(report.labels)
    rows: list[list[Cell | str]] = [["To start with", *map(str, rule.start)]]
    for one in sorted(rule.conditions, key=lambda one: one.feature):
        unknown = one.unknown_points or [0] * len(one.points)
        points = [
            Cell(str(yes), f"{other} if unknown" if other else "")
            for yes, other in zip(one.points, unknown, strict=True)
        ]
        rows.append([Cell(_question(one, wording), one.summary), *points])
    how = "In each column, add up the points of every row that applies. "
    how += "The highest total gives the subtype, and the first wins a tie. "
    if rule.conditions[0].unknown_points:
        how += "An unknown value earns an average patient's points."
    else:
        how += "Use it only where every value is known."
    header: list[Cell | str] = ["Points if", *(subtype_cell(report.names, k) for k in report.described)]
    agreement = (
        f"It agrees with the model for {percent(rule.agreement)} of held-out patients (95% interval "
        f"{percents(rule.interval)}; kappa {rule.kappa:.2f}). Always naming the largest subtype would agree for "
        f"{percent(rule.guessing)}."
    )
    methods = (
        f"A points score of up to {MOST_CONDITIONS} questions was made by forward selection and logistic regression "
        "on two thirds of up to 10,000 patients, and compared with the model in the other third."
    )
    return Section(title, [Table("bedside_rule", title, how, header, rows), agreement], [methods])


def _question(condition: Condition, wording: Wording) -> str:
    feature = wording.of(condition.feature)
    if condition.relation == "present":
        return f"{feature} is present"
    if condition.relation == "is":
        return f"{feature} is {wording.of_level(str(condition.value))}"
    return f"{feature} is {condition.relation.replace('_', ' ')} {condition.value:.12g}"
