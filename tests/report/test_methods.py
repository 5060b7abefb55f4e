"""The methods paragraph says what was fitted, and not what was asked for."""

from dataclasses import replace

import numpy as np
import pytest

from app.analysis.description import params_as_used
from app.analysis.plan import Plan
from app.report.methods import describe_methods
from app.report.profile import profile_cohort
from app.report.subjects import read_subjects
from models.data.study_frame import Frame
from models.encoder import Encoding
from models.subtypes.subtypes import Subtypes
from tests.support.samples import CLINIC_OPTIONS, clinic_patients, fit, read

DATASET = read(clinic_patients(45), **CLINIC_OPTIONS)


@pytest.fixture(scope="module")
def pipeline():
    return fit(DATASET, method="glrm", n_subtypes=3).pipeline


def paragraph(pipeline, null_tested=True, asked=None, **changes):
    table = profile_cohort(read_subjects(pipeline, DATASET, 1, lambda _: None), lambda _: None)
    plan = Plan(method=pipeline.model.method, n_subtypes=3, params=asked or {})
    changed = replace(pipeline, model=replace(pipeline.model, **changes))
    return describe_methods(changed, plan, DATASET, table, null_tested).text


@pytest.mark.parametrize(
    ("asked", "noise", "used", "words"),
    [
        ("mixture", 0.01, "mixture", "a Student-t mixture"),
        ("mixture", 1 - 1e-9, "kmeans", "k-means"),
        ("kmeans", 0.01, "kmeans", "k-means"),
        ("ward", 0.01, "ward", "Ward's method"),
    ],
)
def test_it_names_the_clustering_that_was_used(pipeline, asked, noise, used, words):
    """Under much noise, a mixture leaves a subtype without patients and falls back to k-means."""
    rng = np.random.default_rng(0)
    points = (np.repeat(np.eye(3), [60, 25, 15], axis=0) + rng.normal(0, 0.1, (100, 3))) * (1 - noise)
    encoding = Encoding(points, np.tile(noise * np.eye(3), (100, 1, 1)))
    model = replace(pipeline.model, subtypes=Subtypes.fit(encoding, 3, asked, 0, lambda _: None))
    assert f"divided into 3 subtypes by {words}" in paragraph(
        pipeline, asked={"clustering": asked}, subtypes=model.subtypes
    )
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
    assert words in paragraph(trained.pipeline)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        ({}, "All visits"),
        ({"start": 30}, "Visits 30 days or more after time zero"),
        ({"zero_codes": ["I10"]}, "Visits 0 days or more after time zero"),
        ({"end": 365}, "Visits from 0 to 365 days after time zero"),
    ],
)
def test_it_names_the_visits_that_were_used(pipeline, frame, words):
    assert paragraph(pipeline, frame=Frame(**frame)).startswith(f"{words} were used.")


def test_it_claims_no_test_of_the_null_that_was_not_run(pipeline):
    assert "The null" in paragraph(pipeline)
    assert "The null" not in paragraph(pipeline, null_tested=False)
