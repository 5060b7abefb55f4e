"""Units of measure: the part of UCUM that laboratories use, and their usual other spellings."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

_TERM = re.compile(r"(/?)((?:\{[^}]*\}|\[[^\]]*\]|\d\.\d|[^./])+)")
_POWER_OF_TEN = re.compile(r"x?10[*^e](-?\d\d?)")
_DIVISOR = re.compile(r"/\(([^()/]*)\)")
_MULTIPLE = re.compile(r"([1-9]\d{0,5})([A-Za-z]*)")  # as in /24h and /100mL
_WORDS_ONLY = re.compile(r"\{[^\d}]*\}")  # {beats} is a remark, but {1.73_m2} makes another quantity
_PREFIXES = {"": 0, "k": 3, "d": -1, "c": -2, "m": -3, "u": -6, "mc": -6, "n": -9, "p": -12, "f": -15}
_METRIC = {"g": "g", "l": "l", "m": "m", "mol": "mol", "eq": "eq", "osm": "osm", "s": "s", "pa": "pa", "u": "u"}
_METRIC |= {"iu": "iu", "[iu]": "iu", "[u]": "u"}
_OTHERS = {
    spelling: (dimension, Fraction(size))
    for spellings, dimension, size in (
        ("[lb_av] [lb_us] lb lbs", "g", "453.59237"),
        ("gram grams", "g", 1),
        ("unit units", "u", 1),
        ("[oz_av] oz", "g", "28.349523125"),
        ("[in_i] [in_us] in inch inches", "m", "0.0254"),
        ("[ft_i] ft", "m", "0.3048"),
        ("mm3", "l", "1e-6"),
        ("cm3 cc", "l", "1e-3"),
        ("sec", "s", 1),
        ("min", "s", 60),
        ("h hr hrs hour hours", "s", 3600),
        ("d day days", "s", 86400),
        ("wk", "s", 604800),
        ("mo", "s", 2629800),
        ("a yr years", "s", 31557600),
        ("mm[hg] mmhg", "pa", "133.322"),
        ("cm[h2o] cmh2o", "pa", "98.0665"),
        ("kat", "u", "6e7"),
        ("ukat", "u", 60),
        ("% percent", "%", 1),
        ("1 beats breaths cells #", "", 1),
        ("k thou", "", 1000),
    )
    for spelling in spellings.split()
}


class _Scale(NamedTuple):
    # Above and below the stroke. Nothing cancels: mmol/mol and % of HbA1c are not multiples of each other.
    dimension: tuple[tuple[str, ...], tuple[str, ...]]
    size: Fraction
    zero: Fraction = Fraction(0)


_DEGREES = (("degrees",), ())
_WHOLE_UNITS = {
    **dict.fromkeys(("cel", "[degc]", "°c", "degc", "c"), _Scale(_DEGREES, Fraction(1))),
    **dict.fromkeys(("[degf]", "°f", "degf", "f"), _Scale(_DEGREES, Fraction(5, 9), Fraction(-160, 9))),
    "k": _Scale(_DEGREES, Fraction(1), Fraction("-273.15")),
    "bpm": _Scale(((), ("s",)), Fraction(1, 60)),
}
# Here a capital is a prefix of its own. Elsewhere, capitals throughout only stand for small letters, as in MG/DL.
_CAPITALS = dict.fromkeys(("MU", "M[U]"), "10*6.u") | dict.fromkeys(("MIU", "M[IU]", "M[iU]"), "10*6.iu")
_COUNTS = {"G/L": "10*9/L", "G/l": "10*9/L", "T/L": "10*12/L", "T/l": "10*12/L", "M/uL": "10*6/uL", "M/UL": "10*6/uL"}
# Mega by the standard, but milli where a laboratory writes in capitals. It matches only itself.
_AMBIGUOUS = re.compile(r"M(U|\[I?U\])/[DM]?L")


def convert(value: float, from_unit: str | None, to_unit: str | None) -> float | None:
    """None if the units measure different things. Where either is not stated, the value stays as it is."""
    found = line(from_unit, to_unit) if from_unit and to_unit and from_unit != to_unit else (1, 0)
    if found is None:
        return None
    return value if found == (1, 0) else float(f"{value * found[0] + found[1]:.12g}")


@lru_cache(maxsize=4096)
def line(from_unit: str, to_unit: str) -> tuple[float, float] | None:
    """The slope and intercept that convert, if any do."""
    source, target = _scale(from_unit), _scale(to_unit)
    if source.dimension != target.dimension:
        return None
    return float(source.size / target.size), float((source.zero - target.zero) / target.size)


@lru_cache(maxsize=4096)
def is_unit(text: str) -> bool:
    """Whether it starts as a known unit does, so that mL/min/1.73m2 is one."""
    if len(text) > 40 or re.match(r"\d(?!0[*^eE]\d|/)", text):
        return False
    above, below = _scale(text).dimension
    unknown = [dimension.startswith("?") for dimension in above or below]
    return bool(unknown) and not any(unknown)


def _scale(unit: str) -> _Scale:
    text = "".join(unit.split()).replace("\N{MICRO SIGN}", "u").replace("\N{GREEK SMALL LETTER MU}", "u")
    if whole := _WHOLE_UNITS.get(text.lower()):
        return whole
    terms = _TERM.findall(_plainly(text))
    if len(terms) > 6 or _AMBIGUOUS.fullmatch(text):
        return _Scale(((text,), ()), Fraction(1))
    size = Fraction(1)
    above, below = list[str](), list[str]()
    for stroke, term in terms:
        dimension, factor = _term(_WORDS_ONLY.sub("", term) or "1")
        size = size / factor if stroke else size * factor
        if dimension:
            (below if stroke else above).append(dimension)
    return _Scale((tuple(sorted(above)), tuple(sorted(below))), size)


def _plainly(unit: str) -> str:
    """Without brackets, and without capitals that only shout."""
    head, stroke, rest = _COUNTS.get(unit, unit).partition("/")
    # In capitals, MIU/L and MIU/ML are a hormone's milli-units.
    if head in _CAPITALS and not (head == "MIU" and rest in ("L", "DL", "ML")):
        head = _CAPITALS[head]
    plain = head + stroke + rest
    plain = plain.lower() if unit.isupper() else plain
    return _DIVISOR.sub(lambda inside: "".join(f"/{term}" for _, term in _TERM.findall(inside[1])), plain)


def _term(term: str) -> tuple[str, Fraction]:
    """An unknown one is a dimension of its own, so it matches only itself."""
    if power := _POWER_OF_TEN.fullmatch(term.lower()):
        return "", Fraction(10) ** max(-20, min(20, int(power[1])))
    if known := _OTHERS.get(term.lower()):
        return known
    if multiple := _MULTIPLE.fullmatch(term):
        quantity, size = _term(multiple[2] or "1")
        return quantity, size * int(multiple[1])
    for prefix, exponent in _PREFIXES.items():
        if term.replace("K", "k").startswith(prefix) and (dimension := _METRIC.get(term[len(prefix) :].lower())):
            return dimension, Fraction(10) ** exponent
    return f"?{term.lower()}", Fraction(1)
