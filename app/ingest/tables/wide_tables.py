"""Tables with a column for each measure at each visit, such as `sbp_1`, `date_1`, `sbp_2` and `date_2`."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.ingest.formats.sheet import Sheet, check_size
from app.ingest.options import ReadOptions
from app.ingest.tables.content import has_value, holds_dates, open_columns
from app.ingest.tables.visit_labels import STATED_TIME
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import name_key, words

_VISIT = "visit"  # the column of times, where these are the visits' names
_WORDED = rf"{STATED_TIME}|bl|(?:visit|wave|[vtwmdy])_?\d+"

Families = dict[str, dict[str, str]]  # by measure and then by visit, the name of the column


class Unpivoted(NamedTuple):
    sheet: Sheet
    time: str


def unpivot(sheet: Sheet, patient: str, options: ReadOptions) -> Unpivoted | None:
    """A row for each visit, and one for each patient's other columns. Without the option `layout`, only where each
    visit has its date: numbered columns may as well be a questionnaire's items."""
    is_told = options.layout == "wide"
    families = _families(open_columns(sheet, (patient,), options), options)
    named = [name for name in families if is_told and name_key(name) == name_key(options.time_column or "time")]
    repeated = {name: own for name, own in families.items() if len(own) > 1}
    times = named or [
        name for name, own in repeated.items() if _are_dates([sheet.columns[one] for one in own.values()])
    ]
    if len(times) == 1:
        time, visits = times[0], list(families[times[0]])
    elif is_told and not times:
        found = [visit for own in repeated.values() for visit in own]
        time, visits = _VISIT, list(dict.fromkeys(found))
    else:
        return None
    families = {name: own for name, own in families.items() if own.keys() <= set(visits) and not _is_own_digit(own)}
    if not families.keys() - {time}:
        return None
    return Unpivoted(_stacked(sheet, patient, families, time, visits, options), time)


def _is_own_digit(columns: dict[str, str]) -> bool:
    """Alone, a name such as spo2 is of no visit."""
    first, *others = columns.values()
    return not others and bool(re.search(r"[a-z]\d+$", words(first)))


def _are_dates(columns: list[Cells]) -> bool:
    are_dates = (holds_dates(cells) for cells in columns if has_value(cells).any())
    return next(are_dates, False) and all(are_dates)


def _families(names: list[str], options: ReadOptions) -> Families:
    visit = "|".join(re.escape(words(label)) for label in options.visit_times) or _WORDED
    shapes = [
        re.compile(rf"(?P<measure>.+?)_(?P<visit>{visit})"),
        re.compile(rf"(?P<visit>{visit})_(?P<measure>.+)"),
        re.compile(r"(?P<measure>.+?)_?(?P<visit>\d+)"),
    ]
    families: Families = defaultdict(dict)
    spellings: dict[str, str] = {}
    for name in names:
        if "___" in name:  # a checkbox's choice
            continue
        if match := next(filter(None, (shape.fullmatch(words(name)) for shape in shapes)), None):
            as_written = re.search(re.escape(match["measure"]).replace("_", r"[\W_]*"), name, re.IGNORECASE)
            measure = spellings.setdefault(match["measure"], as_written[0] if as_written else match["measure"])
            families[measure].setdefault(match["visit"], name)
    return families


def _stacked(
    sheet: Sheet, patient: str, families: Families, time: str, visits: list[str], options: ReadOptions
) -> Sheet:
    used = {name for own in families.values() for name in own.values()}
    static = {name: cells for name, cells in sheet.columns.items() if name not in used and name != patient}
    check_size(len(families) + len(static), len(sheet) * (len(visits) + 1), sheet.name)

    def constant(label: str) -> Cells:
        return Cells(Cells.of([label]).distinct, np.zeros(len(sheet), np.int8))

    empty = constant("")
    columns = {patient: Cells.stacked([sheet.columns[patient]] * (len(visits) + 1))}
    for name, own in families.items():
        columns[name] = Cells.stacked([empty, *(sheet.columns.get(own.get(visit, ""), empty) for visit in visits)])
    is_seen = np.any([has_value(columns[name]) for name in families if name != time], axis=0)
    if time not in families:
        labels = {words(label): label for label in options.visit_times}
        columns[time] = Cells.stacked([empty, *(constant(labels.get(visit, visit)) for visit in visits)])
    for name, cells in static.items():
        taken = name_key(name) in map(name_key, columns)
        columns[f"{name} (static)" if taken else name] = Cells.stacked([cells, *[empty] * len(visits)])
    is_seen[: len(sheet)] = np.any([has_value(cells) for cells in (empty, *static.values())], axis=0)
    stacked = replace(sheet, columns=columns, row_numbers=np.tile(sheet.row_numbers, len(visits) + 1))
    return stacked.keep(is_seen)
