"""Which of an upload's tables belong to a known export."""

from typing import NamedTuple

from app.ingest.formats.sheet import Sheet
from app.ingest.options import ReadOptions
from app.ingest.relational.cdisc import CDISC
from app.ingest.relational.eicu import EICU
from app.ingest.relational.mimic import MIMIC
from app.ingest.relational.schema import Export, Table
from app.ingest.relational.synthea import SYNTHEA
from app.ingest.values.spelling import name_key

EXPORTS = (MIMIC, EICU, SYNTHEA, CDISC)


class Match(NamedTuple):
    table: Table
    sheet: Sheet

    def patient_in(self, export: Export) -> str:
        wanted = self.table.patient or export.patient
        return next(name for name in self.sheet.columns if name.lower() == wanted)


def find_export(export: Export, sheets: list[Sheet], options: ReadOptions) -> list[Match]:
    """Empty unless some table is as the export writes it, and has times. Someone's own table may share its names."""
    found = [Match(table, sheet) for sheet in sheets if (table := export.table_of(sheet))]
    found = [match for match in found if not _repeats_patients(match, export)]
    if not any(table.has_times_in(sheet) and not table.added_to(sheet) for table, sheet in found):
        return []
    is_overruled = options.relational is None and any(_has_other_keys(match, export, options) for match in found)
    return [] if is_overruled else found


def _repeats_patients(match: Match, export: Export) -> bool:
    """As a table of patients does once it has been joined with another."""
    table, sheet = match
    return (
        table.is_static
        and bool(table.added_to(sheet))
        and (len(sheet.columns[match.patient_in(export)].labels) < len(sheet))
    )


def _has_other_keys(match: Match, export: Export, options: ReadOptions) -> bool:
    """Whoever names a table's key columns, or gives it options of its own, wants it read by those."""
    named = set(map(name_key, options.key_columns().values())) - {export.patient, match.table.patient}
    is_named = not named.isdisjoint(map(name_key, match.sheet.columns)) or bool(options.of_file(match.sheet.name))
    return match.table.has_patients and is_named
