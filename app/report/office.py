"""Tables and text for Word and Excel."""

import io
import re
from collections.abc import Sequence
from textwrap import wrap

import docx
import xlsxwriter
from docx.document import Document as WordFile
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Mm, Pt
from docx.table import _Cell, _Row

from app.report.document import Cell, Table, as_cell
from app.report.formatting import printable

_A4, _MARGIN = (Mm(210), Mm(297)), Mm(18)
_FIRST_LETTERS, _OTHER_LETTERS, _FEWEST_LETTERS = 40, 24, 10  # across a column
_EXCEL_A4, _LINE_POINTS = 9, 15
_WRAPPED: dict[str, str | int] = {"num_format": "@", "text_wrap": True, "valign": "top"}
_SHADES = {"above": "FBE3D6", "below": "DCEBF5"}  # as on the page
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
        for table in tables:
            _add_sheet(book, table)
    return buffer.getvalue()


def _add_sheet(book: xlsxwriter.Workbook, table: Table) -> None:
    sheet = book.add_worksheet(table.name[:31])
    sheet.set_paper(_EXCEL_A4)
    sheet.set_landscape()
    sheet.fit_to_pages(len(list(table.blocks())), 0)
    sheet.repeat_columns(0)
    sheet.repeat_rows(1)
    sheet.freeze_panes(2, 1)
    widths = [_FIRST_LETTERS, *[_OTHER_LETTERS] * (len(table.header) - 1)]
    for column, width in enumerate(widths):
        sheet.set_column(column, column, width)
    sheet.write_string(0, 0, printable(table.title), book.add_format({"bold": True}))
    for row, line in enumerate([table.header, *table.rows], 1):
        cells = list(map(as_cell, line))
        sheet.set_row(row, max(_height(_lines(cell), width) for cell, width in zip(cells, widths, strict=False)))
        for column, cell in enumerate(cells):
            is_figure = column > 0 and column not in table.prose_columns
            look = _WRAPPED | {"align": "right" if is_figure else "left", "indent": int(cell.indented)}
            look |= {"bold": True, "bottom": 1} if row == 1 else {}
            look |= {"bg_color": f"#{_SHADES[cell.shade]}"} if cell.shade else {}
            if is_figure and row > 1 and (number := _PLAIN_NUMBER.fullmatch(_lines(cell))):
                look["num_format"] = f"#,##0.{'0' * len(number[4] or '')}".rstrip(".")
                sheet.write_number(row, column, float(cell.text.replace(",", "")), book.add_format(look))
            else:
                sheet.write_string(row, column, _lines(cell), book.add_format(look))
    row, caption, look = len(table.rows) + 3, printable(table.caption), book.add_format(_WRAPPED)
    sheet.merge_range(row, 0, row, len(widths) - 1, "", look)
    sheet.write_string(row, 0, caption, look)
    sheet.set_row(row, _height(caption, sum(widths)))


def _height(text: str, letters: int) -> int:
    """In points. LibreOffice does not fit a row to its lines by itself."""
    return _LINE_POINTS * max(sum(len(wrap(line, letters)) for line in text.splitlines()), 1)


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
    letters = [_letters(table, place) for place in range(len(table.header))]
    for column, own in zip(grid.columns, letters, strict=True):
        column.width = Emu((_A4[0] - 2 * _MARGIN) * own // sum(letters))
    for number, cells in enumerate([table.header, *table.rows]):
        row = grid.add_row()
        _mark(row, "w:cantSplit")
        if not number:
            _mark(row, "w:tblHeader")  # repeats on each page
        for target, cell in zip(row.cells, map(as_cell, cells), strict=False):
            _write(target, cell, bold=not number)


def _letters(table: Table, column: int) -> int:
    """Of a column's longest line, within bounds. Its heading may wrap."""
    lines = [
        line for row in table.rows for cell in row[column : column + 1] for line in _lines(as_cell(cell)).splitlines()
    ]
    longest = max(map(len, [*lines, *_lines(as_cell(table.header[column])).split()]), default=0)
    return min(max(longest + 2, _FEWEST_LETTERS), _OTHER_LETTERS)


def _mark(row: _Row, tag: str) -> None:
    row._tr.get_or_add_trPr().append(OxmlElement(tag))


def _write(target: _Cell, cell: Cell, bold: bool) -> None:
    paragraph = target.paragraphs[0]
    if cell.shade:
        fill = {qn("w:val"): "clear", qn("w:fill"): _SHADES[cell.shade]}
        target._tc.get_or_add_tcPr().append(OxmlElement("w:shd", fill))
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
