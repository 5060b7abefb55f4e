"""Columns that are evidently outcomes or follow-up times, and those that the option `survival` names."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from app.errors import InputError
from app.ingest.assembly.source import ColumnPart
from app.ingest.options import FileOptions, ReadOptions
from app.ingest.tables.time_columns import unit_in_name
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.parsed import ParsedCells
from app.ingest.values.spelling import FLAGS, level_key, name_key, words
from models.data.cohort import Timeline, TimeUnit
from models.data.table import Column
from models.numerics.arrays import Floats

# All are matched against a name's words, which underscores join.
_DEATH = re.compile(r"death|dead($|_)|(^|_)died|deceased|mortality|(^|_)dod($|_)")
_EVENT = re.compile(
    r"(^|_)(outcomes?|vital_?status|fustat|mortstat|alive|survived|censor(ed|ing)?|cnsr|readmit(ted)?|readmission)($|_)"
    r"|^(hospital_)?expired?(_flag)?$|^surv_?\d|discharge_?(disposition|location|destination|status)"
)
_FOLLOW_UP = re.compile(
    r"(^|_)(survival|(time|days|months|years)_to_(event|relapse|recurrence|progression|last_\w+)|tte)($|_)"
    r"|(^|_)(os|pfs|dfs|efs|rfs|dss|fu|surv|follow_?up)_?(time|days|months|years|status|event)($|_)"
    r"|(^|_)(time|days|months|years)_(of_)?(last_)?follow(ed|_?up)($|_)"
    r"|^(d_?time|lenfol|permth_(int|exm))$"
)
_STAY = re.compile(r"(^|_)((s|icu|hosp)?los|length_?of_?stay)($|_)")
_BESIDE_FOLLOW_UP = re.compile(r"status|event|cens|os|pfs|dfs|efs|rfs|dss|relapse|recurrence|progression")
# Another's outcome, an earlier one or a forecast is known in time.
_KNOWN_IN_TIME = re.compile(
    r"(^|_)(fam(ily)?|fh|fhx|father|mother|parents?|siblings?|spouse|donor|history|hx|prior|prev(ious)?|past"
    r"|pred(icted)?|expected|risk|score|space|cells?|thoughts?)($|_)"
)
_CODE = re.compile(r":|//")
_DEATH_CODES = frozenset(("death", "died", "dead", "deceased"))
_SITE = re.compile(r"(study_)?(site|center|centre|hospital|clinic|institution|facility)(_?(id|name|code|no))?")
_VITAL_STATUSES = dict.fromkeys(_DEATH_CODES, "yes") | dict.fromkeys(("alive", "living", "censored"), "no")

_MOST_STATUSES = 8
_FEWEST_FOLLOWED = 30
_LEAST_CORRELATION = 0.7


def names_death(name: str) -> bool:
    return bool(_DEATH.search(words(name)))


def names_site(name: str) -> bool:
    return bool(_SITE.fullmatch(words(name)))


def names_event(name: str) -> bool:
    """Whether, beside a follow-up time, it says how follow-up ended."""
    return bool(_BESIDE_FOLLOW_UP.fullmatch(words(name))) or _is_named(name, _DEATH, _EVENT)


def _is_named(name: str, *patterns: re.Pattern[str]) -> bool:
    spelled = words(name)
    found = any(pattern.search(spelled) for pattern in patterns)
    return found and not _KNOWN_IN_TIME.search(spelled) and not _CODE.search(name)


def evident_outcomes(parts: list[ColumnPart], timeline: Timeline, dated: bool) -> set[str]:
    """Name keys."""
    names = {part.field.name for part in parts}
    vital = {part.field.name for part in parts if _holds_vital_status(part)}
    events = vital | set(filter(names_event, names))
    follow_ups = {name for name in names if _is_named(name, _FOLLOW_UP) or (events and words(name) == "time")}
    if len(timeline.times):
        spans = _spans(timeline, dated)
        follow_ups |= {part.field.name for part in parts if _outlasts_visits(part, spans)}
    evident = vital | follow_ups | {name for name in names if _is_named(name, _DEATH, _EVENT, _STAY)}
    return set(map(name_key, evident | events if follow_ups else evident))


def _holds_vital_status(part: ColumnPart) -> bool:
    """Dead and alive, under any name but a relative's."""
    labels = part.field.cells.labels
    if len(labels) > _MOST_STATUSES or _KNOWN_IN_TIME.search(words(part.field.name)):
        return False
    return {_VITAL_STATUSES.get(label.casefold()) for label in labels} >= {"yes", "no"}


def death_codes(parts: Iterable[ColumnPart]) -> set[str]:
    """Name keys."""
    labels = (part.field.cells.labels.str.to_lowercase() for part in parts)
    return {code for own in labels for code in own.filter(own.is_in(list(_DEATH_CODES)))}


def _spans(timeline: Timeline, dated: bool) -> Floats:
    """For each patient, how long after the start the last visit was."""
    starts, times = timeline
    seen = np.diff(starts) > 0
    spans = np.zeros(len(seen))
    spans[seen] = times[starts[1:][seen] - 1] - (times[starts[:-1][seen]] if dated else 0)
    return spans


def _outlasts_visits(part: ColumnPart, spans: Floats) -> bool:
    """A follow-up time, whatever its name, is one number for each patient that ends soon after their last visit."""
    from scipy.stats import spearmanr  # slow to import, and lookups do not need it

    _, rows, field = part
    if not _FEWEST_FOLLOWED <= len(field.cells.labels) <= len(spans) + 1:
        return False
    patients, numbers = rows.patients[field.rows], field.cells.values("number", plain_numbers)[field.cells.index]
    ends = np.full(len(spans), np.nan)
    ends[patients] = numbers
    followed = (spans > 0) & np.isfinite(ends)
    if followed.sum() < _FEWEST_FOLLOWED or (np.abs(ends[patients] - numbers) > 0).any():
        return False
    ends, spans = ends[followed], spans[followed]
    soon_after = np.mean(ends >= spans) >= 0.95 and np.median(ends / spans) <= 2
    return bool(soon_after and np.ptp(spans) and np.ptp(ends) and spearmanr(ends, spans)[0] >= _LEAST_CORRELATION)


def outcome_warning(name: str) -> str:
    return (
        f"Column '{name}' is taken for an outcome or a follow-up time, and is no input; name it under `survival` to "
        "compare survival, or under `inputs` if it is known at time zero"
    )


def role_warnings(name: str) -> list[str]:
    """Of an input that the user said nothing about."""
    if names_site(name):
        return [f"Column '{name}' is an input; if it says where a patient was seen, name it as `site`"]
    if names_death(name):
        return [f"Column '{name}' is an input; if it is an outcome, list it under `outcomes` or `survival`"]
    return []


def as_event(name: str, cells: ParsedCells, event_values: list[str], option: str = "event_values") -> ParsedCells:
    """The cells of a survival event, as yes and no."""
    if event_values:
        wanted = set(map(level_key, event_values))
        if not wanted.intersection(cells.keys):
            raise InputError(f"{option}: column '{name}' holds none of these")
        numbers = np.where(cells.missing, np.nan, [key in wanted for key in cells.keys])
        return replace(cells, numbers=numbers, bounds=np.zeros(len(numbers), bool))
    labels = cells.labels.str.to_lowercase().replace(_VITAL_STATUSES)
    known = labels.is_in(list(FLAGS)).to_numpy() | np.isin(cells.numbers, (0, 1)) | cells.missing
    cells.refuse(
        ~known,
        "is not yes or no, as the `survival` event must be; say which values are the event with the option "
        '`event_values`, such as ["2"] where 2 is death. All others count as censored, or go under `competing_values`',
    )
    return replace(cells, distinct=labels.to_frame())


def follow_up_unit(name: str, own: FileOptions, options: ReadOptions) -> TimeUnit:
    """A file's `time_unit` may be meant for its visits alone, so the name comes first, unless the upload has one."""
    if options.time_unit and not own.time_unit:
        return options.time_unit
    return unit_in_name(name) or own.time_unit or options.unit


def follow_up_warnings(column: Column, values: Floats, units: set[TimeUnit], unit: TimeUnit) -> list[str]:
    """`units` are those in which its files were read, and `unit` is the dataset's."""
    place = f"Column '{column.name}', the `survival` time,"
    if column.levels:
        return [f"{place} holds neither numbers nor dates, so survival cannot be compared"]
    warnings = []
    if negative := int((values < 0).sum()):
        warnings.append(f"{place} has {negative} negative values, which are left out of survival")
    if (named := unit_in_name(column.name)) and units != {named}:
        warnings.append(f"{place} is named for {named}, but is read in {unit}, as `time_unit` says")
    return warnings + [f"{place} is converted from {own} to {unit}" for own in sorted(units - {unit})]
