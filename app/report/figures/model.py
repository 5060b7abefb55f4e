"""Figures of the model and of how it was fitted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import dendrogram, ward

from app.report.figures.drawing import FAINT, INK, canvas, finish, grid, legend, look, text
from app.report.formatting import colour, number
from app.report.schemas import ReportFigure
from app.report.wording import Wording
from models.data.cohort import Cohort
from models.encoder import Progress
from models.glrm.factors import LatentColumn
from models.model import Model
from models.numerics.arrays import Floats, Ints
from models.subtypes.model_selection import Choice

_MOST_DOTS = 2000
_MOST_LOADINGS, _MOST_LATENT, _MOST_LEAVES = 24, 12, 36
_RANK_PATIENTS = 2000
_KINDS = {"distinct": "distinct subtypes", "overlapping": "overlapping subtypes", "grades": "grades of a continuum"}


def embedding(points: Floats, subtypes: Ints, described: list[int]) -> ReportFigure | None:
    """Patients come in random order."""
    shown = np.flatnonzero(np.isin(subtypes, described))[:_MOST_DOTS]
    if len(shown) < 3:
        return None
    points, subtypes = points[shown] - points[shown].mean(axis=0), subtypes[shown]
    # The directions in which the subtypes differ come first, and then those in which patients do.
    centres = np.array([points[subtypes == subtype].mean(axis=0) for subtype in subtypes[:200]])
    directions = np.linalg.eigh(np.cov(centres.T).reshape(points.shape[1], -1) + 1e-4 * points.T @ points / len(points))
    places = points @ directions.eigenvectors[:, ::-1][:, :2]
    if places.shape[1] == 1:
        places = np.c_[places, np.random.default_rng(0).random(len(places))]
    with canvas(4.4) as figure:
        axes = figure.subplots()
        for subtype in np.unique(subtypes).tolist():
            own, style = places[subtypes == subtype].T, look(subtype, linestyle="")
            axes.plot(*own, markersize=3.5 if len(places) > 500 else 5, alpha=0.6, mew=0, rasterized=True, **style)
            box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour(subtype)}
            axes.text(np.median(own[0]), np.median(own[1]), str(subtype), ha="center", va="center", bbox=box)
        axes.set(xticks=[], yticks=[])
        legend(figure, axes)
        caption = (
            f"Each dot is one of up to {_MOST_DOTS:,} patients, seen from the side on which the subtypes differ most. "
            "The view is a flat projection: it invents no gaps, but may hide those between more than three subtypes."
        )
        return finish(figure, "embedding", "A map of the patients", caption)


def number_of_subtypes(choice: Choice, used: int) -> ReportFigure | None:
    if len(choice.trials) < 2:
        return None
    panels = (
        ("gain", "Held-out fit, over one cloud", None),
        ("stability", "Least stable subtype", choice.least_stability),
        ("gap", "Separation", choice.least_gap),
    )
    with canvas(2.5) as figure:
        for axes, (field, title, needed) in zip(figure.subplots(1, 3, sharex=True), panels, strict=True):
            trials = choice.trials[0 if needed is None else 1 :]
            values = np.array([getattr(trial, field) for trial in trials], float)
            axes.plot([trial.n_subtypes for trial in trials], values, "o-", color=colour(0), markersize=4)
            axes.axvline(used, color=FAINT, lw=6, alpha=0.25)
            if needed is not None:
                axes.axhline(needed, color=INK, linestyle=":")
            axes.set(title=title, xlabel="Number of subtypes")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        best = (
            "no subtypes"
            if choice.n_subtypes == 1
            else f"{choice.n_subtypes} {_KINDS.get(choice.structure or '', 'subtypes')}"
        )
        caption = (
            f"These curves point to {best}. The grey bar marks this model's {used}, and the dotted lines what "
            "distinct subtypes need. Each number is fitted anew here, so the values "
            "may differ from those of the verdict."
        )
        return finish(figure, "choice", "How many subtypes", caption)


def losses(history: dict[str, Any]) -> ReportFigure | None:
    curves = history.get("loss") or {"objective": history.get("objective") or []}
    lines = {name: np.array(values, float) for name, values in curves.items() if name != "epoch" and len(values)}
    if not lines:
        return None
    with canvas(2.6) as figure:
        axes = figure.subplots()
        for place, (name, values) in enumerate(lines.items()):
            steps = curves.get("epoch") or np.arange(1, len(values) + 1)
            axes.plot(steps, values, markersize=2.5, **look(place, label=name))
        axes.set(xlabel="Epoch" if "epoch" in curves else "Sweep", ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
        return finish(figure, "loss", "Training", "A curve that has levelled off means that the fit has converged.")


def of_low_rank(
    model: Model, cohort: Cohort, wording: Wording, seed: int, progress: Progress
) -> Iterator[ReportFigure | None]:
    """`cohort` is in random order."""
    if model.subtypes is None or not (factors := model.encoder.factors(model.subtypes.centroids, model.features)):
        return
    columns = sorted(factors.features, key=lambda column: -column.weight * float(np.sum(np.square(column.loadings))))
    unit = cohort.conventions.time_unit.removesuffix("s")
    names = [_name(column, unit, wording) for column in columns[: max(_MOST_LOADINGS, _MOST_LEAVES)]]
    yield _latent_features(columns[:_MOST_LOADINGS], names)
    yield _feature_tree(columns[:_MOST_LEAVES], names)
    inputs = model.prepare(cohort.take(np.arange(min(len(cohort), _RANK_PATIENTS))))[1].inputs
    yield _error_by_rank(model.encoder.errors_by_rank(inputs, seed, progress), model.subtypes.centroids.shape[1])


def _name(column: LatentColumn, unit: str, wording: Wording) -> str:
    return wording.of(column.column, column.level) + (
        f" from {unit} {number(column.time.start)}" if column.time else ""
    )


def _latent_features(columns: list[LatentColumn], names: list[str]) -> ReportFigure | None:
    if not columns:
        return None
    loadings = np.array([column.loadings[:_MOST_LATENT] for column in columns])
    order = np.argsort(np.abs(loadings).argmax(axis=1), kind="stable")
    with canvas(0.7 + 0.22 * len(columns)) as figure:
        axes, heads = figure.subplots(), [str(place + 1) for place in range(loadings.shape[1])]
        grid(axes, loadings[order], [names[i] for i in order], heads, float(np.abs(loadings).max()) or 1)
        axes.set_title("Latent feature")
        caption = "Each latent feature is a pattern of columns that rise (red) and fall (blue) together."
        return finish(figure, "latent_features", "Latent features", f"{caption} The strongest columns are shown.")


def _feature_tree(columns: list[LatentColumn], names: list[str]) -> ReportFigure | None:
    if len(columns) < 3:
        return None
    with canvas(0.6 + 0.18 * len(columns)) as figure:
        axes, merges = figure.subplots(), ward(np.array([column.loadings for column in columns]))
        labels = [text(name) for name in names[: len(columns)]]
        dendrogram(merges, orientation="right", labels=labels, ax=axes, leaf_font_size=9, link_color_func=lambda _: INK)
        axes.set_xlabel("Ward's distance between loadings")
        caption = "Columns that join early behave alike across patients. The strongest columns are shown."
        return finish(figure, "dendrogram", "Which features go together", caption)


def _error_by_rank(errors: dict[str, Floats], used: int) -> ReportFigure | None:
    if not errors:
        return None
    with canvas(2.8) as figure:
        axes = figure.subplots()
        for place, (name, rows) in enumerate(errors.items()):
            ranks, hidden, seen = rows.T
            axes.plot(ranks, hidden, markersize=4, **look(place, label=f"{name}, hidden values", linestyle="-"))
            axes.plot(ranks, seen, markersize=4, **look(place, label=f"{name}, seen values", linestyle=":"))
        axes.axvline(used, color=FAINT, lw=6, alpha=0.25)
        axes.set(xlabel="Rank", ylabel="Error", xticks=ranks)
        figure.legend(loc="outside right center")
        caption = (
            "A fifth of the values of a sample of patients was hidden and then guessed. An error of 1 is no better "
            "than one constant for each column. The grey bar marks this model's rank."
        )
        return finish(figure, "error_by_rank", "Error by rank, beside PCA", caption)
