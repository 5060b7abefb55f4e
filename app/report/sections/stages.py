"""Each subtype's course on a common clock, for a model with `stages`."""

from collections import defaultdict
from collections.abc import Iterator

from app.report.document import Alarm, Cell, Note, Part, Section, Table, subtype_cell
from app.report.figures import stages as figures
from app.report.figures.stages import Clock, course_name
from app.report.formatting import numbered
from app.report.schemas import Report
from app.report.wording import Wording
from models.data.cohort import DAYS_IN, TimeUnit
from models.stages.findings import CourseFindings, StageFindings
from models.stages.turns import RESAMPLES

_TITLE = "Subtype and stage"
_LEAST_UNITS = 3  # that the longest course must last, for stages to be shown in a larger unit
_LARGER_UNITS: tuple[TimeUnit, ...] = "years", "months", "days", "hours"
_FEW_MARKERS, _FEW_PATIENTS = 2, 100
_VAGUE = 0.6  # of a course's length

_TESTED = (
    "Progression was tested in each subtype by a t-test of patients' own slopes, for each marker recorded at visits, "
    "at 1% with Bonferroni's correction."
)
_MODELLED = (
    "Courses were learned with a latent time-shift mixed model, by stochastic expectation-maximisation. Each marker "
    "that changed within patients followed a penalised spline of the stage, with a random level and slope for each "
    "patient. Each patient had a time shift and a log-normal pace.",
    "A patient's stage is its posterior mean on the course of their assigned subtype, with a central 95% interval "
    "that was widened by the bootstrap variance of the course.",
    "Subtypes that differed mainly in the direction of their patients' change shared one course. Other courses were "
    "lined up by their patients' mean stage, offset as far as their mean levels differed in that direction.",
    f"The order of markers was refitted on {RESAMPLES} bootstrap samples of patients, with subtypes held fixed.",
)


def stages(report: Report) -> Section | None:
    found = report.stages
    if found is None:
        return None
    unstaged = found.unstaged and (
        f"The patients of {numbered(found.unstaged).lower()} were not seen to progress, so they get no stage. Their "
        "markers do not change in a common direction between visits, or too few were followed for long enough to "
        "show it."
    )
    parts: list[Part | None] = [Alarm(unstaged)] if unstaged else []
    if not found.courses:
        return Section(_TITLE, parts or ["Too few patients have a stage to show the courses."], [_TESTED])
    clock = _clock(found, report.time_unit)
    in_answers = (
        "" if clock.unit == report.time_unit else f" Answers and the members file give it in {report.time_unit}."
    )
    parts += [
        f"A stage is the time, in {clock.unit}, that a patient of the usual pace takes to get that far. Stage 0 is "
        f"about the earliest at which patients were seen, and not the onset of the illness.{in_answers}",
        *(
            f"{numbered(course.subtypes)} share one course: their patients change in the same direction."
            for course in found.courses
            if len(course.subtypes) > 1
        ),
        *_alarms(found, report),
        _stage_table(found, report, clock),
        figures.curves(found.courses, report, clock),
        figures.order(found.courses, report, clock),
        *(_order_table(course, report, clock) for course in found.courses),
    ]
    if len(found.courses) > 1:
        parts.append(Note("Compare stages within a course: one course may cover the same illness in less time."))
    return Section(_TITLE, parts, [_TESTED, *_MODELLED])


def _clock(found: StageFindings, unit: TimeUnit) -> Clock:
    days = max(course.stages[-1] for course in found.courses) * DAYS_IN[unit]
    fitting = [one for one in _LARGER_UNITS if DAYS_IN[one] > DAYS_IN[unit] and days >= _LEAST_UNITS * DAYS_IN[one]]
    shown = fitting[0] if fitting else unit
    return Clock(shown, DAYS_IN[unit] / DAYS_IN[shown])


def _alarms(found: StageFindings, report: Report) -> list[Alarm]:
    """Each is said once, of all the subtypes that it holds for."""
    subtypes: dict[str, list[int]] = defaultdict(list)
    for course in found.courses:
        for doubt in _doubts(course, found, report):
            subtypes[doubt] += course.subtypes
    return [Alarm(f"{numbered(sorted(own))}: {doubt}") for doubt, own in subtypes.items()]


def _doubts(course: CourseFindings, found: StageFindings, report: Report) -> Iterator[str]:
    if sum(report.sizes[subtype].at_most for subtype in course.subtypes) < _FEW_PATIENTS:
        yield f"with under {_FEW_PATIENTS} patients on a course, its curves and the order of its markers are rough."
    widths = [one.width for one in found.subtypes if one.subtype in course.subtypes]
    if max(widths, default=0) > _VAGUE * (course.stages[-1] - course.stages[0]):
        yield (
            "a patient's interval spans most of the course, so the stages, the curves and the order of markers say "
            "little. The patients change too little while they are seen; try a longer window."
        )
    if len(course.markers) <= _FEW_MARKERS:
        moving = " and ".join(sorted(Wording(report.labels).of(one.feature) for one in course.markers))
        yield (
            f"the stage rests on {moving} alone. So few markers cannot tell a late stage from a level that the "
            "patient always had, and the intervals may be too narrow."
        )


def _stage_table(found: StageFindings, report: Report, clock: Clock) -> Table:
    rows: list[list[Cell | str]] = [
        [
            subtype_cell(report.names, one.subtype),
            _with_range(one.entry, clock),
            _with_range(one.latest, clock),
            f"{one.width * clock.factor:.1f}",
        ]
        for one in found.subtypes
    ]
    header = "Subtype", "At the first visit", "At the latest visit", "Width of a patient's 95% interval"
    caption = f"Medians in {clock.unit}, with the quartiles."
    return Table("stages", "How far patients have come", caption, header, rows)


def _order_table(course: CourseFindings, report: Report, clock: Clock) -> Table:
    wording, rows = Wording(report.labels), list[list[Cell | str]]()
    for place, marker in enumerate(course.markers, 1):
        earliest, latest = marker.places
        places = Cell(str(place), "" if earliest == latest else f"{earliest} to {latest}")
        rows.append([wording.of(marker.feature), marker.shape, places, _with_range(marker.turn, clock)])
    return Table(
        f"stage_order_{course.subtypes[0]}",
        f"Order of markers: {course_name(course, report.names)}",
        "Below a place is its range in 90% of resamples, if it varied. Below the halfway stage are those of a quarter "
        "and three quarters of the change. Markers that change evenly are all halfway in the middle, in no real order.",
        ("Marker", "Change", "Place in the order", f"Halfway, in {clock.unit}"),
        rows,
        prose_columns=(1,),
    )


def _with_range(stages: tuple[float, float, float], clock: Clock) -> Cell:
    low, middle, high = (stage * clock.factor for stage in stages)
    return Cell(f"{middle:.1f}", f"{low:.1f} to {high:.1f}")
