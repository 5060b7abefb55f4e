"""Which of a concept's several codings names its column."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence

from app.ingest.codes.systems import is_standard, short_system, system_of
from app.ingest.standards.facts import Concept, History

# Vendors add these to different vital signs, and they name none of them.
GROUPING_CODES = frozenset(
    {"snomed:46680005", "snomed:75367002"}
    | {f"loinc:{code}" for code in ("8716-3", "85353-1", "74728-7", "34565-2", "85354-9", "55284-4", "35094-2")}
)


def find_grouping_codes(histories: Iterable[History]) -> frozenset[str]:
    """The usual ones, and any that two results of one moment share while their other standard codes differ."""
    found = set(GROUPING_CODES)
    for history in histories:
        beside = defaultdict[tuple[str | None, str], set[frozenset[str]]](set)
        for fact in history.facts:
            if fact.result is not None and len(fact.concept.names) > 1:
                standard = frozenset(filter(is_standard, fact.concept.names)) - GROUPING_CODES
                for name in fact.concept.names:
                    beside[fact.time, name].add(standard - {name})
        found.update(name for (_, name), others in beside.items() if _hold_rivals(others))
    return frozenset(found)


def _hold_rivals(codings: set[frozenset[str]]) -> bool:
    """Whether two of them have no code in common, although they use one system."""
    return any(
        one.isdisjoint(other) and not set(map(system_of, one)).isdisjoint(map(system_of, other))
        for one in codings
        for other in codings
    )


class CodingChooser:
    def __init__(
        self, systems: Sequence[str], knows: Callable[[str], bool], grouping: Container[str] = GROUPING_CODES
    ) -> None:
        """`systems` come before all others. `knows` says whether a model, if there is one, has met a name."""
        self._ranks = {short_system(system): rank for rank, system in enumerate(systems)}
        self._knows, self._grouping = knows, grouping

    def choose(self, concept: Concept) -> str | None:
        """None if it has only grouping codes."""
        names = sorted(concept.names, key=lambda name: self._ranks.get(system_of(name), len(self._ranks)))
        known = next(filter(self._knows, names), None)
        return known or next((name for name in names if name not in self._grouping), None)
