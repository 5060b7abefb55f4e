"""A table of names that comes with an upload: a label for each of some codes or columns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from app.ingest.codes.icd import KINDS, classify, plain_code, usual_version
from app.ingest.codes.systems import column_name
from app.ingest.formats.sheet import Sheet
from app.ingest.values.spelling import bare_name, name_key

# Most trusted first. Spaces, case and punctuation are ignored.
_NAMED = ("code", "icdcode", "itemid", "variable", "variablename", "column", "columnname", "field", "fieldname", "name")
_LABEL = ("label", "variablelabel", "fieldlabel", "display", "name", "title", "longtitle", "description")
_SYSTEM = ("system", "codesystem", "vocabularyid", "icdversion", "kind")
_MOST_COLUMNS = 8  # a wider table describes something else
_MOST_REPEATS = 5
_DIAGNOSIS_SYSTEMS = {"9": "icd9cm", "10": "icd10cm"}


class NameRow(NamedTuple):
    system: str
    code: str
    label: str


def is_name_table(sheet: Sheet) -> bool:
    """If it has no patient ids either. A column `label` that repeats a few values holds patients' classes."""
    named, label, _ = _key_columns(sheet)
    if not (named and label) or len(sheet.columns) > _MOST_COLUMNS:
        return False
    cells = next(cells for name, cells in sheet.columns.items() if name_key(name) == label)
    return bool(len(cells.labels) * _MOST_REPEATS >= cells.filled.sum())


def read_name_table(sheet: Sheet) -> list[NameRow]:
    named, label, system = _key_columns(sheet)
    return [
        NameRow(row.get(system, ""), row[named], row[label]) for row in sheet.rows() if {named, label} <= row.keys()
    ]


def _key_columns(sheet: Sheet) -> list[str]:
    """The name keys of the code's, the label's and the system's columns, or else empty."""
    free = {bare_name(name): name_key(name) for name in sheet.columns}
    return [next((free.pop(one) for one in usual if one in free), "") for usual in (_NAMED, _LABEL, _SYSTEM)]


def match_names(rows: Iterable[NameRow], names: Collection[str], warnings: list[str]) -> dict[str, str]:
    """The label of each of a dataset's names. Where a row could be about two codes, it names neither."""
    version = usual_version(names)

    def identity(name: str) -> str:
        known = classify(name, usual=version)
        return name_key(":".join(known) if known else name)

    identities = {name: identity(name) for name in names}
    meanings = defaultdict[str, set[str]](set)
    for name, own in identities.items():
        for spelling in _short_spellings(name, own):
            meanings[spelling].add(own)
    by_key = {name_key(name): own for name, own in identities.items()}
    present, offered, doubtful = set(by_key.values()), defaultdict[str, set[str]](set), set[str]()
    for system, code, label in rows:
        full = column_name(_DIAGNOSIS_SYSTEMS.get(system, system), code) if system else code
        meant = {by_key[name_key(full)]} if name_key(full) in by_key else set()
        if not meant and ":" in full:
            meant = {identity(full)} & present
        elif not meant:
            meant = meanings.get(name_key(code)) or meanings.get(f"dx:{plain_code('dx', code)}", set())
        for own in meant:
            offered[own].add(label)
        doubtful |= meant if len(meant) > 1 else set()
    doubtful |= {own for own, labels in offered.items() if len(labels) > 1}
    if doubtful:
        warnings.append(f"The table of names leaves {len(doubtful)} codes in doubt; give each row its `system`, once")
    elif not offered:
        warnings.append("The table of names holds none of the dataset's codes or columns")
    return {name: min(offered[own]) for name, own in identities.items() if own in offered and own not in doubtful}


def _short_spellings(name: str, identity: str) -> Iterator[str]:
    """Without a system. ICD-9's procedures have none, since most are also the number of a diagnosis."""
    system, _, code = identity.rpartition(":")
    if system in ("dx", "") or KINDS.get(system) == "dx":
        yield f"dx:{plain_code('dx', code)}"
    elif system not in ("pr", "icd9proc"):
        yield name_key(name).rpartition(":")[2]
