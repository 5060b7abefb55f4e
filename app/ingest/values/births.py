"""Dates of birth, which cannot lie after a patient's records."""

import re
import time

import numpy as np

from app.ingest.assembly.distinct_values import DistinctValues
from app.ingest.assembly.source import Notes
from app.ingest.values.spelling import words
from app.ingest.values.times import milliseconds_in
from models.data.cohort import TimeUnit
from models.numerics.arrays import Floats

_BIRTH = re.compile(r"(^|_)(dob|birth_?(date|day|dt|datetime)|date_?of_?birth)($|_)|^(birth|born)$")


def is_birth(name: str) -> bool:
    return bool(_BIRTH.search(words(name)))


def possible_births(
    entries: DistinctValues, births: Floats, last_visits: Floats, unit: TimeUnit, notes: Notes
) -> Floats:
    """Both arrays go by cell. A year of four digits may lie in the future, since exports shift dates."""
    step = milliseconds_in(unit)
    two_digits = ~entries.labels.str.contains(r"\d{4}").to_numpy()[entries.index]
    late = two_digits & (births > np.where(np.isnan(last_visits), time.time() * 1000 / step, last_visits))
    moments = (births[late] * step).round().astype(np.int64).astype("datetime64[ms]")
    months = moments.astype("datetime64[M]")
    births = births.copy()
    births[late] = (months - np.timedelta64(100, "Y") + (moments - months)).astype(np.int64) / step
    # A day's grace, since a visit may have no clock time.
    if (impossible := births > last_visits + milliseconds_in("days") / step).any():
        notes.drop("birth date after the patient's last visit", int(impossible.sum()))
        notes.warnings.append(
            f"{entries.place(int(np.argmax(impossible)))} is the first birth date after its patient's last visit; "
            "these count as missing"
        )
    return np.where(impossible, np.nan, births)
