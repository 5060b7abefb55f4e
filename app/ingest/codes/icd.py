"""Telling which ICD or ATC code a column's name holds, however the export spells it."""

import re
from collections.abc import Iterable
from typing import Literal

from app.ingest.values.spelling import name_key

Code = tuple[str, str]  # a short system name and a code
CodeKind = Literal["dx", "pr"]
IcdVersion = Literal[9, 10]

VERSIONS: dict[str, IcdVersion] = {"icd9cm": 9, "icd9proc": 9, "icd10cm": 10, "icd10": 10, "icd10pcs": 10}
SYSTEMS = {("dx", 9): "icd9cm", ("pr", 9): "icd9proc", ("dx", 10): "icd10cm", ("pr", 10): "icd10pcs"}
KINDS = {system: kind for (kind, _), system in SYSTEMS.items()} | {"icd10": "dx"}
OTHER_VERSION = {"icd9cm": "icd10cm", "icd10cm": "icd9cm", "icd9proc": "icd10pcs", "icd10pcs": "icd9proc"}
DIGITS_BEFORE_DOT = {"dx": 3, "pr": 2}

# Some codes, such as E8881 and V091, have a shape of both versions.
_SHAPES = {
    "icd9cm": re.compile(r"(\d{1,3}|v\d\d)(\.?\d{1,2})?|e(0[0-2]\d|030|[89]\d\d)(\.?\d)?"),
    "icd10cm": re.compile(r"(?!e9\d{2})[a-z]\d[\da-z](\.?[\da-z]{1,4})?"),
    "icd9proc": re.compile(r"\d{1,2}(\.?\d{1,2})?"),
    "icd10pcs": re.compile(r"[\da-hj-np-z]{7}"),
}
_ATC = re.compile(r"[a-z]\d\d[a-z]{2}(\d\d)?")
_BARE_DIAGNOSIS = re.compile(r"[a-z].*|\d{3}\.\d+")  # other numbers may be procedures, or no ICD codes at all
_NAMED_ICD = re.compile(r"(?P<head>(.*[^a-z])?icd.*?)[/:]+(?P<code>[^/:]+)")  # such as DIAGNOSIS//ICD//10//I10


def plain_code(kind: str, code: str) -> str:
    """Without its dot, and for ICD-9 with the leading zeros that spreadsheets lose."""
    head, _, tail = name_key(code).partition(".")
    return (head.zfill(DIGITS_BEFORE_DOT.get(kind, 0)) if head.isdigit() else head) + tail


def classify(name: str, bare_kind: CodeKind | None = None, usual: IcdVersion | None = None) -> Code | None:
    """None for another system, and for a code that could be of either version unless one is `usual`."""
    prefix, _, code = name_key(name).rpartition(":")
    if prefix in VERSIONS:
        return _plain(prefix, code)
    if prefix in ("atc", "ndc"):
        return prefix, code.upper()
    if not prefix and not bare_kind and _ATC.fullmatch(code):
        return "atc", code.upper()
    versions: tuple[IcdVersion, ...] = (9, 10)
    if named := _NAMED_ICD.fullmatch(name_key(name)):
        kind, code = "pr" if re.search("proc|pcs", named["head"]) else "dx", named["code"]
        stated = re.findall(r"\d+", named["head"])
        versions = tuple(version for version in versions if stated in ([], [str(version)]))
    else:
        kind = prefix or bare_kind or ("dx" if _BARE_DIAGNOSIS.fullmatch(code) else "")
    if kind not in DIGITS_BEFORE_DOT:
        return None
    fitting = [version for version in versions if _SHAPES[SYSTEMS[kind, version]].fullmatch(code)]
    version = fitting[0] if len(fitting) == 1 else usual
    return _plain(SYSTEMS[kind, version], code) if version in fitting else None


def version_of(name: str, bare_kind: CodeKind | None = None) -> IcdVersion | None:
    """Only where the name leaves no doubt. A bare C01 could be anyone's code."""
    is_marked = bare_kind or any(mark in name for mark in ":/.")
    code = classify(name, bare_kind) if is_marked else None
    return VERSIONS.get(code[0]) if code else None


def usual_version(names: Iterable[str], bare_kind: CodeKind | None = None) -> IcdVersion | None:
    """That of all the codes that show theirs, or None if they show both."""
    codes = filter(None, (classify(name, bare_kind) for name in names))
    shown = {VERSIONS[system] for system, _ in codes if system in VERSIONS}
    return shown.pop() if len(shown) == 1 else None


def _plain(system: str, code: str) -> Code:
    return system, plain_code(KINDS[system] if VERSIONS[system] == 9 else "", code).upper()
