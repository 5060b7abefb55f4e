"""Which columns of a table hold the patient, the time, the code and its value."""

from collections.abc import Iterable
from typing import NamedTuple

from app.ingest.options import DatasetOptions
from app.ingest.sheet import Sheet
from app.ingest.spelling import name_key, words

# Most trusted first. Spaces, case and punctuation are ignored.
_PATIENT = (
    *("patientid", "subjectid", "personid", "participantid", "usubjid", "subjid", "patid", "ptid", "patientnbr"),
    *("patientnumber", "patientno", "patient", "subject", "mrn", "pid", "id", "recordid"),
)
_TIME = ("time", "visittime", "visitdate", "charttime", "eventtime", "eventdate", "testtime", "timestamp", "datetime")
_VALUE = ("value", "numericvalue", "valuenum", "result", "resultvalue", "labvalue")
_UNIT = ("unit", "units", "valueuom", "uom")
_SYSTEM = ("codesystem", "system", "vocabularyid", "icdversion")
# These can as well be features of a table, so they count only where patients have several rows.
_PERHAPS_TIME = ("date", "chartdate", "encounterdate", "day", "days", "hour", "hours", "week", "weeks", "months")
_PERHAPS_CODE = (
    *("parameter", "variable", "test", "event", "itemid", "concept", "icdcode", "diagnosis", "feature"),
    *(
        "testname",
        "testcode",
        "resultname",
        "labname",
        "lab",
        "analyte",
        "loinc",
        "loinccode",
        "measure",
        "measurement",
    ),
)


class Keys(NamedTuple):
    patient: str | None
    time: str | None
    code: str | None = None
    value: str | None = None
    unit: str | None = None
    system: str | None = None


def find_keys(sheet: Sheet, options: DatasetOptions) -> Keys:
    """An option names its column in the files that have it. The other files go by the usual names."""
    by_key = {name_key(name): name for name in sheet.columns}
    given = (options.patient_column, options.time_column, options.code_column, options.value_column)
    patient, time, code, value = (by_key.get(name_key(name or "")) for name in given)
    roles = options.roles()
    free = {
        words(name).replace("_", ""): name
        for key, name in reversed(by_key.items())
        if key not in roles and name not in (patient, time, code, value)
    }

    def first(candidates: Iterable[str]) -> str | None:
        return next((free[candidate] for candidate in candidates if candidate in free), None)

    patient = patient or first(_PATIENT)
    if patient is None:
        return Keys(None, time or first(_TIME), code)
    repeats = len(sheet.columns[patient].labels) < len(sheet)
    time = time or first(_TIME) or (first(_PERHAPS_TIME) if repeats else None)
    value = value or first(_VALUE)
    code = code or first(["code"])
    system = first(_SYSTEM)
    if code is None and repeats and (value or system or len(sheet.columns) == 2 + bool(time)):
        code = first(_PERHAPS_CODE)
    if code is None:
        return Keys(patient, time)
    return Keys(patient, time, code, value, first(_UNIT) if value else None, system)
