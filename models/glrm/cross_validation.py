"""How well models of several ranks and penalties fill in hidden cells, beside PCA of the same rank."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Literal, get_args

import numpy as np
from pydantic import BaseModel, Field
from sklearn.utils.extmath import randomized_svd

from models.data.cohort import Cohort
from models.data.table import FLAG_TYPES, ColumnType
from models.encoder import Progress
from models.errors import ModelError
from models.glrm.decoding import best_guess
from models.glrm.design_matrix import InputColumn, Matrix, MatrixLayout
from models.glrm.losses import Quadratic
from models.glrm.params import CrossValidationParams
from models.glrm.solver import Factorization
from models.glrm.x_step import linear_predictor
from models.numerics.arrays import Bools, Floats
from models.numerics.threads import in_blocks, one_library_thread

_PENALTIES = (1.0, 8.0, 64.0)

Contender = Literal["glrm", "pca"]
Setting = tuple[Contender, int, float | None]


class Score(BaseModel):
    """A cell's error is squared for numbers, 1 - cos for periodic values, and 0 or 1 for flags and categories. It is
    divided by its feature's mean error under a constant guess, and averaged over cells: 1 is no better than that."""

    method: Contender
    rank: int
    penalty: float | None
    train_error: float = Field(description="The mean over the folds, on the cells that the model saw.")
    test_error: float = Field(description="The mean over the folds, on the hidden cells.")
    train_errors: list[float] = Field(description="For each fold.")
    test_errors: list[float] = Field(description="For each fold.")


class CrossValidation(BaseModel):
    folds: int
    n_patients: int = Field(description="Fewer than the dataset's if their matrix would exceed `max_cells`.")
    scores: list[Score]
    best: Score = Field(description="The low rank model with the least test error.")


class Fold(BaseModel):
    n_patients: int
    errors: list[tuple[Setting, float, float]]  # on the seen cells, and on the hidden ones


def gather(folds: list[Fold]) -> CrossValidation:
    scores = []
    for errors in zip(*(fold.errors for fold in folds), strict=True):
        settings, train, test = zip(*errors, strict=True)
        method, rank, penalty = settings[0]
        scores.append(
            Score(
                method=method,
                rank=rank,
                penalty=penalty,
                train_error=float(np.mean(train)),
                test_error=float(np.mean(test)),
                train_errors=list(train),
                test_errors=list(test),
            )
        )
    best = min((score for score in scores if score.method == "glrm"), key=lambda score: score.test_error)
    return CrossValidation(folds=len(folds), n_patients=folds[0].n_patients, scores=scores, best=best)


def run_fold(inputs: Cohort, params: CrossValidationParams, seed: int, fold: int, progress: Progress) -> Fold:
    """Needs nothing from any other fold: the seed alone deals the cells out."""
    layout = MatrixLayout.fit(inputs, params)
    all_quadratic = {"losses": {}, "type_losses": dict.fromkeys(get_args(ColumnType), Quadratic())}
    plain = MatrixLayout.fit(inputs, params.model_copy(update=all_quadratic))
    rng = np.random.default_rng(seed)
    inputs = plain.sample(inputs, params.max_cells, rng)
    hidden = rng.integers(params.folds, size=(len(inputs), plain.n_features), dtype=np.int8) == fold
    observed = plain.matrix(inputs)
    errors_of = partial(_train_and_test_errors, observed, plain, hidden)

    problem = Factorization(layout.hide(layout.matrix(inputs), hidden), layout, params, seed)
    ranks = sorted(set(params.ranks))
    grid = list(product(ranks, sorted(set(params.penalties or _PENALTIES)) if params.penalised else [0.0]))
    errors: list[tuple[Setting, float, float]] = []
    with one_library_thread():
        for rank, penalty in grid:
            fitted = _glrm(problem, rank, penalty, lambda done: progress((len(errors) + done) / (len(grid) + 1)))
            errors.append((("glrm", rank, penalty), *errors_of(layout, fitted)))
        for rank in ranks:
            fitted = _pca(plain.hide(observed, hidden), rank, int(rng.integers(2**31)))
            errors.append((("pca", rank, None), *errors_of(plain, fitted)))
            progress((len(grid) + (len(errors) - len(grid)) / len(ranks)) / (len(grid) + 1))
    return Fold(n_patients=len(inputs), errors=errors)


def _glrm(problem: Factorization, rank: int, penalty: float, progress: Progress) -> Callable[[slice], Floats]:
    x, loadings, _ = problem.solve(rank, penalty, progress)
    return lambda rows: problem.layout.predict(linear_predictor(x[rows], loadings))


def _pca(matrix: Matrix, rank: int, seed: int) -> Callable[[slice], Floats]:
    """As it is commonly done: on standardised, one-hot columns, with the mean for a missing cell."""
    seen = (matrix.weights > 0).astype(np.float32)
    means = Quadratic().average(matrix.values, seen).astype(np.float32)
    centred = (matrix.values - means) * seen
    deviations = np.sqrt(Quadratic().average(centred**2, seen)).clip(1e-6).astype(np.float32)
    centred /= deviations
    left, singular_values, right = randomized_svd(centred, rank, random_state=seed)
    return lambda rows: (left[rows] * singular_values @ right * deviations + means).astype(float)


def _train_and_test_errors(
    observed: Matrix, plain: MatrixLayout, hidden: Bools, layout: MatrixLayout, predict: Callable[[slice], Floats]
) -> tuple[float, float]:
    """`observed` is laid out by `plain`, and the predictions by `layout`."""
    fitted = np.empty((len(hidden), layout.width), np.float32, order="F")
    list(in_blocks(lambda rows: np.copyto(fitted[rows], predict(rows).clip(-1e15, 1e15)), *fitted.shape))
    totals, counts = np.zeros(2), np.zeros(2)
    for j, (source, span) in enumerate(zip(plain.sources, plain.spans, strict=True)):
        if not (source.width and layout.sources[j].width):
            continue
        truths = best_guess(source, observed.values[:, span].astype(float))
        guesses = best_guess(layout.sources[j], fitted[:, layout.spans[j]].astype(float))
        for time_bin, first in enumerate(range(span.start, span.stop, source.width)):
            seen = observed.weights[:, first] > 0
            truth, is_test = truths[seen, time_bin], hidden[seen, plain.features[first]]
            if len(truth) and np.ptp(truth) > 0:
                totals += np.bincount(is_test, _relative_errors(source, truth, guesses[seen, time_bin]), 2)
                counts += np.bincount(is_test, minlength=2)
    if not counts.all():
        raise ModelError("there are too few varying values to hide some in each fold")
    return float(totals[0] / counts[0]), float(totals[1] / counts[1])


def _relative_errors(source: InputColumn, truth: Floats, guess: Floats) -> Floats:
    """Each cell's error, over the mean error of the best constant guess."""
    if source.column.type in (*FLAG_TYPES, "categorical"):
        mode = np.bincount(truth.astype(int)).argmax()
        return np.asarray((truth != guess) / np.mean(truth != mode))
    if source.column.type == "periodic":
        mean = np.angle(np.exp(2j * np.pi * truth).sum()) / (2 * np.pi)
        return np.asarray(np.sin(np.pi * (truth - guess)) ** 2 / np.mean(np.sin(np.pi * (truth - mean)) ** 2))
    return np.asarray((truth - guess) ** 2 / truth.var())
