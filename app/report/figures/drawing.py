"""What all figures share: their look, and that a user's text stays text."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.report.document import Chart, subtype_name
from app.report.formatting import colour
from app.report.schemas import ReportFigure
from models.numerics.arrays import Floats

INK, FAINT = "#222222", "#888888"

_WIDTH = 8.0  # inches
_MARKERS, _DASHES = "osD^vPX", ("-", "--", "-.", ":")
_LONGEST_LABEL, _LONGEST_ROW_LABEL, _KEPT_END = 38, 56, 15
_LONGEST_NAME, _LEGEND_LETTERS, _LINE_INCHES = 110, 96, 0.18
_STYLE: Any = {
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


@contextmanager
def canvas(height: float) -> Iterator[Figure]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield Figure((_WIDTH, height), layout="constrained")


def finish(figure: Figure, name: str, title: str, caption: str) -> ReportFigure:
    svg = io.StringIO()
    figure.savefig(svg, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return ReportFigure(name=name, title=title, caption=caption, svg=svg.getvalue())


def picture(chart: Chart) -> ReportFigure:
    with canvas(chart.height) as figure:
        chart.draw(figure)
        return finish(figure, chart.name, chart.title, chart.caption)


def text(given: str, longest: int = _LONGEST_LABEL) -> str:
    """XML has no place for control characters. A long name keeps its end, which may be all that sets it apart."""
    printable = "".join(letter if letter.isprintable() else " " for letter in given)
    return (
        printable if len(printable) <= longest else f"{printable[: longest - _KEPT_END - 1]}…{printable[-_KEPT_END:]}"
    )


def subtype_label(names: Sequence[str], subtype: int, width: int = _LEGEND_LETTERS // 2) -> str:
    """The whole name, in lines of at most `width` letters."""
    return fill(text(subtype_name(names, subtype), _LONGEST_NAME), width)


def look(subtype: int, names: Sequence[str] = (), **changes: Any) -> dict[str, Any]:
    """Shape and dashes repeat what the colour says."""
    marker, dashes = _MARKERS[subtype % len(_MARKERS)], _DASHES[subtype % len(_DASHES)]
    label = subtype_label(names, subtype)
    return {"color": colour(subtype), "marker": marker, "linestyle": dashes, "label": label} | changes


def legend(figure: Figure, axes: Axes) -> None:
    """Above the figure, which grows to hold it."""
    handles, labels = axes.get_legend_handles_labels()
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
