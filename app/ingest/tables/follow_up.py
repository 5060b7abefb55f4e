"""Telling a follow-up time from the time of a visit."""

from app.errors import InputError
from app.ingest.assembly.outcomes import names_event, outcome_warning
from app.ingest.assembly.source import Notes
from app.ingest.options import ReadOptions
from app.ingest.tables.layouts import KeyedSheet
from app.ingest.values.cells import is_missing
from app.ingest.values.numbers import plain_numbers
from app.ingest.values.spelling import name_key

_FEWEST_TIMES = 10


def without_follow_up_times(tables: list[KeyedSheet], options: ReadOptions, notes: Notes) -> list[KeyedSheet]:
    """Where a table's time is when follow-up ended, the table is static. Adds its outcomes to the options."""
    roles = options.roles()
    checked = []
    for table in tables:
        sheet, keys = table.sheet, table.keys
        if keys.time and not keys.code and _is_one_number_each(table, keys.time):
            events = [name for name in sheet.columns if name not in keys and names_event(name)]
            is_told = options.model_typed or name_key(keys.time) == name_key(options.time_column or "")
            if roles.get(name_key(keys.time)) == "outcome":
                table = table._replace(keys=keys._replace(time=None))
            elif events and not is_told:
                said = {*roles, *map(name_key, options.inputs)}
                found = [name for name in (keys.time, *events) if name_key(name) not in said]
                options.outcomes = options.outcomes + found
                notes.warnings += map(outcome_warning, found)
                table = table._replace(keys=keys._replace(time=None))
            elif not is_told and _may_pass_for_visits(table, keys.time, tables):
                raise InputError(
                    f"{sheet.name}: each patient has one row, so column '{keys.time}' may be a follow-up time; if so, "
                    "name it under `survival` or `outcomes`, or else as `time_column`"
                )
        checked.append(table)
    return checked


def _is_one_number_each(table: KeyedSheet, time: str) -> bool:
    """Numbers that differ between patients, and are too small to be dates."""
    sheet, patient = table.sheet, table.keys.patient
    if patient and len(sheet.columns[patient].labels) < len(sheet):
        return False
    cells = sheet.columns[time]
    numbers = cells.values("number", plain_numbers)[~is_missing(cells.labels)]
    return len(numbers) > 1 and bool((numbers < 1e7).mean() > 0.5)


def _may_pass_for_visits(table: KeyedSheet, time: str, tables: list[KeyedSheet]) -> bool:
    """Beside visits whose time has another name. With the same name, it is one more table of those visits."""
    names = {name_key(other.keys.time) for other in tables if other is not table and other.keys.time}
    return bool(names) and name_key(time) not in names and len(table.sheet.columns[time].labels) >= _FEWEST_TIMES
