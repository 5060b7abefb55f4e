"""From a trial's file to its outcome models and their page."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from lifelines import CoxPHFitter

from app.analysis.plan import Plan, settle
from app.errors import ConflictError, InputError
from app.report.manuscript import manuscript
from app.report.outcomes.assembly import Provenance, build_outcomes
from app.report.page import report_page
from tests.support.samples import fit, read

N, END, MARKUP = 360, 100, "<script>alert(1)</script>"
OPTIONS = {
    "survival": {"time": "futime", "event": "status"},
    "event_values": [2],
    "competing_values": [1],
    "outcomes": ["relapse", "cost"],
    "site": "ward",
    "covariates": ["age", "arm", "joined", "weight"],
}
FRAME = {"end": END, "include_codes": ["a", "b"]}


def trial_tables():
    """`dose` is recorded within the window and after it."""
    rng, kind = np.random.default_rng(0), np.arange(N) % 3
    futime = np.ceil(rng.exponential(1500 / (1 + kind)))
    records = {
        "id": [f"p{number:03}" for number in range(N)],
        "age": rng.normal(60, 10, N).round(1),
        "arm": rng.choice(["drug", "placebo"], N),
        "ward": [*rng.choice(["east", MARKUP], N - 3), *["secret ward"] * 3],
        "futime": futime,
        "status": rng.choice(3, N, p=[0.1, 0.2, 0.7]),
        "joined": np.floor(futime * rng.random(N) * (rng.random(N) < 0.3)) - 0.5,
        "weight": rng.uniform(0.5, 2, N).round(2),
        "relapse": (rng.random(N) < np.array([0.3, 0.6, 0.04])[kind]).astype(int),
        "cost": rng.normal(100 + 20 * kind, 10).round(1),
    }
    visits = [
        {"id": records["id"], "day": day, "dose": rng.normal(5, 1, N).round(2)}
        | {"a": rng.normal(8 * (kind == 1)).round(2), "b": rng.normal(8 * (kind == 2)).round(2)}
        for day in (0, 60, 400)
    ]
    return pl.DataFrame(records), pl.concat(map(pl.DataFrame, visits))


@pytest.fixture(scope="module")
def trial():
    records, visits = trial_tables()
    dataset = read(records, visits, **OPTIONS)
    trained = fit(dataset, method="glrm", n_subtypes=3, frame=FRAME)
    return records.with_columns(trained.members["subtype"]), visits, dataset, trained.pipeline


def outcomes(pipeline, dataset, **asked):
    plan = settle(Plan(kind="outcomes", model_id="m", **asked), dataset.summary)
    about = Provenance("m", "d", ["Subtype 0", MARKUP, "$\\frac{$\x01"], "weak")
    return build_outcomes(pipeline, dataset, plan, about, 11, lambda *_: None)


@pytest.fixture(scope="module")
def result(trial):
    return outcomes(trial[3], trial[2], covariates=["AGE", "ward"], treatment="arm")


@pytest.mark.filterwarnings("ignore:It looks like your weights|It appears your weights")
def test_hazard_ratios_are_those_of_a_landmark_analysis_by_hand(trial):
    records, visits, dataset, pipeline = trial
    asked = {"covariates": ["dose"], "reference": 1, "entry": "joined", "weights": "weight", "outcomes": []}
    found = outcomes(pipeline, dataset, **asked)
    followed = records.with_columns(visits.filter(day=60)["dose"]).filter(pl.col("futime") > END)
    for model, status in zip(found.models, (2, 1), strict=True):
        frame = followed.select(
            "dose",
            "weight",
            first=pl.col("subtype") == 0,
            last=pl.col("subtype") == 2,
            time=pl.col("futime") - END,
            entry=(pl.col("joined") - END).clip(0),
            event=pl.col("status") == status,
        ).to_pandas()
        fitted = CoxPHFitter().fit(frame, "time", "event", entry_col="entry", weights_col="weight")
        ours = [one.estimate for one in model.covariates + model.effects]
        assert ours == pytest.approx(fitted.hazard_ratios_.tolist(), rel=1e-3)
    assert (found.landmark, found.hazard_ratios) == (END, found.models[0].effects)
    (lost,) = found.left_out.values()  # a range, since one subtype lost only a few
    assert lost.at_least <= N - len(followed) <= lost.at_most == lost.at_least + 9


def test_each_outcome_gets_its_measure_and_the_placebo_is_the_control(result):
    assert [(model.outcome, model.measure) for model in result.models] == [
        ("status = 2", "hazard_ratio"),
        ("status = 1", "hazard_ratio"),
        ("cost", "difference"),
        ("relapse", "odds_ratio"),
    ]
    treatment = result.models[0].treatment
    assert (treatment.control, treatment.interaction) == ("placebo", result.interaction)
    assert [(one.subtype, one.arm) for one in treatment.effects] == [(k, "drug") for k in (0, 1, 2, None)]
    assert {"incidence", "forest_0"} <= {figure.name for figure in result.pictures}


def test_nothing_rests_on_or_gives_away_a_few_patients(trial, result):
    relapses = trial[0].group_by("subtype").agg(pl.sum("relapse")).sort("relapse")
    rare, n_relapses = relapses.row(0)
    assert 0 < n_relapses < 11
    model = result.models[3]
    assert next(one for one in model.groups if one.subtype == rare).events.exact is None
    for effect in model.effects:
        assert (
            (effect.estimate is None)
            == (effect.corrected.estimate is None)
            == (rare in (effect.subtype, result.reference))
        )
    for effect in model.treatment.effects:
        assert (effect.treated.events is None) == (effect.controls.events is None) == (effect.subtype in (rare, None))
    exact = outcomes(trial[3], trial[2], covariates=["age", "ward"], outcomes=["relapse"], exact=True)
    assert next(one for one in exact.models[2].groups if one.subtype == rare).events.exact == n_relapses
    assert exact.hazard_ratios == result.hazard_ratios
    assert "For sharing" in exact.cautions[0]
    with pytest.raises(ConflictError, match="for sharing"):
        manuscript(exact)
    shown = result.model_dump_json() + report_page(result)
    assert "secret ward" not in shown
    assert not any(f'"{patient}"' in shown for patient in trial[0]["id"])


def test_doubt_about_the_fit_is_not_corrected_for_as_misassignment(trial, result):
    pipeline, subtypes = trial[3], trial[3].model.subtypes
    doubtful = replace(pipeline, model=replace(pipeline.model, subtypes=replace(subtypes, softening=30)))
    assert outcomes(doubtful, trial[2], outcomes=[]).classification == result.classification


def test_the_page_keeps_text_as_text_and_gives_its_cautions(trial, result):
    page = report_page(result)
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "arm is not known to be randomised" in page
    assert "verdict on these subtypes is &#39;weak&#39;" in page
    randomised = outcomes(trial[3], trial[2], treatment="arm", randomised=True, covariates=["a"], outcomes=[])
    assert not any("randomised" in caution for caution in randomised.cautions)
    assert any("made partly from a." in caution for caution in randomised.cautions)


def test_dates_and_other_units_give_the_same_result(trial):
    records, visits, dataset, pipeline = trial
    records = records.drop("subtype").with_columns(pl.col("joined").ceil())
    asked = {"covariates": ["dose"], "entry": "joined", "outcomes": []}
    expected = outcomes(pipeline, read(records, visits, **OPTIONS), **asked)
    in_hours = records.with_columns(pl.col("futime", "joined") * 24), visits.with_columns(pl.col("day") * 24)
    hourly = outcomes(pipeline, read(in_hours[0], in_hours[1].rename({"day": "hour"}), **OPTIONS), **asked)

    def dated(table, *names):
        starts = [date(2010, 1, 1) + timedelta(int(patient[1:])) for patient in table["id"]]
        return table.with_columns((pl.Series(starts) + pl.duration(days=pl.col(name))).alias(name) for name in names)

    dataset = read(dated(records, "futime", "joined"), dated(visits, "day").rename({"day": "date"}), **OPTIONS)
    by_date = outcomes(fit(dataset, method="glrm", n_subtypes=3, frame=FRAME).pipeline, dataset, **asked)
    for found in (hourly, by_date):
        assert [one.low for one in found.hazard_ratios] == pytest.approx([one.low for one in expected.hazard_ratios])


def test_survival_is_not_modelled_without_a_window(trial):
    pipeline = fit(trial[2], method="glrm", n_subtypes=3, frame=FRAME | {"end": None}).pipeline
    found = outcomes(pipeline, trial[2])
    assert (found.hazard_ratios, found.risks) == ([], None)
    assert "No input window was set" in found.not_modelled["status"]
    with pytest.raises(InputError, match=r"No outcome can be modelled.*`frame.end`"):
        outcomes(pipeline, trial[2], outcomes=[])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"covariates": ["height"]}, "covariates: the dataset has no column 'height'"),
        ({"covariates": ["cost"]}, "covariates: 'cost' is an outcome"),
        ({"outcomes": ["age"]}, "outcomes: 'age' is no outcome"),
        ({"treatment": "age"}, "treatment: 'age' must have 2 to 6 arms"),
        ({"treatment": "arm", "control": "sham"}, "control: the arms of 'arm' are drug, placebo"),
        ({"randomised": True}, "randomised: has no use without `treatment`"),
        ({"weights": "joined"}, "weights: 'joined' has negative values"),
        ({"weights": "ward"}, "weights: 'ward' holds no numbers"),
        ({"competing": "relapse"}, "competing: some patients have both"),
        ({"strata": "ward", "clusters": "ward"}, "clusters: there must be more"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused_with_its_cause(trial, asked, message):
    with pytest.raises(InputError, match=message):
        outcomes(trial[3], trial[2], **asked)
