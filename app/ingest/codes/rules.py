"""What becomes of a raw code under a code map and a study's frame, alike in training and at lookup."""

from dataclasses import dataclass
from functools import cached_property

from app.ingest.codes.maps import CodeMap
from app.ingest.values.spelling import name_key
from models.data.study_frame import REQUIRED_CODE, ZERO_CODE, Frame


class _Patterns:
    def __init__(self, patterns: tuple[str, ...]) -> None:
        keys = [_key(pattern) for pattern in patterns]
        self._whole = {key for key in keys if not key.endswith("*")}
        self._starts = tuple(key[:-1] for key in keys if key.endswith("*"))

    def match(self, *names: str) -> bool:
        """With or without the system or kind before the colon."""
        keys = (part for key in map(_key, names) for part in (key, key.partition(":")[2]) if part)
        return any(key in self._whole or key.startswith(self._starts) for key in keys)


@dataclass(frozen=True)
class CodeRules:
    code_map: CodeMap | None
    frame: Frame

    @cached_property
    def _patterns(self) -> tuple[_Patterns, ...]:
        frame = self.frame
        return tuple(map(_Patterns, (frame.include_codes, frame.exclude_codes, frame.zero_codes, frame.required_codes)))

    def group_of(self, code: str) -> str | None:
        """Raises ValueError if the map cannot tell a diagnosis from a procedure."""
        return self.code_map.group_of(code) if self.code_map else None

    def keeps(self, *names: str) -> bool:
        """A code goes by its own name and by that of its group."""
        return (not self.frame.include_codes or self._patterns[0].match(*names)) and not self.excludes(*names)

    def excludes(self, *names: str) -> bool:
        return self._patterns[1].match(*names)

    def marks(self, *names: str) -> list[str]:
        """The anchors that stand beside this code."""
        marks = zip((ZERO_CODE, REQUIRED_CODE), self._patterns[2:], strict=True)
        return [mark for mark, patterns in marks if patterns.match(*names)]


def _key(name: str) -> str:
    return name_key(name).replace(".", "")
