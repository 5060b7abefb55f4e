"""Gathering raw codes into groups, with diagnoses and procedures kept apart."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from pydantic import BaseModel

from app.ingest.codes import hierarchy
from app.ingest.codes.hierarchy import RollUp
from app.ingest.codes.icd import (
    DIGITS_BEFORE_DOT,
    OTHER_VERSION,
    VERSIONS,
    Code,
    CodeKind,
    IcdVersion,
    classify,
    plain_code,
)
from app.ingest.values.spelling import name_key

# A code of one ICD version in the other: any of some scenarios, each with all of its parts, each any of its codes.
Scenarios = list[list[list[str]]]

ANY_KIND = ""
_ICD9_KINDS = {"icd9cm": "dx", "icd9proc": "pr"}
_SHORTEST_STEM = 3


class CodeMap(BaseModel):
    # For diagnoses (`dx`), procedures (`pr`) and codes of any kind (empty), the group of each plain code.
    groups: dict[str, dict[str, str]] = {}
    # These two go by system and code.
    categories: dict[str, dict[str, list[str]]] = {}  # CCSR's, of which a code may have several
    equivalents: dict[str, dict[str, Scenarios]] = {}
    labels: dict[str, str] = {}  # of the categories

    # A job adds these.
    bare_kind: CodeKind | None = None
    usual_version: IcdVersion | None = None
    roll_up: RollUp | None = None

    @cached_property
    def _stems(self) -> dict[str, dict[str, str]]:
        """A shortened ICD code has a group if all the codes below it share one."""
        stems: dict[str, dict[str, str]] = {}
        for kind in self.groups.keys() & DIGITS_BEFORE_DOT:
            below = defaultdict(set)
            for code, group in self.groups[kind].items():
                for length in range(DIGITS_BEFORE_DOT[kind], len(code)):
                    below[code[:length]].add(group)
            stems[kind] = {stem: groups.pop() for stem, groups in below.items() if len(groups) == 1}
        return stems

    @cached_property
    def _sorted_codes(self) -> dict[str, list[str]]:
        return {system: sorted(codes) for system, codes in (self.equivalents | self.categories).items()}

    def groups_of(self, name: str) -> list[str]:
        """Empty for a code that the map lacks. Raises ValueError if it could be a diagnosis as well as a procedure."""
        goes_by_system = self.categories or self.equivalents or self.roll_up
        known = classify(name, self.bare_kind, self.usual_version) if goes_by_system else None
        if known and known[0] == "icd10" and (self.categories or self.equivalents):
            known = "icd10cm", known[1]  # the WHO's codes are stems of the American ones
        # Rows of the kind dx are ICD-9's then, where E860 is a poisoning and not a dehydration.
        is_translated = known and VERSIONS.get(known[0]) == 10 and known[0] in self.equivalents
        if group := self._group_in_table(":".join(known) if known and is_translated else name):
            return [group]
        if known is None:
            return []
        groups = self._categories_of(known) or self._translated(known)
        # What cannot be translated is unmapped. Only a chapter is the same in both versions.
        if not groups and (known[0] not in self.equivalents or self.roll_up == "chapter"):
            groups = self._ancestors(known)
        return _most_specific(groups)

    def _group_in_table(self, code: str) -> str | None:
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

    def _categories_of(self, known: Code) -> set[str]:
        table = self.categories.get(known[0], {})
        return _shared(set(table[code]) for code in self._at_or_below(known)) if table else set()

    def _translated(self, known: Code) -> set[str]:
        """The groups that the code has whichever of its equivalents is the true one."""
        system = known[0]
        if system not in self.equivalents or system in self.categories:
            return set()
        target = OTHER_VERSION[system]

        def of_equivalent(code: str) -> set[str]:
            group = self._group_in_table(f"{target}:{code}")
            return {group} if group else self._categories_of((target, code)) or self._ancestors((target, code))

        scenarios = (one for code in self._at_or_below(known) for one in self.equivalents[system][code])
        return _shared({group for part in parts for group in _shared(map(of_equivalent, part))} for parts in scenarios)

    def _ancestors(self, known: Code) -> set[str]:
        if self.roll_up:
            return set(filter(None, [hierarchy.roll_up(known, self.roll_up)]))
        # With equivalents alone, each code of the version that they lead to is a group of its own.
        is_target = OTHER_VERSION.get(known[0]) in self.equivalents
        return set(hierarchy.lineage(known)) if is_target and not (self.groups or self.categories) else set()

    def _at_or_below(self, known: Code) -> list[str]:
        """The code if it is listed, or else those that it is the stem of."""
        system, code = known
        codes = self._sorted_codes[system]
        below = codes[bisect_left(codes, code) : bisect_left(codes, f"{code}~")]
        return [code] if below[:1] == [code] else below if len(code) >= _SHORTEST_STEM else []


def _shared(groups: Iterable[set[str]]) -> set[str]:
    first, *others = list(groups) or [set()]
    return first.intersection(*others)


def _most_specific(groups: set[str]) -> list[str]:
    """Without an ICD code that is only the stem of another."""

    def is_stem(name: str) -> bool:
        return name.partition(":")[0] in VERSIONS and any(one != name and one.startswith(name) for one in groups)

    return sorted(name for name in groups if not is_stem(name))
