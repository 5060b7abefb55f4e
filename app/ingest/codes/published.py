"""AHRQ's CCSR for ICD-10, and the general equivalence mappings (GEMs) between ICD-9 and ICD-10, as published."""

import re
from collections import defaultdict
from typing import NamedTuple

from app.errors import InputError
from app.ingest.codes.maps import Scenarios
from app.ingest.formats.archives import File
from app.ingest.formats.csv import decode
from app.ingest.formats.sheet import Sheet
from app.ingest.values.spelling import name_key

_CCSR_SYSTEMS = {"icd-10-cm code": "icd10cm", "icd-10-pcs": "icd10pcs", "icd-10-pcs code": "icd10pcs"}
_CCSR_CATEGORY = re.compile(r"ccsr category( \d)?|prccsr")  # not the default ones, which are for a principal diagnosis
_CATEGORY = re.compile(r"[A-Z]{3}\d{3}")

_FIELD = re.compile(r'[^\s,;|"]+')
_GEM_START = re.compile(r"\W*(icd\w+\W+(icd\w+|pcs)\W+flags|\w*\d\w* +\w+ +[01]{3}\d\d\s)", re.IGNORECASE)
_FLAGS = re.compile(r"[01]{3}\d\d")  # approximate, no map, combination, scenario and choice list
_ICD9 = re.compile(r"\d{3,5}|V\d{2,4}|E\d{3,4}")
_PCS_LENGTH, _LONGEST_ICD9_PROCEDURE = 7, 4


class Ccsr(NamedTuple):
    system: str
    categories: dict[str, list[str]]
    labels: dict[str, str]


class Gem(NamedTuple):
    system: str  # of the codes that it translates
    equivalents: dict[str, Scenarios]


def read_ccsr(sheet: Sheet) -> Ccsr | None:
    """None for another table."""
    columns = {name_key(name).strip("' "): cells for name, cells in sheet.columns.items()}
    code_column = next((name for name in columns if name in _CCSR_SYSTEMS), None)
    category_columns = sorted(filter(_CCSR_CATEGORY.fullmatch, columns))
    if not code_column or not category_columns:
        return None

    def texts(name: str) -> list[str]:
        if name not in columns:
            return [""] * len(sheet)
        return columns[name].labels.str.strip_chars("' ").gather(columns[name].index).to_list()

    codes, categories, labels = texts(code_column), defaultdict[str, list[str]](list), {}
    for name in category_columns:
        for row, (code, category, label) in enumerate(
            zip(codes, texts(name), texts(f"{name} description"), strict=True)
        ):
            if not category and name != category_columns[0]:
                continue
            if not code or not _CATEGORY.fullmatch(category):
                raise InputError(f"{sheet.place(row)}: needs a code, and CCSR categories such as DIG001")
            categories[code.replace(".", "").upper()].append(f"CCSR {category}")
            labels[f"CCSR {category}"] = label
    return Ccsr(_CCSR_SYSTEMS[code_column], categories, labels)


def is_gem(file: File) -> bool:
    # Without its zeros, the start of UTF-16 reads as that of UTF-8.
    return bool(_GEM_START.match(file.content[:400].replace(b"\0", b"").decode("ascii", "ignore")))


def read_gem(file: File) -> Gem:
    """The text file of CMS or the CSV of NBER, for diagnoses or procedures, in either direction."""
    rows = []
    for number, line in enumerate(decode(file).splitlines(), 1):
        fields = _FIELD.findall(line.upper())[:3]
        if not fields or fields[-1] == "FLAGS":
            continue
        if len(fields) < 3 or not _FLAGS.fullmatch(fields[2]):
            raise InputError(
                f"{file.name}, line {number}: needs two codes and five flags; a spreadsheet drops their leading zeros"
            )
        if fields[2][1] == "0":  # or else the code has no equivalent
            rows.append(fields)
    choices = defaultdict[str, dict[str, dict[str, list[str]]]](dict)
    for source, target, (*_, scenario, part) in rows:
        choices[source].setdefault(scenario, {}).setdefault(part, []).append(target)
    equivalents = {code: [list(parts.values()) for parts in own.values()] for code, own in choices.items()}
    return Gem(_source_system([row[0] for row in rows], [row[1] for row in rows], file.name), equivalents)


def _source_system(sources: list[str], targets: list[str], file: str) -> str:
    from_icd9, to_icd9 = (all(map(_ICD9.fullmatch, codes)) for codes in (sources, targets))
    if from_icd9 == to_icd9:
        raise InputError(f"{file}: one column must hold ICD-9 codes, with their leading zeros, and one ICD-10 codes")
    icd9, icd10 = (sources, targets) if from_icd9 else (targets, sources)
    if set(map(len, icd10)) == {_PCS_LENGTH} and max(map(len, icd9)) <= _LONGEST_ICD9_PROCEDURE:
        return "icd9proc" if from_icd9 else "icd10pcs"
    return "icd9cm" if from_icd9 else "icd10cm"
