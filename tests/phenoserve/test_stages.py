import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from app.analysis.assignment import assign_one
from app.analysis.assignment_table import PARQUET, write_table
from benchmarks.stages import Illness, plant
from phenoserve import DataError, Subtyper

pytestmark = pytest.mark.filterwarnings("ignore:Dropped", "ignore:.*each patient has one row")

FIELDS = ["stage", "stage_low", "stage_high", "entry_stage"]
ILLNESS = Illness(n_subtypes=2, single_visits=0.1)


def fit(visits, n_subtypes=2):
    return Subtyper(n_subtypes, method="glrm", stages=True, verbose=False).fit(visits)


@pytest.fixture(scope="module")
def cohort():
    return plant(ILLNESS, 200, seed=0)


@pytest.fixture(scope="module")
def model(cohort):
    return fit(cohort.visits)


def test_members_have_the_stages_that_a_reloaded_model_answers_alone_or_in_a_batch(model, cohort):
    loaded = Subtyper.from_bytes(model.to_bytes())
    answers = loaded.assign(cohort.visits)
    assert loaded.stages
    assert answers["stage"].null_count() == 0
    assert_frame_equal(answers.select(FIELDS), model.model_.training.members.select(FIELDS), check_exact=True)
    for patient in (0, 7, 199):
        rows = cohort.visits.filter(patient_id=patient).drop("patient_id").to_dicts()
        alone = assign_one(loaded.model_.pipeline, "", {"visits": [{"time": r.pop("time"), "values": r} for r in rows]})
        assert tuple(alone[field] for field in FIELDS) == answers.select(FIELDS).row(patient)


def test_a_stage_grows_from_the_first_visit_and_lies_in_its_interval(model, cohort):
    answers = model.assign(cohort.visits)
    seen_again = cohort.visits.group_by("patient_id", maintain_order=True).len()["len"] > 1
    assert ((answers["stage"] > answers["entry_stage"]) == seen_again).all()
    assert answers["stage"].is_between(answers["stage_low"], answers["stage_high"]).all()


def test_patients_who_do_not_progress_get_no_stage_and_are_told_so():
    visits = plant(Illness(progresses=False), 150, seed=1).visits
    model = fit(visits)
    answers = pl.read_parquet(io.BytesIO(write_table(model.assign(visits), PARQUET)))
    assert model.description_.courses == [None, None]
    assert answers["stage"].dtype == pl.Float64
    assert answers["stage"].null_count() == len(answers)
    assert answers["flags"].str.contains("no_stage").all()


def test_a_cohort_without_repeated_visits_is_refused(cohort):
    firsts = cohort.visits.filter(time=0)
    for table in (firsts.drop("time"), firsts.with_columns(time=pl.col("patient_id") % 7)):
        with pytest.raises(DataError, match="only repeated visits show a course"):
            fit(table)


def test_a_model_without_stages_answers_without_them(cohort):
    model = Subtyper(2, method="glrm", verbose=False).fit(cohort.visits)
    assert not {*FIELDS} & {*model.assign(cohort.visits).columns, *model.model_.training.members.columns}
