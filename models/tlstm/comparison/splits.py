"""Cells against each other and against a linear baseline, over repeated random splits by patient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score, rand_score

from models.data.cohort import Cohort
from models.data.features import Features
from models.data.study_frame import Framed
from models.data.targets import Target, find_target
from models.encoder import Progress, part_of
from models.errors import ModelError
from models.numerics.arrays import Floats, Ints
from models.subtypes.subtypes import Subtypes
from models.tlstm.comparison.baseline import Summaries, kmeans_predictions, linear_predictions
from models.tlstm.comparison.scores import Comparison, SplitScores, classes_of, score, summarise
from models.tlstm.design import outcomes_of
from models.tlstm.encoder import Tlstm
from models.tlstm.params import CompareParams, TlstmParams

BASELINE = "linear"


class _Side(NamedTuple):
    """The training or the test patients of a split."""

    inputs: Cohort
    targets: list[Target]
    labels: Floats | None


def gather(
    cohort: Cohort, target_names: Sequence[str], params: CompareParams, splits: Sequence[dict[str, SplitScores]]
) -> Comparison:
    columns = [find_target(cohort, name, np.zeros(len(cohort))).column for name in target_names]
    methods = [summarise(method, [split[method] for split in splits], columns) for method in splits[0]]
    n_test = _test_size(cohort, params)
    return Comparison(repeats=len(splits), n_training=len(cohort) - n_test, n_test=n_test, methods=methods)


def compare_on_split(
    framed: Framed,
    outcomes: Cohort,
    target_names: Sequence[str],
    labels_name: str | None,
    n_subtypes: int | None,
    params: CompareParams,
    seed: int,
    repeat: int,
    progress: Progress,
) -> dict[str, SplitScores]:
    """Every method on one split, which depends only on `seed` and `repeat`. Nothing is fitted on its test patients."""
    if not target_names and labels_name is None:
        raise ModelError("a comparison needs `targets` to predict, or a column of true labels")
    rng = np.random.default_rng([seed, repeat])
    tested, trained = np.split(rng.permutation(len(outcomes)), [_test_size(outcomes, params)])
    features = Features.fit(framed.inputs.take(trained), params.training.scaling)
    training, test = (
        _side(framed.take(own), outcomes.take(own), features, target_names, labels_name) for own in (trained, tested)
    )
    if training.labels is not None and n_subtypes is None:
        n_subtypes = max(len(np.unique(training.labels[~np.isnan(training.labels)])), 1)

    trials, shared_seed = {}, int(rng.integers(2**31))
    for position, cell in enumerate(params.cells):
        settings = params.training.model_copy(update={"cell": cell, "networks": params.training.networks or 1})
        part = part_of(progress, position, len(params.cells) + 1)
        trials[str(cell)] = _try_cell(training, test, n_subtypes, settings, shared_seed, part)
    part = part_of(progress, len(params.cells), len(params.cells) + 1)
    return trials | {BASELINE: _try_baseline(training, test, n_subtypes, shared_seed, part)}


def _test_size(cohort: Cohort, params: CompareParams) -> int:
    size = round(params.test_share * len(cohort))
    if min(size, len(cohort) - size) < 2:
        raise ModelError("there are too few patients to split: training and testing each need at least two")
    return size


def _side(
    framed: Framed, outcomes: Cohort, features: Features, target_names: Sequence[str], labels_name: str | None
) -> _Side:
    scaled = features.transform(framed.inputs, framed.origins)
    inputs, origins = scaled.inputs, scaled.origins
    labels = None if labels_name is None else find_target(outcomes, labels_name, origins)
    targets = [find_target(outcomes, name, origins) for name in target_names]
    return _Side(inputs, targets, None if labels is None else _one_for_each_patient(labels))


def _one_for_each_patient(labels: Target) -> Floats:
    """In a table of visits, a patient's label is repeated on each row. The last one counts."""
    if labels.timeline is None:
        return labels.values
    starts = labels.timeline.starts
    return np.where(np.diff(starts) > 0, np.append(np.nan, labels.values)[starts[1:]], np.nan)


def _try_cell(
    training: _Side, test: _Side, n_subtypes: int | None, params: TlstmParams, seed: int, progress: Progress
) -> SplitScores:
    model = Tlstm.fit(training.inputs, training.targets, params, seed, progress)
    at = outcomes_of(test.inputs, test.targets)
    trial = SplitScores(loss=model.history["loss"])
    for position, (target, predictions) in enumerate(
        zip(test.targets, model.predict(test.inputs, at.timeline), strict=True)
    ):
        if target.timeline is not None:
            # Predictions are at the times of all sequences together, of which this one has some.
            column = sum(other.timeline is not None for other in test.targets[:position])
            predictions = predictions[at.visits.stored(column)[0]]
        trial.errors[target.column.name] = score(target.column, target.values, predictions)
    if test.labels is not None and n_subtypes:
        subtypes = Subtypes.fit(
            model.encode(training.inputs), n_subtypes, params.clustering, seed, lambda _: progress(1)
        )
        trial.rand, trial.adjusted_rand = _agreement(test.labels, subtypes.assign(model.encode(test.inputs)).subtype)
    return trial


def _try_baseline(training: _Side, test: _Side, n_subtypes: int | None, seed: int, progress: Progress) -> SplitScores:
    summaries, rng, trial = Summaries(training.inputs), np.random.default_rng(seed), SplitScores()
    for position, (taught, asked) in enumerate(zip(training.targets, test.targets, strict=True)):
        known, rows = ~np.isnan(taught.values), summaries(test.inputs, asked.timeline)
        predictions = linear_predictions(
            summaries(training.inputs, taught.timeline)[known],
            taught.values[known],
            rows,
            classes_of(taught.column),
            rng,
        )
        trial.errors[asked.column.name] = score(asked.column, asked.values, predictions)
        progress(position / len(test.targets))
    if test.labels is not None and n_subtypes:
        found = kmeans_predictions(summaries(training.inputs, None), summaries(test.inputs, None), n_subtypes, seed)
        trial.rand, trial.adjusted_rand = _agreement(test.labels, found)
    progress(1)
    return trial


def _agreement(labels: Floats, subtypes: Ints) -> tuple[float | None, float | None]:
    known = ~np.isnan(labels)
    if known.sum() < 2:
        return None, None
    truth = np.unique(labels[known], return_inverse=True)[1]
    return float(rand_score(truth, subtypes[known])), float(adjusted_rand_score(truth, subtypes[known]))
