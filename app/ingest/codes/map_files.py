"""Reading a code map: any table of codes and groups, or the CCS, CCSR and equivalence files as published."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.codes.icd import OTHER_VERSION, VERSIONS, plain_code
from app.ingest.codes.maps import ANY_KIND, CodeMap, Scenarios
from app.ingest.codes.published import Ccsr, Gem, is_gem, read_ccsr, read_gem
from app.ingest.formats.archives import File, Unpacker
from app.ingest.formats.csv import decode, read_delimited
from app.ingest.formats.detection import JsonFile, JsonLines, open_file
from app.ingest.formats.parquet import ParquetFile
from app.ingest.formats.sheet import Sheet
from app.ingest.values.spelling import name_key

_CCS = re.compile(rb"CCS \w*\s*CATEGOR")
_CCS_HEADER = re.compile(r"^'ICD-9-CM CODE','CCS CATEGORY'.*", re.MULTILINE)
_CCS_ROW = re.compile(r"^'(\w+) *','(\d+) *','(.*?) *',\"", re.MULTILINE)
_CCS_LABEL_HEADER = re.compile(r'\A"?CCS (DIAGNOSIS|PROCEDURE) CATEGORIES"?,')
_CCS_LABEL_ROW = re.compile(r'^"?(\d+) *"?,"?(.*?)"? *$', re.MULTILINE)
# What AHRQ's zips hold beside the map itself.
_COMPANION = re.compile(r"\.(sas|do|sps)$|ccsr.*(reference|change)[^/]*\.xlsx$", re.IGNORECASE)
_KINDS = {"": ANY_KIND, "dx": "dx", "diagnosis": "dx", "pr": "pr", "procedure": "pr"}

T = TypeVar("T")
MapFile = Sheet | Ccsr | Gem | str  # the text of a CCS file


def open_maps(files: list[File]) -> list[MapFile]:
    return [_open(file) for file in Unpacker().unpack(files) if not _COMPANION.search(file.name)]


def read_code_map(files: list[File]) -> CodeMap:
    return to_code_map(open_maps(files))


def to_code_map(maps: list[MapFile]) -> CodeMap:
    labels = {
        (_KINDS[header[1].lower()], category): label
        for text in maps
        if isinstance(text, str) and (header := _CCS_LABEL_HEADER.match(text))
        for category, label in _CCS_LABEL_ROW.findall(text)
    }
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for opened in maps:
        if isinstance(opened, Sheet):
            for place, kind, code, group in _table_rows(opened):
                if groups[kind].setdefault(plain_code(kind, code), group) != group:
                    raise InputError(f"{place}: this code is already in another group")
        elif isinstance(opened, str) and (header := _CCS_HEADER.search(opened)):
            kind = "dx" if "OPTIONAL" in header[0] else "pr"  # only diagnoses have optional categories
            for code, category, short_label in _CCS_ROW.findall(opened):
                label = labels.get((kind, category), short_label)
                groups[kind][plain_code(kind, code)] = f"CCS {kind} {category}: {label}"
    refined = [one for one in maps if isinstance(one, Ccsr)]
    categories = _by_system([(one.system, one.categories) for one in refined], "CCSR")
    gems = _by_system([one for one in maps if isinstance(one, Gem)], "equivalence")
    equivalents = _one_way(gems, to_icd9=bool(groups.keys() & {"dx", "pr"}) and not categories)
    n_codes = sum(len(codes) for tables in (groups, categories, equivalents) for codes in tables.values())
    if not n_codes:
        raise InputError("The files map no code to a group")
    if n_codes > limits.CODES:
        raise TooLargeError(f"The map has more than {limits.CODES:,} codes")
    descriptions = {category: label for one in refined for category, label in one.labels.items() if label}
    return CodeMap(groups=groups, categories=categories, equivalents=equivalents, labels=descriptions)


def _by_system(tables: Sequence[tuple[str, T]], kind: str) -> dict[str, T]:
    if len(by_system := dict(tables)) < len(tables):
        raise InputError(f"Two {kind} files hold the codes of one system; send those of one release")
    return by_system


def _one_way(gems: dict[str, dict[str, Scenarios]], to_icd9: bool) -> dict[str, dict[str, Scenarios]]:
    """CMS publishes both directions together. The one that leads to the map's own version counts."""
    source = 10 if to_icd9 else 9
    return {one: gems[one] for one in gems if VERSIONS[one] == source or OTHER_VERSION[one] not in gems}


def _open(file: File) -> MapFile:
    if is_gem(file):
        return read_gem(file)
    if _CCS.search(file.content, 0, 2000):
        text = decode(file)
        return text if _CCS_HEADER.search(text) or _CCS_LABEL_HEADER.match(text) else read_delimited(text, file.name)
    opened = open_file(file)
    if isinstance(opened, (JsonFile, JsonLines)):
        raise InputError(f"{file.name} is JSON, but a code map is a table with the columns `code` and `group`")
    sheet = opened.sheet() if isinstance(opened, ParquetFile) else opened[0]
    return read_ccsr(sheet) or sheet


def _table_rows(sheet: Sheet) -> Iterator[tuple[str, str, str, str]]:
    if not {"code", "group"} <= set(map(name_key, sheet.columns)):
        raise InputError(
            f"{sheet.name} needs the columns `code` and `group`, and may have `kind`; "
            "a CCS, CCSR or equivalence file must be as it was published"
        )
    spellings: dict[str, str] = {}
    for row, cells in enumerate(sheet.rows()):
        code, group, given = (cells.get(name, "") for name in ("code", "group", "kind"))
        if not code or not group or len(group) > limits.NAME_LENGTH or name_key(given) not in _KINDS:
            raise InputError(f"{sheet.place(row)}: needs a code, a group, and as its kind dx, pr or nothing")
        kind, group = _KINDS[name_key(given)], spellings.setdefault(name_key(group), group)
        yield sheet.place(row), kind, code, f"{kind} {group}".strip()
