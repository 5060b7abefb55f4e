"""What a table's rows are: as the options say, or else by its columns' names, or else by their content.

Finding never refuses a table, since it may yet be passed over. A table that is read is checked first, and a doubt that
could change a result refuses it, with the options that settle it.
"""

from dataclasses import replace

from app.errors import InputError
from app.ingest.formats.sheet import UNCOMPUTED, Sheet
from app.ingest.options import KEY_OPTIONS, FileOptions, ReadOptions, TableFindings
from app.ingest.tables.content import some_patients
from app.ingest.tables.dates import check_serial_dates, with_own_date_order, with_serial_dates
from app.ingest.tables.keys import KeyColumns, find_keys
from app.ingest.tables.long_tables import check_long_columns, find_long_columns
from app.ingest.tables.patient_column import check_ids_across_sites, check_patient_column, find_patient_column
from app.ingest.tables.row_times import check_time_column, find_time_column, with_fallback_times
from app.ingest.tables.unit_columns import check_unit_column, find_unit_column
from app.ingest.tables.wide_tables import unpivot
from app.ingest.values.spelling import name_key


def with_own_options(sheet: Sheet, options: ReadOptions) -> Sheet:
    """Those that `files` gives it, over those of the training file that it resembles."""
    header = tuple(map(name_key, sheet.columns))
    trained = _like_in_training(set(header), options).model_dump(exclude_defaults=True, exclude=set(options.overridden))
    sheet = replace(sheet, own=FileOptions(**trained).under(*options.of_file(sheet.name)), header=header)
    return with_own_date_order(sheet) if sheet.own.date_order else sheet


def _like_in_training(header: set[str], options: ReadOptions) -> FileOptions:
    """A few new patients would not show a table's structure again."""

    def n_unknown(table: TableFindings) -> int:
        return max(len(header.difference(table.columns)) - table.n_unnamed, 0)

    alike = [
        table
        for table in options.findings or ()
        if 2 * n_unknown(table) < len(header)
        and header >= {name_key(name) for name in table.options.key_columns().values()}.intersection(table.columns)
    ]
    if not alike:
        return FileOptions()
    best = min(alike, key=lambda table: len(header.symmetric_difference(table.columns)))
    same_rows = not n_unknown(best) or best.options.layout == "wide"
    return best.options if same_rows else best.options.model_copy(update={"layout": None})


def find_structure(sheet: Sheet, options: ReadOptions) -> tuple[Sheet, KeyColumns]:
    options = options.under(sheet.own)
    keys = find_keys(sheet, options)
    if not options.by_content or not len(sheet):
        return sheet, keys
    sheet = with_serial_dates(sheet, keys.time, options)
    if (patient := find_patient_column(sheet, keys, options)) != keys.patient:
        sheet = sheet.noting(f"{sheet.name}: column '{patient}' is taken for the patient id; see `patient_column`")
        keys = find_keys(sheet, options.model_copy(update={"patient_column": patient}))
    if patient is None or options.layout == "table":
        return sheet, keys
    one_row_each = len(sheet.columns[patient].labels) == len(sheet)
    may_be_wide = options.layout == "wide" or (one_row_each and keys.layout == "table" and not options.layout)
    if may_be_wide and (wide := unpivot(sheet, patient, options)):
        warning = f'{sheet.name}: its numbered columns are read as visits; `"layout": "table"` keeps them apart'
        return wide.sheet.noting(*[warning] * (not options.layout), layout="wide"), KeyColumns(patient, wide.time)
    if keys.time is None and (time := find_time_column(some_patients(sheet, patient), keys, options)):
        sheet = sheet.noting(f"{sheet.name}: column '{time}' is taken for the time; see `time_column`")
        keys = find_keys(sheet, options.model_copy(update={"patient_column": patient, "time_column": time}))
    if keys.time:
        sheet = with_fallback_times(sheet, keys, options)
    is_open = not options.layout or (options.layout == "events" and not keys.code)
    if is_open and (long := find_long_columns(sheet, keys, options)) != keys:
        keys = long
        sheet = sheet.noting(f"{sheet.name}: each row is read as one '{keys.code}'; see `code_column` and `layout`")
    if keys.value and not keys.unit:
        keys = keys._replace(unit=sheet.find(options.unit_column) or find_unit_column(sheet, keys, options))
    return sheet, keys


def check_structure(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    """`options` are the table's own."""
    if not options.by_content:
        return
    check_formulas(sheet, options)
    check_patient_column(sheet, keys, options)
    if keys.patient is None:
        return
    check_ids_across_sites(sheet, keys, options)
    if keys.time:
        check_serial_dates(sheet, keys.time, options)
    else:
        check_time_column(some_patients(sheet, keys.patient), keys, options)
    check_long_columns(sheet, keys, options)
    if keys.value and not keys.unit:
        check_unit_column(sheet, keys, options)


def check_formulas(sheet: Sheet, options: ReadOptions) -> None:
    roles = options.roles()
    for name, cells in sheet.columns.items():
        if sheet.has_uncomputed and roles.get(name_key(name)) != "ignored":
            cause = "this formula has no saved result; open the workbook in a spreadsheet and save it, or use `ignore`"
            sheet.refuse(cells.where(cells.labels == UNCOMPUTED), name, cause)


def check_layout(sheet: Sheet, keys: KeyColumns, options: ReadOptions) -> None:
    """Whether the table is what the user says that it is."""
    needs = {
        "visits": "a `time_column`",
        "events": "a `code_column`",
        "wide": "patient ids, columns such as sbp_1 and sbp_2, and `time_column` if a visit has several dates",
    }
    found = "wide" if sheet.own.layout == "wide" and keys.time else keys.layout
    if options.layout and options.layout != found:
        raise InputError(f"{sheet.name}: the layout {options.layout} needs {needs[options.layout]}")


def findings_of(sheet: Sheet, keys: KeyColumns) -> TableFindings:
    found = dict(zip(KEY_OPTIONS, keys, strict=False)) | {"layout": sheet.own.layout or keys.layout}
    return TableFindings(columns=list(sheet.header), options=sheet.own.model_copy(update=found))
