"""What a name or a code means is worked out once, since a long record repeats a few of them thousands of times."""

from collections.abc import Callable
from typing import TypeVar

from app import limits

Meaning = TypeVar("Meaning")

_MOST_NAMES = 50_000


class Memo(dict[str, Meaning]):
    """Callers choose the names, so both their number and their length are bounded, which `lru_cache` cannot do."""

    def __init__(self, work_out: Callable[[str], Meaning]) -> None:
        self._work_out = work_out

    def __missing__(self, name: str) -> Meaning:
        meaning = self._work_out(name)
        if len(name) <= limits.NAME_LENGTH:
            if len(self) >= _MOST_NAMES:
                self.clear()
            self[name] = meaning
        return meaning
