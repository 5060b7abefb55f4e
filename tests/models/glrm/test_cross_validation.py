import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.decomposition import PCA

from models.encoder import part_of
from models.errors import ModelError
from models.glrm.cross_validation import gather, run_fold
from models.glrm.params import CrossValidationParams
from tests.models.glrm.samples import MIXED, as_given, low_rank_values, mixed_values, scaled


def validate(inputs, progress=lambda _: None, **params):
    params = CrossValidationParams(**params)
    return gather([run_fold(inputs, params, 0, n, part_of(progress, n, params.folds)) for n in range(params.folds)])


def test_tailored_losses_beat_pca_of_equal_rank():
    reported = []
    result = validate(scaled(as_given(mixed_values(), MIXED))[0], reported.append, ranks=[1, 2], penalties=[1, 4])
    errors = {(score.method, score.rank, score.penalty): score.test_error for score in result.scores}
    assert len(errors) == 6
    assert errors["glrm", 2, 1] < errors["pca", 2, None] < errors["glrm", 1, 1]
    assert (result.best.test_error, len(result.best.test_errors)) == (min(errors.values()), 5)
    assert reported == sorted(reported)
    assert reported[-1] == 1


def test_hidden_cells_stay_hidden():
    """In pure noise nothing can beat the constant guess, however well it fits what it saw."""
    values = np.random.default_rng(0).permuted(mixed_values(), axis=0)
    result = validate(scaled(as_given(values, MIXED))[0], ranks=[6], penalties=[0.5], objective="joint", max_sweeps=10)
    for score in result.scores:
        assert score.train_error < 0.8
        assert score.test_error > 1


def test_pca_and_the_normalised_error_match_a_plain_calculation():
    values = low_rank_values(3000) * np.arange(1, 13)
    hidden = np.random.default_rng(1).random(values.shape) < 0.2
    seen = np.where(hidden, np.nan, values)
    means, deviations = np.nanmean(seen, axis=0), np.nanstd(seen, axis=0)
    standard = np.nan_to_num((seen - means) / deviations)
    pca = PCA(3).fit(standard)
    errors = (pca.inverse_transform(pca.transform(standard)) * deviations + means - values) ** 2 / values.var(0)
    score = validate(as_given(values), ranks=[3], penalties=[1], max_sweeps=1).scores[-1]
    assert (score.train_error, score.test_error) == pytest.approx((errors[~hidden].mean(), errors[hidden].mean()), 0.05)


def test_folds_run_on_their_own_in_any_order():
    inputs, params = as_given(low_rank_values(60)), CrossValidationParams(ranks=[2], folds=3)
    folds = [run_fold(inputs, params, 0, fold, lambda _: None) for fold in (2, 1, 0)]
    assert gather(folds[::-1]) == validate(inputs, ranks=[2], folds=3)


def test_what_cannot_be_validated_is_refused():
    with pytest.raises(ModelError, match="too few varying values"):
        validate(as_given(np.ones((20, 3))))
    with pytest.raises(ValidationError, match="takes `ranks`"):
        CrossValidationParams(rank=3)
