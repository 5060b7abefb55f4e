"""What becomes of a raw code under a code map and a study's frame, alike in training and at lookup."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from app.ingest.codes.maps import CodeMap
from app.ingest.values.spelling import name_key
from models.data.study_frame import REQUIRED_CODE, ZERO_CODE, Frame


class CodeUse(NamedTuple):
    features: list[str]  # the code's groups, or else the code; without those that the frame leaves out
    anchors: list[str]  # those that stand beside it


class _Patterns:
    def __init__(self, patterns: tuple[str, ...]) -> None:
        keys = [_key(pattern) for pattern in patterns]
        self._whole = {key for key in keys if not key.endswith("*")}
        self._starts = tuple(key[:-1] for key in keys if key.endswith("*"))

    def match(self, *names: str) -> bool:
        if not self._whole and not self._starts:
            return False
        return any(key in self._whole or key.startswith(self._starts) for key in _spellings(names))


class CodeRules:
    def __init__(self, code_map: CodeMap | None, frame: Frame) -> None:
        self.code_map, self.frame = code_map, frame
        self._included, self._excluded = _Patterns(frame.include_codes), _Patterns(frame.exclude_codes)
        self._anchors = {ZERO_CODE: _Patterns(frame.zero_codes), REQUIRED_CODE: _Patterns(frame.required_codes)}

    def apply(self, code: str) -> CodeUse:
        """A code goes by its own name and by those of its groups. Raises ValueError as `groups_of` does."""
        groups = self.groups_of(code) or [code]
        anchors = [anchor for anchor, patterns in self._anchors.items() if patterns.match(code, *groups)]
        return CodeUse([group for group in groups if self.keeps(code, group)], anchors)

    def groups_of(self, code: str) -> list[str]:
        """Raises ValueError if the map cannot tell a diagnosis from a procedure."""
        return self.code_map.groups_of(code) if self.code_map else []

    def keeps(self, *names: str) -> bool:
        return (not self.frame.include_codes or self._included.match(*names)) and not self.excludes(*names)

    def excludes(self, *names: str) -> bool:
        return self._excluded.match(*names)

    def unmatched(self, names: Iterable[str]) -> dict[str, list[str]]:
        """The entries of the frame's two lists that match none of these names."""
        keys = sorted(_spellings(names))

        def matches(entry: str) -> bool:
            start = _key(entry).removesuffix("*")
            place = bisect_left(keys, start)
            return place < len(keys) and (
                keys[place] == start or (_key(entry) != start and keys[place].startswith(start))
            )

        lists = {"include_codes": self.frame.include_codes, "exclude_codes": self.frame.exclude_codes}
        return {field: [entry for entry in entries if not matches(entry)] for field, entries in lists.items()}


def _spellings(names: Iterable[str]) -> Iterable[str]:
    """With and without the system or kind before the colon."""
    return (part for key in map(_key, names) for part in (key, key.partition(":")[2]) if part)


def _key(name: str) -> str:
    return name_key(name).replace(".", "")
