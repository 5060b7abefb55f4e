"""The dates and durations of Stata, SAS and SPSS: plain numbers, whose display format says what they count."""

import re
from typing import NamedTuple

import numpy as np

from app.ingest.values.cells import Cells
from models.numerics.arrays import Floats

_SECOND, _DAY = 1000, 86_400_000
_1960, _1582 = np.array(["1960-01-01", "1582-10-14"], "datetime64[ms]").astype(np.int64).tolist()
_LONGEST_DURATION = 10 * 365 * _DAY


class _Scale(NamedTuple):
    step: int  # in milliseconds
    origin: int | None  # a duration has none


_SAS_DATETIMES = r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(E|B|IS)8601(D[TNZX]|LX)|NLDATM\w*"
_SAS_DATES = (
    r"DATE|DAY|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|DOWNAME|JULDAY|JULIAN|PDJUL[GI]|MONNAME|MONTH|MONYY|YEAR"
    r"|QTRR?|WEEKDAT[EX]|WEEKDAY|(YY)?WEEK[UVW]|WORDDAT[EX]|YYMON|YYQZ|(E|B|IS)8601DA|NLDATE\w*|MINGUO|NENGO|H(EB)?DATE"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SAS = {
    _SAS_DATETIMES + r"|[A-Z]{3}DFDT": _Scale(_SECOND, _1960),
    _SAS_DATES: _Scale(_DAY, _1960),
    r"TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|(E|B|IS)8601(T[MZX]|LZ)|NLTIM\w*": _Scale(_SECOND, None),
}
_SPSS = {r"[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS": _Scale(_SECOND, _1582), r"[DM]?TIME": _Scale(_SECOND, None)}
_STATA = re.compile(r"%-?(?:t([cCdwmqhyb])|d)(.*)")
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6, "y": 12}


def as_times(numbers: Floats, display: str, reader: str) -> Cells | None:
    """None if the format is not one of time. A week, month, quarter or year is its first day."""
    if reader == "read_dta":
        return _stata_times(numbers, display)
    name = re.sub(r"\d*\.?\d*$", "", display.upper())
    scales = _SPSS if reader == "read_sav" else _SAS
    scale = next((scale for names, scale in scales.items() if re.fullmatch(names, name)), None)
    if scale is None:
        return None
    milliseconds = numbers * scale.step
    if scale.origin is not None:
        return Cells.of_dates(milliseconds + scale.origin)
    # A clock format may also show the time of day of a whole date.
    if (np.abs(milliseconds) > _LONGEST_DURATION).any():
        return Cells.of_dates(milliseconds + (_1582 if reader == "read_sav" else _1960))
    return Cells.of_durations(milliseconds)


def is_business_date(display: str) -> bool:
    """Stata counts these in a calendar that the file does not hold."""
    return display.replace("-", "", 1).startswith("%tb")


def _stata_times(numbers: Floats, display: str) -> Cells | None:
    match = _STATA.fullmatch(display)
    if match is None:
        return None
    period, details = match[1] or "d", match[2]
    if period in "cC":
        clock_only = details and not re.search(r"[CcYyNnDdJj]|[Mm]on", details)
        if clock_only and not (np.abs(numbers) > _LONGEST_DURATION).any():
            return Cells.of_durations(numbers)
        return Cells.of_dates(numbers + _1960)
    if period == "d":
        return Cells.of_dates(numbers * _DAY + _1960)
    if period == "w":  # a year has 52, the first of which starts on 1 January
        years, weeks = np.divmod(np.floor(numbers), 52)
        return Cells.of_dates(_month_starts(12 * years) + 7 * weeks * _DAY)
    periods = np.floor(numbers) - (1960 if period == "y" else 0)
    return Cells.of_dates(_month_starts(periods * _STATA_MONTHS[period]))


def _month_starts(months: Floats) -> Floats:
    """Of months since 1960, in milliseconds since 1970."""
    counts = np.clip(np.nan_to_num(months), -1e6, 1e6).astype(np.int64)
    starts = (np.datetime64("1960-01") + counts).astype("datetime64[ms]").astype(np.int64)
    return np.where(np.isnan(months), np.nan, starts)
