"""Labels: what people call a code, a column or a level, such as "Bilirubin" for `loinc:1975-2`.

A reader hands them to `Notes.labels`, a whole dictionary if it likes. A dataset keeps those of its own columns, and a
model those of its inputs, so a label goes as far as its code and no further. No label changes how data is read.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from app.ingest.values.spelling import name_key
from models.data.table import Column

LONGEST_LABEL = 200


class LabelCollector:
    def __init__(self) -> None:
        self._offered = defaultdict[str, Counter[str]](Counter)

    def add(self, name: str, label: str | None, count: int = 1) -> None:
        """`name` is a column's, a level's or a code's as the dataset spells it, such as `icd9cm:4019`."""
        if label:
            self._offered[name_key(name)][label] += count

    def add_all(self, names: Iterable[str | None], labels: Iterable[str | None]) -> None:
        for name, label in zip(names, labels, strict=True):
            if name:
                self.add(name, label)

    def find(self, name: str) -> str | None:
        """The commonest, whatever the order of the files."""
        offered = self._offered.get(name_key(name))
        if not offered:
            return None
        label = _as_one_line(min(offered, key=lambda label: (-offered[label], label)))
        return label if label and name_key(label) != name_key(name) else None

    def among(self, names: Iterable[str]) -> dict[str, str]:
        return {name: label for name in names if (label := self.find(name))}


def qualified_label(qualifier: str, label: str | None) -> str | None:
    """Such as "Aspirin (allergy)"."""
    words = qualifier.replace("_", " ")
    return label if not label or words in label.lower() else f"{label} ({words})"


def labels_of(columns: Iterable[Column], labels: Mapping[str, str]) -> dict[str, str]:
    """Only those of these columns and their levels."""
    return {name: labels[name] for column in columns for name in (column.name, *column.levels) if name in labels}


def _as_one_line(text: str) -> str:
    line = " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
    return line if len(line) <= LONGEST_LABEL else f"{line[: LONGEST_LABEL - 1]}…"
