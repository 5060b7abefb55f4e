"""A workbook's cells are those that openpyxl reads, however its XML is spelled."""

import io
import re
import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from app import limits
from app.errors import InputError, TooLargeError
from app.ingest.formats.archives import File
from app.ingest.formats.excel import read_workbook

SHEET, TEXTS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
VALUES = [
    *((number, "General") for number in (0, -7, 0.1 + 0.2, 1.234567890123456e-12, 6.02e23)),
    *((45_000.25, code) for code in ('0.0 "days"', r"0\h", "[Red]0.00", "0.00E+00", "#,##0_);(#,##0)", "@")),
    *((text, "General") for text in ("007", "1.50", "true", "a < b & 'c' > \"d\"", "&lt;", "Süd 😀", "two\nlines")),
    *((flag, "General") for flag in (True, False)),
    *((datetime(2024, 2, 29, 23, 59, 59, 250_000), code) for code in (14, 22, "[$-409]d-mmm-yy;@", 'yyyy"年"')),
    *((day, "yyyy-mm-dd") for day in (date(1904, 2, 1), date(1961, 2, 1), date(2200, 12, 31))),
    *((time(14, 30, 5), code) for code in (21, "h:mm AM/PM")),
    *((timedelta(hours=hours), code) for hours, code in ((2, 46), (47.5, "[h]:mm"), (100_000, "[mm]:ss"))),
]


def written(**settings):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, settings) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["id", "x"])
        for row, (value, code) in enumerate(VALUES, 1):
            sheet.write(row, 0, row)
            sheet.write(row, 1, value, book.add_format({"num_format": code}))
        sheet.write(len(VALUES) + 1, 0, len(VALUES) + 1)
        sheet.write_rich_string(len(VALUES) + 1, 1, "partly ", book.add_format({"bold": True}), "bold")
    return content.getvalue()


def rewritten(content, change, parts=(SHEET, TEXTS)):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(changed, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name in parts else old.read(name))
    return changed.getvalue()


def ours(content):
    cells = read_workbook(File("book", content), by_content=True)[0].columns["x"]
    return [
        {kind: one for kind, one in row.items() if one is not None} for row in cells.distinct[cells.index].to_dicts()
    ]


def theirs(content):
    for (value,) in openpyxl.load_workbook(io.BytesIO(content)).active.iter_rows(2, None, 2, 2, values_only=True):
        if isinstance(value, bool | str):
            yield "label", str(value).lower() if isinstance(value, bool) else value
        elif isinstance(value, datetime):
            yield "date", (value - datetime(1970, 1, 1)) / timedelta(milliseconds=1)
        elif isinstance(value, time | timedelta):
            span = datetime.combine(date.min, value) - datetime.min if isinstance(value, time) else value
            yield "duration", span / timedelta(milliseconds=1)
        else:
            yield "number", float(value)


@pytest.mark.parametrize("settings", [{}, {"constant_memory": True}, {"date_1904": True}])
def test_each_cell_is_what_openpyxl_reads(settings):
    content = written(**settings)
    for cell, (kind, value) in zip(ours(content), theirs(content), strict=True):
        assert (cell.keys(), cell[kind]) == ({"label", kind}, value)


SPELLINGS = {
    "prefixes": lambda xml: re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x="),
    "apostrophes": lambda xml: re.sub(r' (\w+)="([^"]*)"', r"\n\1 = '\2' ", xml),
    "indented": lambda xml: re.sub(r"<v>([^<]*)", r"<v>\n \1\n", xml).replace("><", ">\r\n  <"),
    "no references": lambda xml: re.sub(r' r="\w+"', "", xml),
    "reordered": lambda xml: re.sub(r'<c (r="\w+")([^>/]*)', r'<c note="a/>b"\2 \1', xml),
    "comments": lambda xml: xml.replace("</c>", '</c><!-- <c r="B2"><v>5</v></c> -->'),
    "CDATA": lambda xml: xml.replace("&amp;lt;", "<![CDATA[&lt;]]>").replace("a &lt; b", "<![CDATA[a < b]]>"),
    "escapes": lambda xml: xml.replace("ü", "&#252;").replace("two\n", "two_x000A_"),
    "phonetic": lambda xml: xml.replace("</si>", '<rPh sb="0" eb="1"><t>ア</t></rPh></si>'),
    "formulas": lambda xml: xml.replace("<v>", "<f>A1&lt;2</f><v>"),
    "value too": lambda xml: xml.replace("<is>", "<v>5</v><is>"),
    "UTF-16": lambda xml: xml.replace("UTF-8", "UTF-16").encode("utf-16"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_of_the_xml_changes_no_cell(spelling):
    books = [written(), written(constant_memory=True)]
    assert any(rewritten(book, SPELLINGS[spelling]) != rewritten(book, str) for book in books)
    for book in books:
        assert ours(rewritten(book, SPELLINGS[spelling])) == ours(book)


@pytest.mark.parametrize(
    "damage",
    [
        lambda xml: xml[: xml.index('<row r="9"')],
        lambda xml: xml[: xml.index('<row r="9"') + 8],
        lambda xml: xml.replace('t="s"><v>', 't="s"><v>99'),
        lambda xml: xml.replace('r="B2"', 'r="B"'),
        lambda xml: xml.replace("<v>-7", "<v>-\0007"),
        lambda xml: xml.encode().replace(b"<v>-7", b"<v>\xff"),
    ],
)
def test_a_damaged_sheet_is_refused(damage):
    with pytest.raises(InputError, match="corrupt"):
        ours(rewritten(written(), damage, [SHEET]))


def test_cells_that_share_a_place_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_CELLS", 100)
    with pytest.raises(TooLargeError, match="100 cells"):
        ours(rewritten(written(), lambda xml: xml.replace("</row>", '<c r="A1"><v>1</v></c>' * 9 + "</row>")))
