"""One zip file with what a manuscript needs. It holds only what the page does, so it is as safe to share."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from app.analysis.members import to_csv
from app.errors import ConflictError
from app.report.document import Chart, Table, parts_of
from app.report.outcomes.schemas import Outcomes
from app.report.page import Result, document_of, render
from app.report.schemas import Report
from app.report.spreadsheet import table_csv

ZIP = "application/zip"


def manuscript(result: Result) -> bytes:
    if isinstance(result, Outcomes) and result.plan.exact:
        raise ConflictError("A manuscript is for sharing, and this result shows small counts; run it without `exact`")
    if not isinstance(result, Outcomes) and (result if isinstance(result, Report) else result.second).is_older:
        raise ConflictError("An earlier release made this, without what a manuscript needs; run its job again")
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in _files(result):
            archive.writestr(name, content)
    return buffer.getvalue()


def _files(result: Result) -> Iterator[tuple[str, str | bytes]]:
    # The API imports this module, and must not load the libraries that draw and write.
    from app.report.figures.drawing import files_of
    from app.report.office import excel_tables, word_tables, word_text

    document = document_of(result)
    methods = [document.about, *map(document.plain, document.methods)]
    yield "methods.docx", word_text("Methods", methods)
    yield "methods.txt", "\n\n".join(methods) + "\n"

    tables = [replace(table, caption=document.plain(table.caption)) for table in parts_of(document.sections, Table)]
    tables.sort(key=lambda table: not table.name.startswith("table_1"))
    yield "tables.docx", word_tables(document.title, tables)
    yield "tables.xlsx", excel_tables(tables)
    if isinstance(result, Report):
        yield "table_1.csv", _for_excel(table_csv(result, result.names))

    drawn, captions = {}, []
    for chart in parts_of(document.sections, Chart):
        images = files_of(chart, "svg", "pdf", "png")
        yield from ((f"figures/{chart.name}.{kind}", content) for kind, content in images.items())
        yield f"figures/{chart.name}.csv", _for_excel(to_csv(pl.from_dicts(chart.data, infer_schema_length=None)))
        drawn[chart.name] = images["svg"].decode()
        captions.append(f"{chart.name}: {chart.title}. {document.plain(chart.caption)}")
    yield "figures/captions.txt", "\n\n".join(captions) + "\n"
    yield "report.html", render(document, drawn)


def _for_excel(csv: str) -> bytes:
    """Without a byte-order mark, Excel garbles every letter beyond ASCII."""
    return csv.encode("utf-8-sig")
