"""What all figures share: their look, and that a user's text stays text."""

import io
import math
import warnings
from collections.abc import Sequence
from textwrap import fill, wrap
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from app.report.document import Chart, has_own_names, subtype_name
from app.report.formatting import colour, printable
from app.report.schemas import ReportFigure
from models.numerics.arrays import Floats

INK, FAINT = "#222222", "#888888"

_WIDTH = 8.0  # inches
_MARKERS, _DASHES = "osD^vPX", ("-", "--", "-.", ":")
_LONGEST_LABEL, _LONGEST_ROW_LABEL, _KEPT_END = 38, 56, 15
_LONGEST_NAME, _LEGEND_LETTERS, _LINE_INCHES = 110, 96, 0.18
_LONGEST_ROW_NAME = 22
_SCREEN_DPI, _PRINT_DPI = 130, 300
_METADATA = {"svg": ("Date", "Creator", "Format", "Type"), "pdf": ("CreationDate",), "png": ()}
_STYLE: Any = {
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.fonttype": "none",  # the reader's fonts draw any script
    "svg.hashsalt": "phenoserve",
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def files_of(chart: Chart, *formats: str) -> dict[str, bytes]:
    """With no date in them, so that the same chart gives the same files."""
    files = {}
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((_WIDTH, chart.height), layout="constrained")
        chart.draw(figure)
        for kind in formats:
            buffer = io.BytesIO()
            dpi = _PRINT_DPI if kind == "png" or len(formats) > 1 else _SCREEN_DPI
            figure.savefig(buffer, format=kind, dpi=dpi, metadata=dict.fromkeys(_METADATA[kind]))
            figure.set_layout_engine("none")  # it is laid out now, and that takes half of the time
            files[kind] = buffer.getvalue()
    return files


def picture(chart: Chart) -> ReportFigure:
    svg = files_of(chart, "svg")["svg"].decode()
    return ReportFigure(name=chart.name, title=chart.title, caption=chart.caption, svg=svg)


def text(given: str, longest: int = _LONGEST_LABEL) -> str:
    """A long name keeps its end, which may be all that sets it apart."""
    given = printable(given)
    return given if len(given) <= longest else f"{given[: longest - _KEPT_END - 1]}…{given[-_KEPT_END:]}"


def row_label(names: Sequence[str], subtype: int) -> str:
    """Short, for a figure whose legend has the whole name."""
    name = printable(subtype_name(names, subtype))
    return name if len(name) <= _LONGEST_ROW_NAME else f"{name[: _LONGEST_ROW_NAME - 1]}…"


def heads(names: Sequence[str], subtypes: Sequence[int], letters: int) -> list[str]:
    """For columns that share this many letters: the names if they fit in three lines, and else the numbers."""
    width = max(letters // len(subtypes) - 2, 1)
    lines = [wrap(printable(subtype_name(names, k)), width, break_long_words=False) for k in subtypes]
    fit = all(len(own) <= 3 and max(map(len, own)) <= width for own in lines)
    return ["\n".join(own) for own in lines] if fit else list(map(str, subtypes))


def key(figure: Figure, names: Sequence[str], subtypes: Sequence[int], columns: Sequence[str]) -> None:
    """Says which name is whose, where `columns` are only numbers."""
    if columns[0].isdigit() and has_own_names(names):
        marks = [Line2D([], [], **look(k, names, linestyle="")) for k in subtypes]
        _legend(figure, marks, [subtype_label(names, k) for k in subtypes])


def subtype_label(names: Sequence[str], subtype: int, width: int = _LEGEND_LETTERS // 2 - 4) -> str:
    """The whole name, in lines of at most `width` letters."""
    return fill(text(subtype_name(names, subtype), _LONGEST_NAME), width)


def look(subtype: int, names: Sequence[str] = (), **changes: Any) -> dict[str, Any]:
    """Shape and dashes repeat what the colour says."""
    marker, dashes = _MARKERS[subtype % len(_MARKERS)], _DASHES[subtype % len(_DASHES)]
    label = subtype_label(names, subtype)
    return {"color": colour(subtype), "marker": marker, "linestyle": dashes, "label": label} | changes


def legend(figure: Figure, axes: Axes) -> None:
    _legend(figure, *axes.get_legend_handles_labels())


def _legend(figure: Figure, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Above the figure, which grows to hold it."""
    if not labels:
        return
    widest = max(len(line) for label in labels for line in label.splitlines())
    columns = min(max(_LEGEND_LETTERS // (widest + 8), 2), len(labels))
    lines = math.ceil(len(labels) / columns) * max(len(label.splitlines()) for label in labels)
    figure.set_figheight(figure.get_figheight() + _LINE_INCHES * lines)
    figure.legend(handles, labels, loc="outside upper center", ncols=columns, handlelength=3, fontsize=9)


def grid(axes: Axes, values: Floats, rows: Sequence[str], columns: Sequence[str], limit: float) -> None:
    """Red is high and blue low. The numbers are written too, where there is room."""
    axes.pcolormesh(np.ma.masked_invalid(values), cmap="RdBu_r", vmin=-limit, vmax=limit, edgecolors="white", lw=0.5)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [text(row, _LONGEST_ROW_LABEL) for row in rows])
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
    axes.set_ylim(len(values), 0)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    if values.shape[1] > 12:
        return
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            shade = "white" if abs(value) > 0.6 * limit else INK
            written = f"{value:+.1f}" if abs(value) >= 0.05 else "0"
            axes.text(column + 0.5, row + 0.55, written, ha="center", va="center", color=shade, fontsize=8.5)
