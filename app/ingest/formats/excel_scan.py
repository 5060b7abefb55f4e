"""One pass over the XML of a sheet, or of its shared strings. A parser would call Python for each of a million tags."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl
from numpy.typing import NDArray

from models.numerics.arrays import Bools, Ints
from models.numerics.jit import checked_kernel

Bytes = NDArray[np.uint8]
Place = tuple[int, int]  # row and column, from 0

# A cell's kind is a letter. A number has one of the first four, by its format.
NUMBER, PERCENTAGE, DATE, DURATION, TEXT, SHARED_TEXT, FLAG, ERROR = "npdutsbe"

_OTHER_ENCODING = re.compile(rb"""\xff\xfe|\xfe\xff|[^>]*encoding\s*=\s*["'](?!utf-8)""", re.IGNORECASE)
_MERGED = re.compile(rb"""[<:]mergeCell\s[^<>]*?\bref\s*=\s*["']([^"':]*):([^"']*)""")
_FARTHEST = 1 << 30


def _packed(name: str) -> int:
    """The kernels hold a name as the number that its last eight bytes spell."""
    return int.from_bytes(name.encode()[-8:])


_ROW, _CELL, _SHARED, _INLINE, _FORMULA, _PHONETIC = map(_packed, ("row", "c", "si", "is", "f", "rPh"))
_REFERENCE, _STYLE, _TYPE = map(_packed, "rst")
_TEXTS = _packed("v"), _packed("t")
_LISTS = _packed("sheetData"), _packed("sst")
_TYPES = tuple(map(_packed, ("s", "b", "e", "str", "inlineStr", "d")))
_KINDS = tuple(map(ord, (SHARED_TEXT, FLAG, ERROR, TEXT, TEXT, TEXT)))
_OPEN, _CLOSE, _SLASH, _COLON, _SPACE, _EQUALS, _QUOTE, _APOSTROPHE, _ZERO, _NINE, _A, _Z = b"<>/: =\"'09AZ"


class Scan(NamedTuple):
    """Of each shared string, or each cell that has a value or a formula."""

    entries: pl.Series  # its kind's letter, and then its text as the XML has it
    rows: Ints
    columns: Ints
    has_formula: Bools
    merged: list[tuple[Place, Place]]  # first and last


def scan(xml: bytes, style_kinds: str, most: int) -> Scan:
    """`style_kinds` has a letter for each style. Raises OverflowError past `most` entries, and else ValueError."""
    if _OTHER_ENCODING.match(xml) or (b"!" in xml and b"<!" in xml):  # comments and CDATA may hide tags
        xml = ElementTree.canonicalize(xml).encode()
    room = min(most, len(xml) // len("<si/>"))
    text, cells, end = _scan(_as_array(xml), _as_array(f"{style_kinds}{NUMBER}".encode()), room)
    if len(cells) > most:
        raise OverflowError
    entries = pl.Series([text.tobytes().decode()]).str.split("\0").item().head(-1)
    if end < 0 or len(entries) != len(cells):
        raise ValueError
    merged = [(_place(first), _place(last)) for first, last in _MERGED.findall(xml, end)]
    return Scan(entries, cells[:, 0], cells[:, 1], cells[:, 2] > 0, merged)


def _as_array(text: bytes) -> Bytes:
    return np.frombuffer(text, np.uint8)


def _place(reference: bytes) -> Place:
    row, column = _reference(_as_array(reference), 0, len(reference))
    if min(row, column) < 1:
        raise ValueError
    return row - 1, column - 1


@checked_kernel
def _scan(xml: Bytes, style_kinds: Bytes, most: int) -> tuple[Bytes, NDArray[np.int32], int]:
    """The entries, each ended by a zero; their row, column and formula; and where their list ends, or else -1."""
    text = np.empty(len(xml) + 1, np.uint8)  # an entry adds two bytes, and its tag had at least three
    cells = np.empty((most + 1, 3), np.int32)
    at = size = start = n_cells = 0
    row = column = -1
    in_cell = in_text = is_phonetic = has_formula = False
    while at < len(xml) - 1 and n_cells <= most:
        if xml[at] != _OPEN:
            if in_text:
                text[size] = xml[at]
                size += 1
            at += 1
            continue
        closes = xml[at + 1] == _SLASH
        name, at = _name(xml, at + 1 + closes)
        own_row, own_column, style, cell_type = 0, 0, 0, 0
        if at < len(xml) and xml[at] != _CLOSE:
            own_row, own_column, style, cell_type, at = _attributes(xml, at)
        opens, ends = not closes, closes or xml[at - 1] == _SLASH
        at += 1

        in_text = in_cell and not (ends or is_phonetic) and name in _TEXTS
        if name in (_CELL, _SHARED):
            if opens:
                row, column = (own_row - 1, own_column - 1) if own_row or own_column else (row, column + 1)
                text[start] = style_kinds[min(style, len(style_kinds) - 1)]
                for j in range(len(_TYPES)):
                    if cell_type == _TYPES[j]:
                        text[start] = _KINDS[j]
                size, in_cell, has_formula = start + 1, True, False
            if ends and in_cell and (size > start + 1 or has_formula or name == _SHARED):
                cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = row, column, has_formula
                text[size] = 0
                start, n_cells = size + 1, n_cells + 1
            in_cell = in_cell and not ends
        elif name == _INLINE and opens:  # some programs write the text as a value too
            size = start + 1
        elif name == _FORMULA:
            has_formula = True
        elif name == _PHONETIC:  # how a Japanese text is spoken
            is_phonetic = not ends
        elif name == _ROW and opens:
            row, column = own_row - 1 if own_row else row + 1, -1
        elif ends and name in _LISTS:
            return text[:start], cells[:n_cells], at
    return text[:start], cells[:n_cells], -1


@checked_kernel
def _name(xml: Bytes, at: int) -> tuple[int, int]:
    """A tag's, without its prefix, and where it ends."""
    name = 0
    while at < len(xml) and xml[at] > _SPACE and xml[at] != _CLOSE and xml[at] != _SLASH:
        name = 0 if xml[at] == _COLON else name << 8 | xml[at]
        at += 1
    return name, at


@checked_kernel
def _attributes(xml: Bytes, at: int) -> tuple[int, int, int, int, int]:
    """A tag's row, column, style and type, each 0 if it has none, and where the tag ends."""
    row = column = style = cell_type = name = 0
    while at < len(xml) and xml[at] != _CLOSE:
        letter = xml[at]
        if letter in (_QUOTE, _APOSTROPHE):
            start = at = at + 1
            value = 0
            while at < len(xml) and xml[at] != letter:
                value = value << 8 | xml[at]
                at += 1
            if name == _REFERENCE:
                row, column = _reference(xml, start, at)
            elif name == _STYLE:
                style = _reference(xml, start, at)[0]
            elif name == _TYPE:
                cell_type = value
            name = 0
        elif letter > _SPACE and letter != _EQUALS:
            name = name << 8 | letter
        at += 1
    return row, column, style, cell_type, min(at, len(xml))


@checked_kernel
def _reference(xml: Bytes, start: int, end: int) -> tuple[int, int]:
    """What the digits and the letters count to: AB12 gives 12 and 28."""
    digits = letters = 0
    for at in range(start, end):
        capital = xml[at] & ~32
        if _ZERO <= xml[at] <= _NINE:
            digits = min(10 * digits + xml[at] - _ZERO, _FARTHEST)
        elif _A <= capital <= _Z:
            letters = min(26 * letters + capital - _A + 1, _FARTHEST)
    return digits, letters
