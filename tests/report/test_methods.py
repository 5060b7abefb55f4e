"""The methods paragraph says what was fitted, and not what was asked for."""

from dataclasses import replace

import numpy as np
import pytest

from app.analysis.description import params_as_used
from app.analysis.plan import Plan
from app.report.methods import describe_methods
from models.data.study_frame import Frame
from models.encoder import Encoding
from models.subtypes.subtypes import Subtypes
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

DATASET = read(clinic_patients(45), **CLINIC_OPTIONS)


@pytest.fixture(scope="module")
def model():
    return fit(DATASET, method="glrm", n_subtypes=3).pipeline.model


def paragraph(model, null_tested=True, **params):
    plan = Plan(method=model.method, n_subtypes=3, params=params)
    return describe_methods(model, plan, DATASET, 1, null_tested).text


@pytest.mark.parametrize(
    ("asked", "noise", "used", "words"),
    [
        ("mixture", 0.01, "mixture", "a Student-t mixture"),
        ("mixture", 1 - 1e-9, "kmeans", "k-means"),
        ("kmeans", 0.01, "kmeans", "k-means"),
        ("ward", 0.01, "ward", "Ward's method"),
    ],
)
def test_it_names_the_clustering_that_was_used(model, asked, noise, used, words):
    """Under much noise, a mixture leaves a subtype without patients and falls back to k-means."""
    rng = np.random.default_rng(0)
    points = (np.repeat(np.eye(3), [60, 25, 15], axis=0) + rng.normal(0, 0.1, (100, 3))) * (1 - noise)
    encoding = Encoding(points, np.tile(noise * np.eye(3), (100, 1, 1)))
    model = replace(model, subtypes=Subtypes.fit(encoding, 3, asked, 0, lambda _: None))
    assert f"divided into 3 by {words}" in paragraph(model, clustering=asked)
    assert params_as_used(model, Plan(method="glrm", params={"clustering": asked}))["clustering"] == used


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({}, "a variational autoencoder with time-aware LSTM cells (after Baytas et al., 2017), trained to predict"),
        ({"target_use": "guide"}, "guided by the targets score, and divided"),
        ({"autoencoder": "paper", "cell": "lstm"}, "a sequence-to-sequence autoencoder with plain LSTM cells"),
    ],
)
def test_it_names_the_network_that_was_trained(params, words):
    trained = fit(
        DATASET, method="tlstm", n_subtypes=2, targets=["score"], params=params | {"epochs": 1, "networks": 1}
    )
    assert words in paragraph(trained.pipeline.model)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        ({}, "All visits"),
        ({"start": 30}, "Visits 30 days or more after time zero"),
        ({"zero_codes": ["I10"]}, "Visits 0 days or more after time zero"),
        ({"end": 365}, "Visits from 0 to 365 days after time zero"),
    ],
)
def test_it_names_the_visits_that_were_used(model, frame, words):
    assert paragraph(replace(model, frame=Frame(**frame))).startswith(f"{words} were used.")


def test_it_claims_no_test_of_the_null_that_was_not_run(model):
    assert "The null" in paragraph(model)
    assert "The null" not in paragraph(model, null_tested=False)
