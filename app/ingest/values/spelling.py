"""When two spellings mean the same name, level, yes, no or missing value."""

import re
import unicodedata

FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0) | dict.fromkeys(("0", "false", "f", "no", "n"), 0.0)
FLAG_LETTERS = ({"t", "f"}, {"y", "n"})  # without its partner, such a letter may be a sex or a stage

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "missing", "?", ".", "--", "___"}
    | {"#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?", "\N{EN DASH}", "\N{EM DASH}"}
)

# Matched against a name's words.
DATE_NAME = re.compile(r"(^|_)(date|dob|dod|datetime|(birth|visit|exam|admit|start|end|lab|event)date)($|_|\d)")

_BIRTH_WORDS = frozenset(("dob", "birth", "birthdate", "birthday", "born", "dateofbirth"))
_PADDED_WHOLE = re.compile(r"(-?\d+)[.,]0+")
_SEPARATORS = re.compile(r"[\W_]+")


def name_key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def level_key(level: str) -> str:
    """Also makes `1.0` the level `1`. Leading zeros stay, since they tell codes apart."""
    key = name_key(level)
    whole = _PADDED_WHOLE.fullmatch(key)
    return whole[1] if whole else key


def words(name: str) -> str:
    """`Patient ID`, `patientId` and `PATIENT_ID` all give `patient_id`."""
    return _SEPARATORS.sub("_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").casefold()


def names_birth(name: str) -> bool:
    return not _BIRTH_WORDS.isdisjoint(words(name).split("_"))


def bare_name(name: str) -> str:
    return words(name).replace("_", "")
