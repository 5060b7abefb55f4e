"""Patient ids that no usual name gives away. Left unused, they would make a patient of each row."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from app.errors import InputError
from app.ingest.assembly.outcomes import names_site
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables import id_signs as signs
from app.ingest.tables.content import (
    avoided_ties,
    count_varying,
    groups_of,
    holds_dates,
    open_columns,
    rows_of_some,
    some_patients,
)
from app.ingest.tables.keys import KeyColumns
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import bare_name, name_key, words

# A study's own numbers. Those that identify a person outside it, such as an NHS number, are never taken unasked.
_STUDY_ID = re.compile(r"seqn|eid|rid|patno|(study|case|record|subject|participant)(id|no|nr|num|number)")
# Content cannot tell a family's children from a patient's visits, nor a matched pair from two visits.
_GROUP = re.compile(
    r"(fam(ily)?|household|(match(ed)?_?)?(pair|set)|match|subclass|strat(um|a)|cluster|ward|practice|batch|plate)"
    r"(_?(id|no|nr|num|number))?"
)
_ROW_IDS = ("id", "recordid")  # these may number the rows
_SAMPLE_ROWS, _MOST_COLUMNS = 5000, 25
_MOST_EVENT_COLUMNS = 8


class _Sample(NamedTuple):
    """All rows of some of a column's values, since a table's first rows may show none of them twice."""

    whole: Cells
    ids: Cells
    others: list[Cells]


def find_patient_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> str | None:
    if not _is_open(sheet, keys, options):
        return keys.patient
    for name in open_columns(sheet, keys, options):
        cells = sheet.columns[name]
        if _STUDY_ID.fullmatch(bare_name(name)) and cells.filled.all():
            is_unique = len(cells.labels) == len(sheet)
            if not keys.patient if is_unique else any(_repeating_ids(sheet, keys, [name])):
                return name
    return keys.patient


def check_patient_column(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    if options.layout or not _is_open(sheet, keys, options):
        return
    names = open_columns(sheet, keys, options)[:_MOST_COLUMNS]
    names = [name for name in names if not (names_site(name) or _GROUP.fullmatch(words(name)))]
    if found := list(islice(_repeating_ids(sheet, keys, names), 3)):
        name, *others = found
        rivals = "".join(f", or '{other}' if that is the id" for other in others)
        raise InputError(
            f"{sheet.name}: column '{name}' repeats as a patient's id does, but each row would be taken for a patient; "
            f'set `"patient_column": "{name}"`{rivals}, or `"layout": "{keys.layout}"` if each row is another patient'
        )


def check_ids_across_sites(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    """Where each site numbers its patients from 1, several people would become one."""
    site = sheet.find(options.site) or next(filter(names_site, sheet.columns), None)
    if not (site and keys.patient) or options.patient_column or site in keys:
        return
    sheet = some_patients(sheet, keys.patient)
    ids, sites = sheet.columns[keys.patient], sheet.columns[site]
    people = groups_of(ids.index, sites.index)
    if 2 * count_varying(ids.index, sites) <= len(ids.labels) or len(sheet) < 2 * (people.max() + 1):
        return
    for name in open_columns(sheet, keys, options)[:_MOST_COLUMNS]:
        cells = sheet.columns[name]
        is_personal = not count_varying(people, cells) and count_varying(sites.index, cells)
        if is_personal and count_varying(ids.index, cells) >= max(len(ids.labels) / 4, 3):
            raise InputError(
                f"{sheet.name}: most ids in column '{keys.patient}' stand at several values of '{site}', with another "
                f"'{name}' at each; if each site numbers its own patients, join the two columns into one id, or else "
                f'set `"patient_column": "{keys.patient}"`'
            )


def _is_open(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> bool:
    if keys.patient is None:
        return True
    is_told = name_key(keys.patient) == name_key(options.patient_column or "")
    is_unique = len(sheet.columns[keys.patient].labels) == len(sheet)
    return bare_name(keys.patient) in _ROW_IDS and is_unique and not is_told


def _repeating_ids(sheet: Sheet, keys: KeyColumns, names: list[str]) -> Iterator[str]:
    """The likeliest first."""
    wanted = [*names, *filter(None, [keys.time]), *list(sheet.columns)[:_MOST_COLUMNS]]
    # Beside an id, a column of two values more likely tells a case from its control than one visit from the next.
    fewest = 3 if keys.patient else 2
    partners = {name for name in wanted if name != keys.patient and len(sheet.columns[name].labels) >= fewest}
    candidates = [name for name in names if signs.may_be_ids(sheet.columns[name])]
    # The more pairs of columns are tried, the less one may owe to chance. In logarithms.
    surprise = 5 + np.log(max(len(candidates) * len(partners), 1))
    is_narrow = len(sheet.columns) <= _MOST_EVENT_COLUMNS
    for name in sorted(candidates, key=lambda name: signs.likeness(sheet.columns[name]), reverse=True):
        whole = sheet.columns[name]
        if signs.are_crowded(whole) and not signs.look_numbered(whole):
            continue
        rows = np.flatnonzero(rows_of_some(whole, _SAMPLE_ROWS))
        sample = _Sample(whole, whole.take(rows), [sheet.columns[one].take(rows) for one in partners - {name}])
        if (
            _have_visits(sample, surprise)
            or (is_narrow and _have_events(sample, surprise, beside_an_id=bool(keys.patient)))
            or (not keys.patient and _have_alike_rows(sample, surprise))
        ):
            yield name


def _have_visits(sample: _Sample, surprise: float) -> bool:
    """By a schedule, or in the order of time."""
    whole, ids, others = sample
    if signs.are_crowded(whole):
        return False
    if any(avoided_ties(ids.index, cells.index) > surprise for cells in others):
        return True
    return signs.look_numbered(whole) and any(signs.counts_up_within(ids.index, cells, surprise) for cells in others)


def _have_events(sample: _Sample, surprise: float, beside_an_id: bool) -> bool:
    """In any order, a patient's events come in bunches, and some patients have far more of them than others."""
    whole, ids, others = sample
    if not (signs.look_numbered(whole) and signs.are_level(whole)):
        return False
    has_codes = any(map(signs.may_be_codes, others))
    if any(signs.come_in_bunches(ids, cells) for cells in others):
        return has_codes or not beside_an_id
    if beside_an_id or signs.are_crowded(whole):
        return False
    return signs.are_a_series(whole) and (has_codes or signs.are_uneven(whole, surprise))


def _have_alike_rows(sample: _Sample, surprise: float) -> bool:
    """What is left to go by where rows are in no order. Beside an id, these would as likely be families."""
    whole, ids, others = sample
    is_described = any(signs.describes(ids, cells, surprise) for cells in others)
    if signs.are_crowded(whole):
        return is_described and any(signs.keeps_level(ids, cells) for cells in others)
    if is_described or (signs.look_issued(whole) and any(map(holds_dates, others))):
        return True
    if not signs.look_numbered(whole):
        return False
    return signs.are_even(whole, surprise) or any(signs.keeps_level(ids, cells) for cells in others)
