"""REDCap's export. A row is an event or one repeat of a form, and each form has its own date or none."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.errors import InputError
from app.ingest.assembly.source import Notes, SourceTable
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.relational.columns import date_columns, earliest, named_in, source_of
from app.ingest.tables.content import has_value
from app.ingest.tables.keys import find_keys
from app.ingest.tables.layouts import without_margins
from app.ingest.tables.time_columns import read_times
from app.ingest.values.cells import Cells
from app.ingest.values.spelling import name_key, words
from app.ingest.values.times import DATE_LIKE
from models.numerics.arrays import Bools, Floats

# Its own columns, as in an export of raw data; one of labels lacks the prefix.
_EVENT, _INSTRUMENT, _INSTANCE, _GROUP = "event_name", "repeat_instrument", "repeat_instance", "data_access_group"
_OWN = (_EVENT, _INSTRUMENT, _INSTANCE, _GROUP, "survey_identifier")
_RECORD = "record_id"  # a project may rename it, but it comes first
_STATUS = re.compile(r".+_complete")  # ends a form
_STATUSES = ("", "0", "1", "2", "Incomplete", "Unverified", "Complete")
_CHECKBOX = re.compile(r".+___\w+")


class _Form(NamedTuple):
    columns: list[str]
    rows: Bools  # those on which it was filled in


def is_redcap(sheet: Sheet, options: ReadOptions) -> bool:
    patient = _patient_column(sheet)
    has_other_keys = options.code_column or name_key(options.patient_column or patient) != name_key(patient)
    if not len(sheet) or (options.relational is None and (has_other_keys or options.of_file(sheet.name))):
        return False
    has_own = any(words(name) in (f"redcap_{_EVENT}", f"redcap_{_INSTANCE}", _INSTRUMENT) for name in sheet.columns)
    one_row_each = len(sheet.columns[patient].labels) == len(sheet)
    return has_own or (patient == _RECORD and one_row_each and _is_status(list(sheet.columns)[-1], sheet))


def _patient_column(sheet: Sheet) -> str:
    return _RECORD if _RECORD in sheet.columns else next(iter(sheet.columns))


def _is_status(name: str, sheet: Sheet) -> bool:
    return bool(_STATUS.fullmatch(name)) and sheet.columns[name].labels.is_in(_STATUSES).all()


class RedcapReader:
    """It adds the data access group to the options, as the site."""

    def __init__(self, sheet: Sheet, options: ReadOptions, notes: Notes) -> None:
        notes.read[sheet.name] += len(sheet)
        sheet, margins = without_margins(sheet)
        notes.dropped += margins
        self._sheet, self._options, self._notes = sheet, options, notes
        self._patient = _patient_column(sheet)
        self._own = {own: name for name in sheet.columns if (own := words(name).removeprefix("redcap_")) in _OWN}
        self._events, self._instruments, self._instances = map(self._own_cells, (_EVENT, _INSTRUMENT, _INSTANCE))
        self._keys = {"patient_column": self._patient}

    def sources(self) -> list[SourceTable]:
        sheet, options = self._sheet, self._options
        forms = self._forms()
        dates = [self._date_of(form) for form in forms]
        sources = [
            self._read(form, date, dates, is_first=form is forms[0]) for form, date in zip(forms, dates, strict=True)
        ]
        named = named_in(options)
        group = self._own.get(_GROUP)
        if group and name_key(group) not in named and not options.site and sheet.columns[group].filled.any():
            options.site = group
        # The rest is REDCap's own, or empty. Every patient is kept, even one with no form.
        read = {self._patient, *dates, *(name for form in forms for name in form.columns)}
        rest = [name for name in sheet.columns if name not in read and name_key(name) in named_in(options)]
        return [replace(source_of(sheet, self._patient, rest, None, False, options), key_columns=self._keys), *sources]

    def _own_cells(self, own: str) -> Cells:
        return self._sheet.columns[self._own[own]] if own in self._own else Cells.of([""] * len(self._sheet))

    def _forms(self) -> list[_Form]:
        """Each ends with its status. Without those, columns that are filled on the same kinds of row are one form."""
        sheet = self._sheet
        statuses = [name for name in sheet.columns if _is_status(name, sheet)]
        stamps = {name.removesuffix("complete") + "timestamp" for name in statuses}
        _, kinds = self._events.paired(self._instruments)
        groups = defaultdict[object, list[str]](list)
        position = 0
        for name, cells in sheet.columns.items():
            if name in statuses:
                position += 1
            elif name not in (self._patient, *self._own.values(), *stamps):
                groups[position if statuses else frozenset(kinds[has_value(cells)].tolist())].append(name)
        forms = []
        for key, columns in groups.items():
            status = statuses[key] if isinstance(key, int) and key < len(statuses) else None
            forms.append(_Form(columns, self._filled_rows(columns, status)))
        return [form for form in forms if form.rows.any()]

    def _filled_rows(self, columns: list[str], status: str | None) -> Bools:
        """The checkboxes of a form that nobody opened are exported as 0, and so is its status."""
        filled = np.zeros(len(self._sheet), bool)
        for name in [*columns, *([status] if status else [])]:
            cells = self._sheet.columns[name]
            is_default = bool(status and (name == status or _CHECKBOX.fullmatch(name)))
            filled |= has_value(cells) & ~(
                is_default & cells.where(cells.labels.is_in(["0", "Incomplete", "Unchecked"]))
            )
        return filled

    def _date_of(self, form: _Form) -> str | None:
        sheet = self._sheet.keep(form.rows)
        own = replace(sheet, columns={name: sheet.columns[name] for name in (self._patient, *form.columns)})
        by_name = find_keys(own, self._options.model_copy(update={"patient_column": self._patient})).time
        if by_name and name_key(by_name) == name_key(self._options.time_column or ""):
            self._keys["time_column"] = by_name
            return by_name
        if by_name and own.columns[by_name].labels.str.contains(DATE_LIKE).any():
            return by_name
        names = date_columns(own, form.columns, self._options)
        return earliest({name: read_times(own, name, None, self._options, Notes())[0] for name in names})

    def _needs_times(self, form: _Form, date: str | None, is_first: bool) -> bool:
        """Static is only what was recorded once, at enrolment."""
        keys = {name_key(name) for name in form.columns if name != date}
        if self._options.model_typed:
            return not keys.isdisjoint(self._options.model_timed)
        if keys <= self._options.roles().keys():
            return False
        if (form.rows & self._instances.filled).any():
            return True
        if _EVENT not in self._own:
            return bool(date) and not is_first
        # A patient's events are exported in their order.
        _, first_rows = np.unique(self._sheet.columns[self._patient].index, return_index=True)
        return not np.isin(self._events.index[form.rows], self._events.index[first_rows]).all()

    def _read(self, form: _Form, date: str | None, dates: list[str | None], is_first: bool) -> SourceTable:
        sheet = self._sheet.keep(form.rows)
        if not self._needs_times(form, date, is_first):
            return source_of(sheet, self._patient, form.columns, None, False, self._options)
        times, dated = self._times(form, date, [name for name in dates if name])
        timed = np.isfinite(times)
        if not timed.all():
            self._notes.drop("form without a date", int((~timed).sum()))
            self._notes.warnings.append(
                f"{sheet.place(int(np.argmin(timed)))} has the first '{form.columns[0]}' form without a date"
            )
        columns = [name for name in form.columns if name != date]
        return source_of(sheet.keep(timed), self._patient, columns, times[timed], dated, self._options)

    def _times(self, form: _Form, date: str | None, dates: list[str]) -> tuple[Floats, bool]:
        """Its own date, or else the last that another form of its row has, or else its event's name."""
        sheet = self._sheet.keep(form.rows)
        beside = [name for name in dates if name != date and has_value(sheet.columns[name]).any()]
        if not date and not beside:
            if dates or _EVENT not in self._own or self._instances.filled[form.rows].any():
                raise InputError(
                    f"{sheet.name}: the form with column '{form.columns[0]}' is filled in after enrolment, but no "
                    "column clearly dates it; name one with the option `time_column`, or list the form's columns "
                    "under `ignore` or `outcomes`"
                )
            date = self._own[_EVENT]
        read = [read_times(sheet, name, None, self._options, self._notes) for name in filter(None, (date, *beside))]
        times = np.fmax.reduce([np.where(np.isinf(own), np.nan, own) for own, _ in read])
        own, dated = read[0]
        return np.where(np.isfinite(own), own, times) if date else times, dated
