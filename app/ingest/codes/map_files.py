"""Reading a code map: any table of codes and groups, or AHRQ's single-level CCS files as shipped."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.codes.maps import ANY_KIND, CodeMap, plain_code
from app.ingest.formats.archives import File, Unpacker
from app.ingest.formats.csv import decode
from app.ingest.formats.detection import JsonFile, JsonLines, ParquetFile, open_file
from app.ingest.formats.sheet import Sheet
from app.ingest.values.spelling import name_key

_CCS = re.compile(rb"CCS \w*\s*CATEGOR")
_CCS_HEADER = re.compile(r"^'ICD-9-CM CODE','CCS CATEGORY'.*", re.MULTILINE)
_CCS_ROW = re.compile(r"^'(\w+) *','(\d+) *','(.*?) *',\"", re.MULTILINE)
_CCS_LABEL_HEADER = re.compile(r'\A"?CCS (DIAGNOSIS|PROCEDURE) CATEGORIES"?,')
_CCS_LABEL_ROW = re.compile(r'^"?(\d+) *"?,"?(.*?)"? *$', re.MULTILINE)
_KINDS = {"": ANY_KIND, "dx": "dx", "diagnosis": "dx", "pr": "pr", "procedure": "pr"}


def read_code_map(files: list[File]) -> CodeMap:
    unpacked = list(Unpacker().unpack(files))
    texts = [decode(file.content, file.name) if _CCS.search(file.content, 0, 2000) else "" for file in unpacked]
    labels = {
        (_KINDS[header[1].lower()], category): label
        for text in texts
        if (header := _CCS_LABEL_HEADER.match(text))
        for category, label in _CCS_LABEL_ROW.findall(text)
    }
    groups: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for file, text in zip(unpacked, texts, strict=True):
        if header := _CCS_HEADER.search(text):
            kind = "dx" if "OPTIONAL" in header[0] else "pr"  # only diagnoses have optional categories
            for code, category, short_label in _CCS_ROW.findall(text):
                label = labels.get((kind, category), short_label)
                groups[kind][plain_code(kind, code)] = f"CCS {kind} {category}: {label}"
        elif not _CCS_LABEL_HEADER.match(text):
            for place, kind, code, group in _table_rows(_table(file)):
                if groups[kind].setdefault(plain_code(kind, code), group) != group:
                    raise InputError(f"{place}: this code is already in another group")
    if not groups:
        raise InputError("The files map no code to a group")
    if sum(map(len, groups.values())) > limits.CODES:
        raise TooLargeError(f"The map has more than {limits.CODES:,} codes")
    return CodeMap(groups=groups)


def _table(file: File) -> Sheet:
    opened = open_file(file)
    if isinstance(opened, (JsonFile, JsonLines)):
        raise InputError(f"{file.name} is JSON, but a code map is a table with the columns `code` and `group`")
    return opened.sheet() if isinstance(opened, ParquetFile) else opened[0]


def _table_rows(sheet: Sheet) -> Iterator[tuple[str, str, str, str]]:
    names = {name_key(column.name): column for column in sheet.frame}
    if not {"code", "group"} <= names.keys():
        raise InputError(f"{sheet.name} needs the columns `code` and `group`, and may have `kind`")
    spellings: dict[str, str] = {}
    rows = zip(
        names["code"], names["group"], names["kind"].fill_null("") if "kind" in names else repeat(""), strict=False
    )
    for row, (code, group, given) in enumerate(rows):
        if not code or not group or len(group) > limits.NAME_LENGTH or name_key(given) not in _KINDS:
            raise InputError(f"{sheet.place(row)}: needs a code, a group, and as its kind dx, pr or nothing")
        kind, group = _KINDS[name_key(given)], spellings.setdefault(name_key(group), group)
        yield sheet.place(row), kind, code, f"{kind} {group}".strip()
