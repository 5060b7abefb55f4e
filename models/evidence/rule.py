"""A score of a few yes-or-no questions that stands in for the model at the bedside."""

from collections.abc import Iterable
from heapq import nlargest
from itertools import compress, pairwise

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score

from models.evidence.findings import Condition, Rule
from models.evidence.statistics import wilson_interval
from models.evidence.suppression import count_range
from models.evidence.variables import OTHER, Variable
from models.numerics.arrays import Bools, Floats, Ints

FEWEST_VARIABLES, MOST_CONDITIONS = 3, 6
MOST_POINTS = 10

_CANDIDATES = 600
_LEAST_GAIN = 0.01  # of the variation in membership, for a condition beyond the first three

Question = tuple[Condition, Floats]  # with each answer: 1, 0, or NaN if unknown


def bedside_rule(variables: Iterable[Variable], labels: Ints, floor: int) -> Rule | None:
    """Patients must come in random order. Every third is held out, and has no say in the rule."""
    train = np.arange(len(labels)) % 3 > 0
    n_subtypes = labels.max(initial=0) + 1
    if n_subtypes < 2 or len(np.unique(labels[train])) < n_subtypes or np.sum(~train) < floor:
        return None
    members = np.eye(n_subtypes)[labels[train]]
    members = (members - members.mean(axis=0)) / np.sqrt(members.mean(axis=0))

    def score(question: Question) -> float:
        holds = _filled(question[1][train])
        return float(((holds @ members) ** 2).sum() / holds.var())

    questions = (one for variable in variables for one in _questions(variable, train, floor))
    chosen = _select(nlargest(_CANDIDATES, questions, key=score), train, members)
    while chosen:
        points, unknown_points = _points(chosen, train, labels)
        if all(worth := [own.any() for own in points[1:]]):
            break
        chosen = list(compress(chosen, worth))
    else:
        return None
    predicted, truth = _totals(_answers(chosen)[~train], points, unknown_points).argmax(axis=1), labels[~train]
    agreed = int(np.sum(predicted == truth))
    low, high = wilson_interval(count_range(agreed, agreed), len(truth))
    return Rule(
        start=points[0].tolist(),
        conditions=[
            condition.model_copy(update={"points": own, "unknown_points": unknown})
            for (condition, _), own, unknown in zip(chosen, points[1:].tolist(), unknown_points.tolist(), strict=True)
        ],
        agreement=round(agreed / len(truth), 2),
        interval=(round(low, 2), round(high, 2)),
        kappa=round(cohen_kappa_score(predicted, truth), 2) if len(np.union1d(predicted, truth)) > 1 else 0,
        guessing=round(np.bincount(labels).max() / len(labels), 2),
    )


def _questions(variable: Variable, train: Bools, floor: int) -> list[Question]:
    values = variable.values
    known = values[train & ~np.isnan(values)]
    asked: list[tuple[str, float | str | None, Bools]] = []
    if variable.kind == "level":
        asked = [("is", level, values == i) for i, level in enumerate(variable.levels) if level != OTHER]
    elif variable.kind != "number":
        asked = [("present", None, values == 1)]
    elif len(known):
        for cut in _round_cuts(known):
            is_high_rare = np.mean(known > cut) <= 0.5  # points go to the unusual answer
            asked.append(("above", cut, values > cut) if is_high_rare else ("at_most", cut, values <= cut))
    fields = {"feature": variable.name, "summary": variable.summary}
    return [
        (
            Condition.model_validate(fields | {"relation": relation, "value": value}),
            np.where(np.isnan(values), np.nan, holds),
        )
        for relation, value, holds in asked
        if floor <= holds[train].sum() <= len(known) - floor
    ]


def _round_cuts(values: Floats) -> list[float]:
    """Between each two of some quantiles, the number with the fewest digits."""
    cuts = []
    for low, high in pairwise(np.unique(np.quantile(values, np.linspace(0.02, 0.98, 17), method="lower")).tolist()):
        rounded = (float(f"{near:.{digits}g}") for digits in range(1, 17) for near in (low, (low + high) / 2))
        cuts.append(next((cut for cut in rounded if low <= cut < high), low))
    return cuts


def _select(questions: list[Question], train: Bools, members: Floats) -> list[Question]:
    """Forward selection by least squares. The first three are about different variables, where there are so many."""
    if not questions:
        return []
    residuals = np.stack([_filled(holds[train]) for _, holds in questions], axis=1)
    residuals -= residuals.mean(axis=0)
    names = np.array([condition.feature for condition, _ in questions])
    chosen: list[int] = []
    while len(chosen) < MOST_CONDITIONS:
        squares = (residuals**2).sum(axis=0)
        gains = np.where(squares > 1e-6, ((residuals.T @ members) ** 2).sum(axis=1) / squares.clip(1e-6), 0)
        fresh = ~np.isin(names, names[chosen]) & (gains > 0)
        best = int(np.argmax(gains * fresh if len(chosen) < FEWEST_VARIABLES and fresh.any() else gains))
        least_gain = _LEAST_GAIN * (members**2).sum() if len(chosen) >= FEWEST_VARIABLES else 0
        if gains[best] <= least_gain:
            break
        chosen.append(best)
        residuals -= np.outer(residuals[:, best], residuals[:, best] @ residuals / squares[best])
    return [questions[i] for i in chosen]


def _filled(answers: Floats) -> Floats:
    """An unknown answer is no evidence either way, as in the model, so it counts as the average one."""
    return np.where(np.isnan(answers), np.nanmean(answers, axis=0), answers)


def _answers(questions: list[Question]) -> Floats:
    return np.stack([answers for _, answers in questions], axis=1)


def _totals(answers: Floats, points: Ints, unknown_points: Ints) -> Ints:
    return np.asarray(points[0] + (answers == 1) @ points[1:] + np.isnan(answers) @ unknown_points)


def _points(questions: list[Question], train: Bools, labels: Ints) -> tuple[Ints, Ints]:
    """Logistic weights as whole numbers, at the scale that loses least by rounding.

    (1 + conditions, subtypes) to start with and for each yes, and (conditions, subtypes) for each unknown answer.
    """
    answers, labels = _answers(questions)[train], labels[train]
    model = LogisticRegression(max_iter=500).fit(_filled(answers), labels)
    weights = np.vstack([model.intercept_, model.coef_.T])
    weights = np.hstack([np.zeros_like(weights), weights]) if weights.shape[1] == 1 else weights
    weights -= weights.min(axis=1, keepdims=True)
    weights /= weights[1:].max() or 1
    average = weights[1:] * np.nanmean(answers, axis=0)[:, None]
    scaled = [
        (np.rint(weights * most).astype(int), np.rint(average * most).astype(int))
        for most in range(MOST_POINTS // 2, MOST_POINTS + 1)
    ]
    return max(scaled, key=lambda points: np.sum(_totals(answers, *points).argmax(axis=1) == labels))
