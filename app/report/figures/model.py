"""Figures of the model and of how it was fitted."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from scipy.cluster.hierarchy import dendrogram, ward

from app.report.document import Chart, Value, subtype_columns
from app.report.figures.drawing import FAINT, INK, grid, legend, look, text
from app.report.formatting import colour
from app.report.schemas import LowRankFit, MapDot
from models.subtypes.model_selection import Choice

_MOST_LOADINGS, _MOST_LATENT = 24, 12
_HALO = 2  # standard deviations
_KINDS = {"distinct": "distinct subtypes", "overlapping": "overlapping subtypes", "grades": "grades of a continuum"}


def embedding(dots: list[MapDot], names: list[str]) -> Chart | None:
    if len(dots) < 3:
        return None

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for dot in dots:
            size = 2 * _HALO * dot.x_deviation, 2 * _HALO * dot.y_deviation
            axes.add_patch(Ellipse((dot.x, dot.y), *size, facecolor=colour(dot.subtype), alpha=0.15))
        for subtype in sorted({dot.subtype for dot in dots}):
            xs, ys = np.array([(dot.x, dot.y) for dot in dots if dot.subtype == subtype]).T
            axes.plot(xs, ys, markersize=4.5, mew=0, **look(subtype, names, linestyle=""))
            if len(names) > 1:
                box = {"boxstyle": "circle", "facecolor": "white", "edgecolor": colour(subtype)}
                axes.text(xs.mean(), ys.mean(), str(subtype), ha="center", va="center", bbox=box)
        axes.set(xticks=[], yticks=[])
        if len(names) > 1:
            legend(figure, axes)

    caption = (
        f"Each dot is the mean of {min(dot.patients for dot in dots)} or more neighbouring patients, and its halo "
        f"reaches {_HALO} of their standard deviations. They are seen from the side on which "
        f"{'the subtypes' if len(names) > 1 else 'they'} differ most. The view is flat, and so may hide gaps."
    )
    data = [subtype_columns(names, dot.subtype) | dict(dot) for dot in dots]
    return Chart("embedding", "A map of the patients", caption, data, 4.2, draw)


def number_of_subtypes(choice: Choice, used: int) -> Chart | None:
    if len(choice.trials) < 2:
        return None
    panels = (
        ("gain", "Held-out fit, over one cloud", None),
        ("stability", "Least stable subtype", choice.least_stability),
        ("gap", "Separation", choice.least_gap),
    )

    def draw(figure: Figure) -> None:
        for axes, (field, title, needed) in zip(figure.subplots(1, 3, sharex=True), panels, strict=True):
            trials = choice.trials[0 if needed is None else 1 :]
            values = np.array([getattr(trial, field) for trial in trials], float)
            axes.plot([trial.n_subtypes for trial in trials], values, "o-", color=colour(0), markersize=4)
            axes.axvline(used, color=FAINT, lw=6, alpha=0.25)
            if needed is not None:
                axes.axhline(needed, color=INK, linestyle=":")
            axes.set(title=title, xlabel="Number of subtypes")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))

    kind = _KINDS.get(choice.structure or "", "subtypes")
    best = f"These curves point to {choice.n_subtypes} {kind}."
    caption = (
        f"{best if choice.n_subtypes > 1 else 'No number gives subtypes that are both stable and clearly parted.'} The "
        f"grey bar marks this model's {used}, and the dotted lines what distinct subtypes need. Each number is fitted "
        "anew here, so the values may differ from those of the verdict."
    )
    data = [trial.model_dump(include={"n_subtypes", "gain", "stability", "gap"}) for trial in choice.trials]
    return Chart("choice", "How many subtypes", caption, data, 2.5, draw)


def losses(curves: dict[str, list[float | None]]) -> Chart | None:
    lines = {name: values for name, values in curves.items() if name != "epoch"}
    if not lines:
        return None
    step = "epoch" if "epoch" in curves else "sweep"
    steps = {name: curves.get("epoch") or list(range(1, len(values) + 1)) for name, values in lines.items()}

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, (name, values) in enumerate(lines.items()):
            axes.plot(np.array(steps[name]), np.array(values, float), markersize=2.5, **look(place, label=name))
        axes.set(xlabel=step.capitalize(), ylabel="Loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()

    data: list[dict[str, Value]] = [
        {"curve": name, step: when, "loss": loss}
        for name, values in lines.items()
        for when, loss in zip(steps[name], values, strict=True)
    ]
    return Chart("loss", "Training", "A curve that has levelled off means that the fit has converged.", data, 2.6, draw)


def latent_features(fit: LowRankFit) -> Chart | None:
    names = list(fit.loadings)[:_MOST_LOADINGS]
    if not names:
        return None
    names.sort(key=lambda name: np.abs(fit.loadings[name][:_MOST_LATENT]).argmax())
    loadings = np.array([fit.loadings[name][:_MOST_LATENT] for name in names])

    def draw(figure: Figure) -> None:
        axes, numbers = figure.subplots(), [str(place + 1) for place in range(loadings.shape[1])]
        grid(axes, loadings, names, numbers, float(np.abs(loadings).max()) or 1)
        axes.set_title("Latent feature")

    caption = (
        "Each latent feature is a pattern of columns that rise (red) and fall (blue) together. The strongest columns "
        "are shown."
    )
    data = _loadings_data(fit, names)
    return Chart("latent_features", "Latent features", caption, data, 0.7 + 0.22 * len(names), draw)


def feature_tree(fit: LowRankFit) -> Chart | None:
    names = list(fit.loadings)
    if len(names) < 3:
        return None

    def draw(figure: Figure) -> None:
        axes, merges = figure.subplots(), ward(np.array(list(fit.loadings.values())))
        labels = [text(name) for name in names]
        dendrogram(merges, orientation="right", labels=labels, ax=axes, leaf_font_size=9, link_color_func=lambda _: INK)
        axes.set_xlabel("Ward's distance between loadings")

    caption = "Columns that join early behave alike across patients. The strongest columns are shown."
    data = _loadings_data(fit, names)
    return Chart("dendrogram", "Which features go together", caption, data, 0.6 + 0.18 * len(names), draw)


def error_by_rank(fit: LowRankFit) -> Chart | None:
    if not fit.errors:
        return None

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, (name, rows) in enumerate(fit.errors.items()):
            ranks, hidden, seen = np.array(rows, float).T
            axes.plot(ranks, hidden, markersize=4, **look(place, label=f"{name}, hidden values", linestyle="-"))
            axes.plot(ranks, seen, markersize=4, **look(place, label=f"{name}, seen values", linestyle=":"))
        axes.axvline(fit.rank, color=FAINT, lw=6, alpha=0.25)
        axes.set(xlabel="Rank", ylabel="Error", xticks=ranks)
        figure.legend(loc="outside right center")

    caption = (
        "A fifth of the values of a sample of patients was hidden and then guessed. An error of 1 is no better "
        "than one constant for each column. The grey bar marks this model's rank."
    )
    data: list[dict[str, Value]] = [
        {"method": name, "rank": rank, "error of hidden values": hidden, "error of seen values": seen}
        for name, rows in fit.errors.items()
        for rank, hidden, seen in rows
    ]
    return Chart("error_by_rank", "Error by rank, beside PCA", caption, data, 2.8, draw)


def _loadings_data(fit: LowRankFit, names: list[str]) -> list[dict[str, Value]]:
    return [
        {"column": name, **{f"latent feature {place}": one for place, one in enumerate(fit.loadings[name], 1)}}
        for name in names
    ]
