"""Labels: what people call a code, a column or a level, such as "Bilirubin" for `loinc:1975-2`.

A reader hands them to `Notes.labels`, a whole dictionary if it likes. A dataset keeps those of its own columns, and a
model those of its inputs, so a label goes as far as its code and no further. No label changes how data is read.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from app.ingest.values.spelling import name_key
from models.data.table import Column

LONGEST_LABEL = 200


class Label(NamedTuple):
    text: str
    patients: int | None = None  # whose records hold this very text; None if it comes from a dictionary


class LabelCollector:
    """The user's label wins over a dictionary's, and that over the records'. Among several, the commonest does."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._listed = defaultdict[str, Counter[str]](Counter)
        self._recorded = defaultdict[str, Counter[str]](Counter)

    def add(self, name: str, label: str | None) -> None:
        """From a dictionary. `name` is a column's, a level's or a code's as the dataset spells it."""
        if label:
            self._listed[name_key(name)][label] += 1

    def add_all(self, names: Iterable[str | None], labels: Iterable[str | None]) -> None:
        for name, label in zip(names, labels, strict=True):
            if name:
                self.add(name, label)

    def add_recorded(self, name: str, label: str | None, patients: int) -> None:
        """From patients' own records, where someone may have typed it about one of them."""
        if label:
            offered = self._recorded[name_key(name)]
            offered[label] = max(offered[label], patients)  # two files may be of the same patients

    def add_given(self, labels: Mapping[str, str]) -> None:
        self._given |= {name_key(name): label for name, label in labels.items()}

    def find(self, name: str) -> Label | None:
        key = name_key(name)
        offered = self._listed.get(key) or self._recorded.get(key)
        if key in self._given:
            found = Label(self._given[key])
        elif offered:
            text = min(offered, key=lambda text: (-offered[text], text))
            found = Label(text, None if key in self._listed else offered[text])
        else:
            return None
        line = as_one_line(found.text)
        return found._replace(text=line) if line and name_key(line) != key else None

    def among(self, names: Iterable[str]) -> dict[str, Label]:
        return {name: label for name in names if (label := self.find(name))}


def qualified_label(qualifier: str, label: str | None) -> str | None:
    """Such as "Aspirin (allergy)"."""
    words = qualifier.replace("_", " ")
    return label if not label or words in label.lower() else f"{label} ({words})"


def labels_of(columns: Iterable[Column], labels: Mapping[str, str]) -> dict[str, str]:
    """Only those of these columns and their levels."""
    return {name: labels[name] for column in columns for name in (column.name, *column.levels) if name in labels}


def as_one_line(text: str) -> str:
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= LONGEST_LABEL else f"{line[: LONGEST_LABEL - 1]}…"
