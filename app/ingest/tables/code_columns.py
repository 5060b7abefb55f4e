"""Columns such as dx1 to dx25, whose cells are codes."""

import re
from collections import defaultdict

from app.ingest.assembly.source import Field
from app.ingest.values.spelling import FLAGS, MISSING, level_key, name_key, words
from models.data.table import ColumnType

_NUMBERED = re.compile(r"(.*?)_?\d*")
_KINDS = {
    "dx": re.compile(r"(i10_|icd_?\d*_)?(dx|diag|diagnosis|dgns)(_?(code|cd))?"),
    "pr": re.compile(r"(i10_|icd_?\d*_)?(pr|proc|procedure|prcdr)(_?(code|cd))?"),
}


def find_code_columns(fields: list[Field], types: dict[str, ColumnType]) -> dict[str, str]:
    """The prefix for each code column's codes, by name key. `types` is by name key too."""
    found = {}
    numbered = defaultdict[str, list[Field]](list)
    for field in fields:
        key, prefix = name_key(field.name), _prefix(field.name)
        if types.get(key) == "code":
            found[key] = prefix
        elif key not in types and prefix in _KINDS and key[-1].isdigit():
            numbered[prefix].append(field)
    # Without diagnoses beside them, pr1 and pr2 are as likely to be pulse rates.
    for prefix in _KINDS:
        group = numbered[prefix]
        if len(group) > 1 and (prefix == "dx" or "dx" in found.values()) and any(map(_holds_codes, group)):
            found |= {name_key(field.name): prefix for field in group}
    return found


def is_code(text: str) -> bool:
    return name_key(text) not in MISSING


def _prefix(name: str) -> str:
    match = _NUMBERED.fullmatch(words(name))
    stem = (match and match[1]) or name_key(name)
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(stem)), stem)


def _holds_codes(field: Field) -> bool:
    """Rather than flags, counts or grades."""
    keys = {level_key(text) for text in field.cells.labels if is_code(text)}
    return any(len(key) >= 3 and key not in FLAGS and any(map(str.isdigit, key)) for key in keys)
