"""Numbers as people write them: decimal commas, thousands marks, bounds and units."""

from collections.abc import Callable

import numpy as np
import polars as pl

from app.errors import InputError
from app.ingest.options import DecimalMark
from app.ingest.values.cells import Cells
from models.numerics.arrays import Bools, Floats

FileMark = Callable[[], DecimalMark | None]  # asked only where a column does not show its own

_PARTS = (
    r"^(?<bound>[<>≤≥]=?)?\s*[$€£]?\s*(?<number>[+-]?[\d.,](?:[\d.,'’\s]*[\d.])?(?:[eE][+-]?\d+)?)"  # noqa: RUF001
    r"(?:(?<plus>\+)|(?<unit>\s*[%€$£]|\s+[\p{L}°][\p{L}\d/%^°]*))?$"
)
# As accounts write them: (1.5) and 1.5-. A single digit such as 4- may be a grade.
PERHAPS_NEGATIVE = r"^(\(\D?\d[\d.,\s]*%?\)|\d[\d.,]+-)$"
_PERHAPS_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d{3}$"
_LOOK_ALIKES = {chr(0xFEE0 + ord(sign)): sign for sign in "0123456789.,+-<>"}  # full-width
_LOOK_ALIKES |= {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"}


def plain_numbers(texts: pl.Series) -> Floats:
    """NaN where a text is no finite number."""
    numbers = texts.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(numbers), numbers, np.nan)


def with_leading_minus(cells: Cells) -> Cells:
    """(1.5) and 1.5- become -1.5."""
    negative = cells.labels.str.contains(rf"{PERHAPS_NEGATIVE}|^\d-$")
    return cells.replaced(negative.to_numpy(), Cells.of("-" + cells.labels.filter(negative).str.strip_chars("()$€£-")))


def read_numbers(cells: Cells, given: Bools, file_mark: FileMark, place: str) -> tuple[Floats, Bools]:
    """For each label, its number or NaN, and whether it is a bound such as <5. Only those `given` count."""
    numbers = cells.values("number", plain_numbers)
    bounds = np.zeros(len(numbers), bool)
    if not are_plain(cells, given, numbers):
        written = given & np.isnan(cells.typed("number")) & np.isnan(cells.typed("date"))
        numbers[written], bounds[written] = _written_numbers(cells.labels.filter(written), file_mark, place)
    return numbers, bounds


def are_plain(cells: Cells, given: Bools, numbers: Floats) -> bool:
    """1.234 is a plain number, but in some files it is a thousand. A text like 0.5 beside it settles that."""
    if np.isnan(numbers[given]).any():
        return False
    texts = cells.labels.filter(given & np.isnan(cells.typed("number")))
    if not texts.str.contains(_PERHAPS_THOUSANDS).any():
        return True
    return not texts.filter(texts.str.contains(".", literal=True)).str.contains(_PERHAPS_THOUSANDS).all()


def _written_numbers(texts: pl.Series, file_mark: FileMark, place: str) -> tuple[Floats, Bools]:
    """A text such as 1,234 is read by the decimal mark that its column shows, or else that of its file."""
    parts = texts.str.replace_many(_LOOK_ALIKES).str.extract_groups(_PARTS).struct.unnest()
    digits = parts["number"]
    if not digits.count():
        return np.full(len(texts), np.nan), np.zeros(len(texts), bool)
    if parts["unit"].str.strip_chars().str.to_lowercase().drop_nulls().n_unique() > 1:
        digits = digits.set(parts["unit"].is_not_null(), None)  # several units must not be pooled
    with_point, with_comma = _read(digits, "."), _read(digits, ",")
    mark: DecimalMark | None = "."
    if (np.abs(with_point - with_comma) > 0).any():
        mark = _shown_mark(with_point, with_comma) or file_mark()
    if mark is None:
        raise InputError(
            f"{place}: its numbers can be read with a decimal point or with a decimal comma; "
            "set the option `decimal_mark` to '.' or ','"
        )
    preferred, other = (with_point, with_comma) if mark == "." else (with_comma, with_point)
    values = np.where(np.isnan(preferred), other, preferred)
    marked = (parts["bound"].is_not_null() | parts["plus"].is_not_null()).to_numpy()
    return values, marked & ~np.isnan(values)


def decimal_mark(texts: pl.Series) -> DecimalMark | None:
    """The mark that most of these texts can only be read with."""
    return _shown_mark(_read(texts, "."), _read(texts, ","))


def _shown_mark(with_point: Floats, with_comma: Floats) -> DecimalMark | None:
    lead = int(np.isnan(with_comma).sum()) - int(np.isnan(with_point).sum())
    return None if lead == 0 else "." if lead > 0 else ","


def _read(digits: pl.Series, mark: DecimalMark) -> Floats:
    thousands = r"[,'’\s]" if mark == "." else r"[.'’\s]"  # noqa: RUF001
    shape = rf"^[+-]?(\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?$"
    plain = digits.str.replace_all(thousands, "").str.replace(",", ".", literal=True)
    return np.where(digits.str.contains(shape).fill_null(False).to_numpy(), plain_numbers(plain), np.nan)
