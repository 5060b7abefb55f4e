"""What the standard formats have in common: dated facts, a birth, a sex and perhaps a death."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from app.ingest.codes.systems import ALLERGY, FAMILY_HISTORY, HISTORY
from app.ingest.values.spelling import MISSING

BIRTH_DATE, SEX, DEATH, FOLLOW_UP_END = "birth_date", "sex", "death", "follow_up_end"

AFTER_DEATH, TELLS_OF_DEATH, NO_TIME = "event at or after death", "event that tells of death", "event without a time"
NO_CODE, NO_VALUE, FREE_TEXT = "event without a code", "measurement without a value", "value that is free text"
NOT_FINITE, PLAIN_VISIT = "number that is not finite or is too large", "outpatient visit that says nothing more"

LARGEST_VALUE = 3.4e38  # of single precision

# Causes, dates, certificates and states of death.
DEATH_CODES = frozenset(
    (system, code)
    for system, codes in {
        "loinc": "69453-9 69409-1 79378-6 69449-7 81956-5 31211-6",
        "snomed": "308646001 419099009 419620001 371828006 184305005 399753006 26636000 95281009 9855000",
        "omop": "4216643 4306655 4205519 4317150 4321590 40771926 40771960",
        "icd9cm": "34882 7980 7981 7982 7989",
        "icd10cm": "G9382 R99",
        "icd10": "R960 R961 R98 R99 I461",
    }.items()
    for code in codes.split()
)
DEATH_NAMES = frozenset(f"{system}:{code}" for system, code in DEATH_CODES)
DEATH_WORDS = r"(?i)\b(died|dead|death|deceased|expired)\b"  # in a discharge status

# Questions whose answer is a code, of which one day can have several, and the qualifier that the answer gets.
HISTORY_QUESTIONS = {
    name: qualifier
    for qualifier, names in {
        FAMILY_HISTORY: "omop:4167217 omop:4210989 snomed:416471007 snomed:57177007 snomed:281666001 loinc:10157-6",
        HISTORY: "omop:1340204 omop:4214956 omop:4215685 snomed:417662000 snomed:416940007 loinc:11348-0",
        ALLERGY: "omop:439224 omop:43530807 snomed:416098002 snomed:609328004",
    }.items()
    for name in names.split()
}
# In the label of a question whose answer may tell of another's death.
RELATIVE_WORDS = (
    r"(?i)\b(family|relatives?|mother|father|parents?|siblings?|brother|sister|spouse|child|fetus|pregnancy)\b"
)

SEXES = {"f": "female", "female": "female", "m": "male", "male": "male", "o": "other", "other": "other"}

_SCORE = re.compile(r"([<>]=?)?\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)")
_LONGEST_LEVEL = 40

FactValue = float | bool | str


class Concept(NamedTuple):
    """Every coding means the concept, so a rule or a column may match any of them."""

    names: tuple[str, ...]  # the preferred first
    label: str | None = None

    @property
    def tells_of_death(self) -> bool:
        return not DEATH_NAMES.isdisjoint(self.names)


class Fact(Struct, frozen=True, gc=False):
    """Times are ISO 8601 in UTC, all of one width, so they compare as text."""

    time: str | None
    concept: Concept
    result: FactValue | Concept | None  # None for a plain code, such as a diagnosis
    unit: str | None
    recorded: str | None  # only if that was later than `time`
    kind: str  # the resource type

    @property
    def name(self) -> str:
        return self.concept.names[0]

    @property
    def values(self) -> tuple[FactValue | None, ...]:
        """A coded answer has one for each coding."""
        return self.result.names if isinstance(self.result, Concept) else (self.result,)

    @property
    def value(self) -> FactValue | None:
        return self.result.names[0] if isinstance(self.result, Concept) else self.result


@dataclass(slots=True)
class History:
    id: str
    birth_date: str | None = None
    sex: str | None = None
    dead: bool = False
    death_time: str | None = None
    dead_by: str | None = None  # later than `death_time` if that is only a year or a month
    last_seen: str = ""
    facts: list[Fact] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)  # resource types of which there may be more than `facts` holds
    has_malformed: bool = False  # at a lookup, whether a resource was dropped as such


def text_value(text: str) -> tuple[float | str | None, str]:
    """A score or a short answer, or else None and why. A score that is a bound comes with its sign."""
    text = text.strip()
    if score := _SCORE.fullmatch(text):
        number = float(score[2])
        return (number, score[1] or "") if abs(number) <= LARGEST_VALUE else (None, NOT_FINITE)
    if text.lower() in MISSING:
        return None, NO_VALUE
    return (text, "") if len(text) <= _LONGEST_LEVEL and text.isprintable() else (None, FREE_TEXT)
