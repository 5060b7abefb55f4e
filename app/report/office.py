"""Tables and text for Word and Excel."""

import io
import re
from collections.abc import Sequence

import docx
import xlsxwriter
from docx.document import Document as WordFile
from docx.oxml import OxmlElement
from docx.shared import Mm, Pt
from docx.table import _Cell, _Row

from app.report.document import Cell, Table, as_cell
from app.report.formatting import printable

_A4, _MARGIN = (Mm(210), Mm(297)), Mm(18)
_FIRST_COLUMN = Mm(44)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,2}(,\d{3}){0,3})(\.(\d+))?")


def word_text(title: str, paragraphs: Sequence[str]) -> bytes:
    file = _word_file(title)
    file.add_heading(printable(title), 1)
    for paragraph in paragraphs:
        file.add_paragraph(printable(paragraph))
    return _saved(file)


def word_tables(title: str, tables: Sequence[Table]) -> bytes:
    file = _word_file(title)
    for table in tables:
        file.add_heading(printable(table.title), 2)
        for block in table.blocks():
            _add_table(file, block)
            file.add_paragraph()
        file.paragraphs[-1].add_run(printable(table.caption)).font.size = Pt(8)
    return _saved(file)


def excel_tables(tables: Sequence[Table]) -> bytes:
    """A sheet for each. Nothing but a plain number among the figures is written as anything but text."""
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        text = {"num_format": "@", "text_wrap": True, "valign": "top"}
        bold, head = book.add_format({"bold": True}), book.add_format(text | {"bold": True, "bottom": 1})
        words, indented = book.add_format(text), book.add_format(text | {"indent": 1})
        figures = book.add_format(text | {"align": "right"})
        for table in tables:
            sheet = book.add_worksheet(table.name[:31])
            sheet.set_column(0, 0, 40)
            sheet.set_column(1, len(table.header), 24)
            sheet.freeze_panes(2, 1)
            sheet.write_string(0, 0, printable(table.title), bold)
            for column, cell in enumerate(map(as_cell, table.header)):
                sheet.write_string(1, column, _lines(cell), head)
            for row, cells in enumerate(table.rows, 2):
                for column, cell in enumerate(map(as_cell, cells)):
                    if column == 0 or column in table.prose_columns:
                        sheet.write_string(row, column, _lines(cell), indented if cell.indented else words)
                    elif number := _PLAIN_NUMBER.fullmatch(_lines(cell)):
                        shape = {"num_format": f"#,##0.{'0' * len(number[4] or '')}".rstrip("."), "valign": "top"}
                        sheet.write_number(row, column, float(cell.text.replace(",", "")), book.add_format(shape))
                    else:
                        sheet.write_string(row, column, _lines(cell), figures)
            sheet.write_string(len(table.rows) + 3, 0, printable(table.caption))
    return buffer.getvalue()


def _lines(cell: Cell) -> str:
    return "\n".join(printable(line) for line in (cell.text, cell.note) if line)


def _word_file(title: str) -> WordFile:
    file = docx.Document()
    about = file.core_properties
    about.title, about.author, about.comments = printable(title)[:255], "", ""
    page = file.sections[0]
    page.page_width, page.page_height = _A4
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    return file


def _add_table(file: WordFile, table: Table) -> None:
    grid = file.add_table(0, len(table.header), "Table Grid")
    grid.autofit = False
    for place, column in enumerate(grid.columns):
        rest = (_A4[0] - 2 * _MARGIN - _FIRST_COLUMN) // max(len(table.header) - 1, 1)
        column.width = docx.shared.Emu(rest) if place else _FIRST_COLUMN
    for number, cells in enumerate([table.header, *table.rows]):
        row = grid.add_row()
        _mark(row, "w:cantSplit")
        if not number:
            _mark(row, "w:tblHeader")  # repeats on each page
        for target, cell in zip(row.cells, map(as_cell, cells), strict=False):
            _write(target, cell, bold=not number)


def _mark(row: _Row, tag: str) -> None:
    row._tr.get_or_add_trPr().append(OxmlElement(tag))


def _write(target: _Cell, cell: Cell, bold: bool) -> None:
    paragraph = target.paragraphs[0]
    if cell.indented:
        paragraph.paragraph_format.left_indent = Mm(3)
    run = paragraph.add_run(printable(cell.text))
    run.font.size, run.font.bold = Pt(8), bold
    if cell.note:
        paragraph.add_run(("\n" if cell.text else "") + printable(cell.note)).font.size = Pt(7)


def _saved(file: WordFile) -> bytes:
    buffer = io.BytesIO()
    file.save(buffer)
    return buffer.getvalue()
