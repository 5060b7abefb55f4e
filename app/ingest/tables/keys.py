"""Which columns of a table hold the patient, the time, the code and its value."""

from collections.abc import Iterable
from typing import NamedTuple

from app.ingest.assembly.source import Layout
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.tables.time_columns import holds_clock_times
from app.ingest.values.spelling import bare_name, name_key
from app.ingest.values.times import DATE_LIKE

# Most trusted first. Spaces, case and punctuation are ignored.
_PATIENT = (
    *("patientid", "subjectid", "personid", "participantid", "usubjid", "subjid", "patid", "ptid", "patientnbr"),
    *("patientnumber", "patientno", "patient", "subject", "mrn", "pid", "id", "recordid"),
)
_TIME = ("time", "visittime", "visitdate", "charttime", "eventtime", "eventdate", "testtime", "timestamp", "datetime")
_DAY = ("visitdate", "eventdate", "date", "chartdate", "encounterdate", "day")
_CLOCK = ("time", "visittime", "charttime", "eventtime", "testtime", "timeofday", "clock", "hour")
_VALUE = ("value", "numericvalue", "valuenum", "result", "resultvalue", "labvalue")
_UNIT = ("unit", "units", "valueuom", "uom")
_SYSTEM = ("codesystem", "system", "vocabularyid", "icdversion")
# These can as well be features of a table, so they count only where patients have several rows.
PERHAPS_TIME = ("date", "chartdate", "encounterdate", "day", "days", "hour", "hours", "week", "weeks", "months")
_PERHAPS_CODE = (
    *("parameter", "variable", "test", "event", "itemid", "concept", "icdcode", "diagnosis", "feature"),
    *("testname", "testcode", "resultname", "labname", "lab", "analyte", "loinc", "loinccode"),
    *("measure", "measurement"),
)


class KeyColumns(NamedTuple):
    patient: str | None
    time: str | None
    code: str | None = None
    value: str | None = None
    unit: str | None = None
    system: str | None = None
    clock: str | None = None  # the time of day, where `time` has only the day

    @property
    def layout(self) -> Layout:
        return "events" if self.code else "visits" if self.time else "table"


def find_keys(sheet: Sheet, options: ReadOptions) -> KeyColumns:
    """An option names its column in the files that have it. The other files go by the usual names."""
    by_key = {name_key(name): name for name in sheet.columns}
    given = (options.patient_column, options.time_column, options.code_column, options.value_column)
    patient, time, code, value = (by_key.get(name_key(name or "")) for name in given)
    roles = options.roles()
    free = {
        bare_name(name): name
        for key, name in reversed(by_key.items())
        if key not in roles and name not in (patient, time, code, value)
    }

    def first(candidates: Iterable[str]) -> str | None:
        return next((free[candidate] for candidate in candidates if candidate in free), None)

    patient = patient or first(_PATIENT)
    if options.layout == "table":
        return KeyColumns(patient, None)
    if patient is None:
        return KeyColumns(None, time or first(_TIME), code)
    repeats = sheet.columns[patient].labels.n_unique() < len(sheet)
    time = time or first(_TIME) or first(name for name in PERHAPS_TIME if repeats or name in options.time_names)
    time, clock = _day_and_clock(sheet, time, free) if time else (None, None)
    if options.layout == "visits":
        return KeyColumns(patient, time, clock=clock)
    value = value or first(_VALUE)
    code = code or first(["code"])
    system = first(_SYSTEM)
    others = sheet.columns.keys() - {patient, time, clock}
    if code is None and repeats and (value or system or len(others) == 1):
        code = first(_PERHAPS_CODE)
    if code is None:
        return KeyColumns(patient, time, clock=clock)
    unit = sheet.find(options.unit_column) or first(_UNIT)
    return KeyColumns(patient, time, code, value, unit if value else None, system, clock)


def _day_and_clock(sheet: Sheet, time: str, free: dict[str, str]) -> tuple[str, str | None]:
    """`time` may be either half of a time that stands in two columns."""
    name = bare_name(time)

    def partners(*candidates: str) -> list[str]:
        return [free[one] for one in candidates if one in free and one != name]

    days, clocks = partners(name.replace("time", "date"), *_DAY), partners(name.replace("date", "time"), *_CLOCK)
    if (days or clocks) and holds_clock_times(sheet.columns[time]):
        day = next((one for one in days if sheet.columns[one].labels.str.contains(r"\d").any()), None)
        return (day, time) if day else (time, None)
    if name in _DAY or "date" in name or (clocks and sheet.columns[time].labels.str.contains(DATE_LIKE).any()):
        return time, next((one for one in clocks if holds_clock_times(sheet.columns[one])), None)
    return time, None
