"""Tables with a row for each test, under names that do not say so. As visits, their tests would be averaged."""

import re
from typing import NamedTuple

import numpy as np

from app.errors import InputError
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables import content
from app.ingest.tables.keys import KeyColumns
from app.ingest.tables.time_columns import holds_clock_times
from app.ingest.values.cells import Cells, is_missing
from app.ingest.values.spelling import name_key, words
from models.numerics.arrays import Ints

_MOST_COLUMNS = 60
_FEWEST_VISITS = 3
_AVOIDED_TIES = 8  # the chance of none is then 3 in 10,000
_OWN_SCALES = 0.6  # of the variance of ranks; two tests that do not overlap give 0.75
_MOST_DOSES = 4  # of a drug
_SCALES_APART = 5  # the ratio of two tests' medians

# Both are matched against words, which underscores join.
_GRADE_NAME = re.compile(r"(^|_)(stage|grade|severity|status|state|phase|nyha|ecog|arm|sex|gender)($|_)")
_GRADE = re.compile(
    r"(stage|grade|class)_?(\d|[iv]+)[a-c]?|(i{1,3}|iv|v)[a-c]?|\d[a-c]?|yes|no|true|false|none|absent|present"
    r"|positive|negative|(ab)?normal|trace|slight|mild|moderate|marked|early|late|advanced|(very_)?(severe|low|high)"
    r"|medium|intermediate|good|fair|poor|"  # ++ has no words
)


class _LongColumns(NamedTuple):
    code: str
    value: str | None
    is_certain: bool  # no other column could serve, and none would be lost


def find_long_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> KeyColumns:
    found = _long_columns(sheet, keys, options)
    return keys._replace(code=found.code, value=found.value) if found and found.is_certain else keys


def check_long_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    if options.layout or keys.layout == "table" or not (found := _long_columns(sheet, keys, options)):
        return
    cause = f"rows of one patient and time differ in column '{found.code}', and would be merged into one value"
    fix = f'`"code_column": "{found.code}"`'
    has_more = keys.layout == "visits" and len(content.open_columns(sheet, keys, options)) > 2
    if found.value and has_more and not _has_own_scales(sheet, found.code, found.value):
        # As with two eyes or postures, where every other column is a measure.
        raise InputError(
            f'{sheet.name}: {cause}; set `"layout": "{keys.layout}"` to average them, or {fix} and '
            f'`"value_column": "{found.value}"` to keep that column apart for each, without the other columns'
        )
    if found.value:
        cause = f"column '{found.value}' seems to hold another test for each '{found.code}', and these would be mixed"
        fix += f' and `"value_column": "{found.value}"`'
    raise InputError(f'{sheet.name}: {cause}; set {fix}, or `"layout": "{keys.layout}"` if they are all one measure')


def _long_columns(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> _LongColumns | None:
    others = content.open_columns(sheet, keys, options)
    if keys.patient is None or keys.value or keys.system or not others:
        return None
    sheet = content.some_patients(sheet, keys.patient)
    visits = content.groups_of(*(sheet.columns[key].index for key in (keys.patient, keys.time, keys.clock) if key))
    sizes = np.bincount(visits)
    crowded = int((sizes > 1).sum())
    is_crowded = crowded >= _FEWEST_VISITS and sizes[sizes > 1].sum() >= len(sheet) / 5
    if len(others) > (_MOST_COLUMNS if is_crowded else 5) or len(sheet.columns[keys.patient].labels) == len(sheet):
        return None
    columns = {name: sheet.columns[name] for name in others if not content.holds_units(sheet.columns[name], name)}
    numeric = [name for name, cells in columns.items() if content.holds_numbers(cells)]
    groups, fewest = (visits, crowded / 3) if is_crowded else (sheet.columns[keys.patient].index, _FEWEST_VISITS)
    varying = [name for name, cells in columns.items() if content.count_varying(groups, cells) >= fewest]
    codes = [name for name in varying if _may_be_codes(columns[name], visits, name in numeric)]
    codes = [keys.code] if keys.code else sorted(codes, key=lambda name: name in numeric)
    values = [name for name in varying if name in numeric and name not in codes[:1] and not _is_serial(columns[name])]
    values.sort(key=lambda name: (name_key(name) != name_key(options.value_column or ""), -len(columns[name].labels)))
    if not is_crowded:
        codes = [name for name in codes if name == keys.code or not _holds_grades(columns[name], name)]
        pairs = ((code, value) for code in codes for value in values if len(numeric) <= 2)
        # A drug and its few doses, beside another measure, are columns of a visit.
        pairs = (pair for pair in pairs if len(values) == 1 or not _are_doses(sheet, *pair))
        return next((_LongColumns(*pair, False) for pair in pairs if _scales_differ(sheet, *pair)), None)
    if not codes or (keys.code and not values):
        return None
    code, value = codes[0], next(iter(values), None)
    informative = {name for name, cells in columns.items() if len(cells.labels) > 1}
    is_telling = _has_own_scales(sheet, code, value) if value else code not in numeric
    is_certain = informative <= {code, value} and is_telling
    return _LongColumns(code, value, is_certain) if value or code not in numeric else None


def _may_be_codes(cells: Cells, visits: Ints, is_numeric: bool) -> bool:
    if content.has_value(cells).mean() < 0.9 or content.holds_dates(cells) or holds_clock_times(cells):
        return False
    if not is_numeric:
        return len(cells.labels) < len(cells)
    is_whole = not (content.numbers_in(cells) % 1 > 0).any()
    return is_whole and content.avoided_ties(visits, cells.index) > _AVOIDED_TIES


def _holds_grades(cells: Cells, name: str) -> bool:
    """A measure may be many times larger at one stage of an illness than at another, and still be one measure."""
    labels = cells.labels.filter(~is_missing(cells.labels))
    return bool(_GRADE_NAME.search(words(name))) or all(_GRADE.fullmatch(words(label)) for label in labels)


def _is_serial(cells: Cells) -> bool:
    """As the id of a row is."""
    return len(cells.labels) == len(cells) >= 20 and not (content.numbers_in(cells) % 1 > 0).any()


def _are_doses(sheet: Sheet, code: str, value: str) -> bool:
    return len(sheet.columns[value].labels) <= _MOST_DOSES * len(sheet.columns[code].labels)


def _has_own_scales(sheet: Sheet, code: str, value: str) -> bool:
    return content.explained_share(sheet.columns[code].index, content.numbers_in(sheet.columns[value])) >= _OWN_SCALES


def _scales_differ(sheet: Sheet, code: str, value: str) -> bool:
    """Where each test has a time of its own, only their scales show that they are not one measure."""
    if not _has_own_scales(sheet, code, value):
        return False
    codes, numbers = sheet.columns[code].index, content.numbers_in(sheet.columns[value])
    commonest = np.argsort(-np.bincount(codes))[:20]
    medians = [np.median(own) for one in commonest if len(own := numbers[(codes == one) & (numbers > 0)]) >= 5]
    return len(medians) > 1 and bool(max(medians) >= _SCALES_APART * min(medians))
