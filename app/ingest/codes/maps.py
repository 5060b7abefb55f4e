"""Gathering raw codes into groups, with diagnoses and procedures kept apart."""

from collections import defaultdict
from functools import cached_property
from typing import Literal

from pydantic import BaseModel

from app.ingest.values.spelling import name_key

CodeKind = Literal["dx", "pr"]

ANY_KIND = ""
_ICD9_KINDS = {"icd9cm": "dx", "icd9proc": "pr"}
_DIGITS_BEFORE_DOT = {"dx": 3, "pr": 2}


class CodeMap(BaseModel):
    """For diagnoses (`dx`), procedures (`pr`) and codes of any kind (empty), the group of each plain code."""

    groups: dict[str, dict[str, str]]
    bare_kind: CodeKind | None = None

    @cached_property
    def _stems(self) -> dict[str, dict[str, str]]:
        """A shortened ICD code has a group if all the codes below it share one."""
        stems: dict[str, dict[str, str]] = {}
        for kind in self.groups.keys() & _DIGITS_BEFORE_DOT:
            below = defaultdict(set)
            for code, group in self.groups[kind].items():
                for length in range(_DIGITS_BEFORE_DOT[kind], len(code)):
                    below[code[:length]].add(group)
            stems[kind] = {stem: groups.pop() for stem, groups in below.items() if len(groups) == 1}
        return stems

    def group_of(self, code: str) -> str | None:
        """Raises ValueError if the code could be a diagnosis as well as a procedure."""
        prefix, _, bare = name_key(code).rpartition(":")
        if group := self._find(ANY_KIND, code) or self._find(ANY_KIND, bare):
            return group
        if kind := _ICD9_KINDS.get(prefix, prefix) or self.bare_kind:
            return self._find(kind, bare)
        diagnosis, procedure = self._find("dx", bare), self._find("pr", bare)
        if diagnosis and procedure:
            if "." not in bare:
                raise ValueError("could be a diagnosis or a procedure; write dx: or pr: before it")
            return procedure if bare.index(".") <= 2 else diagnosis
        return diagnosis or procedure

    def _find(self, kind: str, code: str) -> str | None:
        plain = plain_code(kind, code)
        return self.groups.get(kind, {}).get(plain) or self._stems.get(kind, {}).get(plain)


def plain_code(kind: str, code: str) -> str:
    """Without its dot, and for ICD-9 with the leading zeros that spreadsheets lose."""
    head, _, tail = name_key(code).partition(".")
    return (head.zfill(_DIGITS_BEFORE_DOT.get(kind, 0)) if head.isdigit() else head) + tail
