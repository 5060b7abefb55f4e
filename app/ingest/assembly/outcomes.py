"""Columns that sound like outcomes or sites, and survival columns that cannot serve."""

import re
from dataclasses import replace

import numpy as np

from app.ingest.tables.time_columns import unit_in_name
from app.ingest.values.parsed import ParsedCells
from app.ingest.values.spelling import FLAGS, words
from models.data.cohort import TimeUnit
from models.data.table import FLAG_TYPES, Column
from models.numerics.arrays import Floats

_DEATH = re.compile(r"death|dead($|_)|(^|_)died|deceased|mortality|(^|_)dod($|_)")
_OUTCOME = re.compile(r"(^|_)(outcomes?|vital_?status|fustat|alive|survived|expired?|censor(ed)?)($|_)")
_FOLLOW_UP = re.compile(
    r"(^|_)(survival|time_to_event|(os|pfs|dfs|rfs|dss|fu|surv|follow_?up)_?(time|days|months|years|status|event))($|_)"
)
_BESIDE_FOLLOW_UP = ("status", "event")
_SITE = re.compile(r"(study_)?(site|center|centre|hospital|clinic|institution|facility)(_?(id|name|code|no))?")
_VITAL_STATUSES = dict.fromkeys(("dead", "died", "death", "deceased"), "yes")
_VITAL_STATUSES |= dict.fromkeys(("alive", "living", "censored"), "no")


def names_death(name: str) -> bool:
    return bool(_DEATH.search(words(name)))


def names_follow_up(name: str) -> bool:
    return bool(_FOLLOW_UP.search(words(name)))


def role_warnings(name: str, beside_follow_up: bool) -> list[str]:
    """Of an input that the user said nothing about."""
    spelled = words(name)
    if _SITE.fullmatch(spelled):
        return [f"Column '{name}' is an input; if it says where a patient was seen, name it as `site`"]
    named = names_death(name) or names_follow_up(name) or _OUTCOME.search(spelled)
    if named or (beside_follow_up and spelled in _BESIDE_FOLLOW_UP):
        return [f"Column '{name}' is an input; if it is an outcome, list it under `outcomes` or `survival`"]
    return []


def as_event(cells: ParsedCells) -> ParsedCells | None:
    """With dead and alive as yes and no, if all of a survival event's cells then are one of these."""
    labels = cells.labels.str.to_lowercase().replace(_VITAL_STATUSES)
    known = labels.is_in(list(FLAGS)).to_numpy() | np.isin(cells.numbers, (0, 1)) | cells.missing
    return replace(cells, distinct=labels.to_frame()) if known.all() else None


def event_warnings(column: Column, values: Floats) -> list[str]:
    if column.type in FLAG_TYPES or (not column.levels and np.isin(values[~np.isnan(values)], (0, 1)).all()):
        return []
    graded = not column.levels and (values == 0).any()
    effect = "every value above 0 counts as the event" if graded else "survival may not be compared"
    return [f"Column '{column.name}', the `survival` event, is not yes or no, so {effect}; write 1 for it, or else 0"]


def follow_up_warnings(column: Column, values: Floats, unit: TimeUnit) -> list[str]:
    place = f"Column '{column.name}', the `survival` time,"
    if column.levels:
        return [f"{place} holds neither numbers nor dates, so survival cannot be compared"]
    warnings = []
    if negative := int((values < 0).sum()):
        warnings.append(f"{place} has {negative} negative values, which are left out of survival")
    if (named := unit_in_name(column.name) or unit) != unit:
        warnings.append(f"{place} is named for {named}, but is read in {unit}; convert it, or set `time_unit`")
    return warnings
