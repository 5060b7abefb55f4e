"""Sorting an upload's files by format, and turning them into sources."""

import hashlib
from collections.abc import Container, Iterable, Iterator
from typing import Any

from app.errors import InputError
from app.ingest.assembly.source import Notes, SourceTable
from app.ingest.codes.name_tables import NameRow, is_name_table, read_name_table
from app.ingest.formats.archives import File, Unpacker
from app.ingest.formats.detection import JsonFile, JsonLines, open_file
from app.ingest.formats.json_patients import is_flat_row, read_json_patients, read_json_rows
from app.ingest.formats.parquet import ParquetFile
from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.relational.reader import ExportReader
from app.ingest.relational.recognition import EXPORTS, Match, find_export
from app.ingest.relational.redcap import RedcapReader, is_redcap
from app.ingest.relational.schema import Export
from app.ingest.standards import meds
from app.ingest.standards.fhir.reader import FhirReader, is_manifest, is_resource
from app.ingest.standards.histories import Histories
from app.ingest.standards.omop.reader import OmopReader
from app.ingest.standards.omop.tables import table_name
from app.ingest.tables.layouts import KeyedSheet, read_sheet, with_keys
from app.ingest.tables.structure import check_formulas
from app.ingest.tables.time_columns import named_unit
from models.data.cohort import TimeUnit


class Intake:
    """FHIR is taken in file by file, so that its JSON is never all held. The rest waits for the options, some of
    which a JSON file may hold."""

    def __init__(self, files: list[File], notes: Notes, by_content: bool = True) -> None:
        self.notes, self._by_content = notes, by_content
        self.inline_options: dict[str, Any] = {}
        self.name_tables: list[list[NameRow]] = []
        self._fhir, self._meds = FhirReader(notes), meds.MedsReader(notes)
        self._has_fhir = self._has_meds = False
        self._omop: list[tuple[str, Sheet]] = []
        self._exports: list[tuple[Export, list[Match]]] = []
        self._redcap: list[Sheet] = []
        self._workbooks: list[list[Sheet]] = []  # a table's file has one sheet
        self._patients: list[tuple[str, Iterable[Any]]] = []
        self._logs: list[tuple[str, Iterable[Any]]] = []  # such as a bulk export's; alone, they are faulty patients
        self._meds_metadata: list[ParquetFile] = []
        self._other_json: list[str] = []
        self._empty: list[str] = []  # an export writes one for a type or table without rows
        self._digests: dict[bytes, str] = {}
        self._n_files = 0
        unpacker = Unpacker()
        for file in unpacker.unpack(files):
            self._n_files += 1
            self._add(file)
        self._unread = unpacker.documents

    @property
    def standards(self) -> list[str]:
        has_omop = any(name != "concept" for name, _ in self._omop)
        present = {"FHIR": self._has_fhir, "OMOP": has_omop, "MEDS": self._has_meds}
        present |= {export.name: True for export, _ in self._exports} | {"REDCap": bool(self._redcap)}
        return [name for name in present if present[name]]

    def _add(self, file: File) -> None:
        if not file.content or file.content.isspace():
            self._empty.append(file.name)
            return
        if (digest := hashlib.sha256(file.content).digest()) in self._digests:
            self.notes.drop("file that was sent twice", 1)
            self.notes.warnings.append(f"{file.name} is the same as {self._digests[digest]}, and is read once")
            return
        self._digests[digest] = file.name
        opened = open_file(file, self._by_content)
        if isinstance(opened, JsonFile):
            self._add_json(*opened)
        elif isinstance(opened, JsonLines):
            self._add_lines(opened)
        elif not isinstance(opened, ParquetFile):
            self._add_sheets(opened)
        elif meds.is_shard(opened):
            self._has_meds = True
            self._meds.add_shard(opened)
        elif meds.is_metadata(opened):
            self._meds_metadata.append(opened)
        else:
            self._add_sheets([opened.sheet()])

    def _add_sheets(self, sheets: list[Sheet]) -> None:
        for sheet in sheets:
            self.notes.labels.add_all(sheet.variable_labels, sheet.variable_labels.values())
        named = [(table_name(sheet), sheet) for sheet in sheets]
        self._omop += [(name, sheet) for name, sheet in named if name]
        if others := [sheet for name, sheet in named if not name]:
            self._workbooks.append(others)

    def _add_lines(self, file: JsonLines) -> None:
        _, first = next(file.lines())
        if is_resource(first):
            self._has_fhir = True
            self._fhir.add_lines(file)
        elif is_flat_row(first):
            self._add_sheets([read_json_rows(file.lines(), file.name)])
        else:
            is_log = isinstance(first, dict) and first.keys().isdisjoint(("id", "record", "visits", "codes"))
            (self._logs if is_log else self._patients).append((file.name, (patient for _, patient in file.lines())))

    def _add_json(self, name: str, parsed: Any) -> None:
        items = parsed if isinstance(parsed, list) else [parsed]
        if items and is_resource(items[0]):
            self._has_fhir = True
            for item in items:
                self._fhir.index.add(item, lambda: name)
        elif is_manifest(parsed):
            self._fhir.add_manifest(parsed, name)
        elif isinstance(parsed, list) and items and is_flat_row(items[0]):
            self._add_sheets([read_json_rows(enumerate(items, 1), name)])
        elif isinstance(parsed, list) or "patients" in parsed:
            patients = parsed if isinstance(parsed, list) else parsed.pop("patients")
            if not isinstance(patients, list) or not patients:
                raise InputError("patients: must be a list of at least one patient")
            self._patients.append((name, patients))
            self.inline_options |= parsed if isinstance(parsed, dict) else {}
        elif parsed.keys() & {"record", "visits"}:
            self._patients.append((name, items))
        else:
            self._other_json.append(name)

    def tables(self, options: ReadOptions) -> list[KeyedSheet]:
        """Beside a standard format, and among a workbook's sheets, a table without patient ids is passed over."""
        for file in self._meds_metadata:
            if self._has_meds:
                self._meds.add_metadata(file)
            elif meds.describes_codes(file):
                self._unread.append(file.name)
            else:
                self._workbooks.append([file.sheet()])
        if options.relational is not False:
            self._take_exports(options)
        self._take_name_tables(options)
        exported = [sheet for _, found in self._exports for _, sheet in found]
        for sheet in (*exported, *self._redcap, *(sheet for _, sheet in self._omop)):
            check_formulas(sheet, options)
        tables = []
        for sheets in self._workbooks:
            found = [with_keys(sheet, options) for sheet in sheets]
            kept = [table for table in found if len(table.sheet) and table.keys.patient]
            if not kept and not self.standards:
                kept = [max(found, key=lambda table: len(table.sheet) * len(table.sheet.columns))]
            self._unread += [table.sheet.name for table in found if not any(table is one for one in kept)]
            tables += kept
        return tables

    def _take_exports(self, options: ReadOptions) -> None:
        """Notes in the options that there is one."""
        sheets = [sheet for workbook in self._workbooks for sheet in workbook]
        self._exports = [(export, found) for export in EXPORTS if (found := find_export(export, sheets, options))]
        self._redcap = [sheet for sheet in sheets if is_redcap(sheet, options)]
        taken = {id(sheet) for _, found in self._exports for _, sheet in found} | set(map(id, self._redcap))
        self._remove_sheets(taken)
        if taken:
            options.relational = True

    def _remove_sheets(self, ids: Container[int]) -> None:
        left = ([sheet for sheet in workbook if id(sheet) not in ids] for workbook in self._workbooks)
        self._workbooks = [workbook for workbook in left if workbook]

    def time_unit(self, tables: list[KeyedSheet]) -> TimeUnit:
        """The one that all time columns are named for, or else days."""
        units = {named_unit(sheet, keys.time) for sheet, keys, _ in tables if keys.patient and keys.time}
        return (units.pop() if len(units) == 1 and not self._patients else None) or "days"

    def _take_name_tables(self, options: ReadOptions) -> None:
        """Only beside other data: alone, such a table may be one of patients."""
        sheets = [sheet for workbook in self._workbooks for sheet in workbook]
        unkeyed = (sheet for sheet in sheets if is_name_table(sheet) and not with_keys(sheet, options).keys.patient)
        taken = {id(sheet): sheet for sheet in unkeyed}
        if len(taken) < len(sheets) or self.standards or self._patients:
            self.name_tables = list(map(read_name_table, taken.values()))
            self._remove_sheets(taken)

    def sources(self, tables: list[KeyedSheet], options: ReadOptions) -> list[SourceTable]:
        if self._empty and not self.standards:
            raise InputError(f"{self._empty[0]} is empty")
        if self._other_json and not self.standards:
            raise InputError(f"{self._other_json[0]}: the field `patients` is required")
        sources = [histories.source(options) for histories in self._histories(options)]
        for export, found in self._exports:
            sources += ExportReader(export, found, options, self.notes).sources()
        for sheet in self._redcap:
            sources += RedcapReader(sheet, options, self.notes).sources()
        for name, patients in self._patients + ([] if self.standards else self._logs):
            place = f"{name}: patients" if self._n_files > 1 else "patients"
            sources.append(read_json_patients(patients, options.unit, place))
        sources += [read_sheet(table, options, self.notes) for table in tables]
        if unread := self._unread + self._other_json + [name for name, _ in self._logs] + self._empty:
            self.notes.warnings.append(f"These hold no patients and are not read: {', '.join(unread[:20])}")
        if not sources:
            raise InputError("No file of the upload holds patients")
        return sources

    def _histories(self, options: ReadOptions) -> Iterator[Histories]:
        if self._has_fhir:
            yield self._fhir.histories(options)
        if "OMOP" in self.standards:
            yield OmopReader(self._omop, options, self.notes).histories()
        if self._has_meds:
            yield self._meds.histories()
