"""What a report, an explanation or a card calls a column or a level: its label, where it has one."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from textwrap import shorten

# LOINC's property, as in [Mass/volume], and SNOMED's semantic tag.
_ASIDE = re.compile(
    r" \[[A-Z#][\w/ ]*\](?= |$)| \((disorder|finding|procedure|situation|qualifier value|regime/therapy|substance)\)$"
)

REPLICATED = {"replicated": "Replicated", "partial": "Partly replicated", "failed": "Not replicated"}


def spelled_out(labels: Mapping[str, str], name: str, level: str | None = None) -> str:
    """For a table, which has room for the whole label and the code."""
    label = labels.get(name)
    text = label or name
    if label and name.partition(":")[2].lower().split() != label.lower().split():
        text += f" ({name})"
    return text if level is None else f"{text}: {spelled_out(labels, level)}"


class Wording:
    def __init__(self, labels: Mapping[str, str], longest: int = 200) -> None:
        self._labels, self._longest = labels, longest

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Two codes never read alike: where their labels would, each shows its code."""
        texts = {name: self._cut(_ASIDE.sub("", label)) for name, label in self._labels.items()}
        uses = Counter(map(str.casefold, texts.values()))
        return {name: text if uses[text.casefold()] == 1 else f"{text} ({name})" for name, text in texts.items()}

    def of(self, name: str, level: str | None = None) -> str:
        text = self._texts.get(name, name)
        return text if level is None else f"{text}: {self.of_level(level)}"

    def of_level(self, level: str) -> str:
        return self._cut(_ASIDE.sub("", self._labels[level])) if level in self._labels else level

    def _cut(self, text: str) -> str:
        cut = shorten(text, self._longest, placeholder="…")
        return cut if cut != "…" else f"{text[: self._longest - 1]}…"


def pooled_note(floor: int) -> str:
    """For a curve of events."""
    return f"Straight lines stand in for the steps, so that each change is that of {floor} events or more."
