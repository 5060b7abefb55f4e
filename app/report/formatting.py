"""How the page, the figures and the spreadsheet show a number and a subtype's colour."""

import re
from collections.abc import Sequence

from models.evidence.findings import Count, Interval, Row

# Okabe and Ito's, which stay distinct under each kind of colour blindness.
_COLOURS: tuple[str, ...] = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")
_COLOURS += ("#882255", "#999999")  # from Tol's, so that ten subtypes differ too
_NOT_IN_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def colour(subtype: int) -> str:
    return _COLOURS[subtype % len(_COLOURS)]


def printable(text: str) -> str:
    """XML, and so SVG, Word and Excel, has no place for control characters."""
    return _NOT_IN_XML.sub(" ", text)


def dataset_title(name: str | None, dataset_id: str) -> str:
    return name or f"an upload without a name (id {dataset_id})"


def number(value: float, zeros: bool = False) -> str:
    """Three significant digits, with an exponent only for the very large and the very small."""
    if 99.95 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if zeros and value else f"{value:.3g}"


def numbered(subtypes: Sequence[object]) -> str:
    """As in "Subtypes 0, 1 and 3"."""
    *others, last = map(str, subtypes)
    return f"Subtypes {', '.join(others)} and {last}" if others else f"Subtype {last}"


def percent(share: float) -> str:
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.0095 else f"{share:.0%}"


def percents(interval: Interval) -> str:
    low, high = interval
    return f"{low:.1%} to {high:.1%}" if high - low < 0.03 else f"{percent(low)} to {percent(high)}"


def count(patients: Count) -> str:
    if patients.exact is not None:
        return f"{patients.exact:,}"
    return f"<{patients.at_most + 1}" if patients.at_least == 1 else f"{patients.at_least:,} to {patients.at_most:,}"


def count_and_share(patients: Count, total: int) -> str:
    return count(patients) + (f" ({percent(patients.exact / total)})" if patients.exact and total else "")


def effect(row: Row) -> str:
    if row.effect is not None:
        return f"{row.effect:.2f}"
    if row.effect_range:
        return "{:.2f} to {:.2f}".format(*row.effect_range)
    return "withheld" if row.banded or row.partial else ""


def ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else number(value)


def p_value(p: float | None, bound: bool = False) -> str:
    """With `bound`, only the band that ends at `p` is known."""
    if p is None:
        return ""
    if p <= 0.001:
        return "<0.001"
    if bound:
        return f"<{p:g}" if p < 1 else ">0.05"
    return f"{p:#.2g}"


def p_is(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:#.2g}"
