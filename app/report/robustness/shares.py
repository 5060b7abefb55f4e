"""Shares of counts that may be known only as ranges."""

from app.report.formatting import percent
from models.evidence.findings import Count, Interval


def share_range(part: Count, rest: Count) -> Interval | None:
    """Of `part` among both. None if there is nobody."""
    if not part.at_least + rest.at_least:
        return None
    return part.at_least / (part.at_least + rest.at_most), part.at_most / (part.at_most + rest.at_least)


def share_text(shares: Interval | None) -> str:
    return " to ".join(dict.fromkeys(map(percent, shares or ())))
