import io
from types import SimpleNamespace

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from app.analysis.assignment import assign_each, assign_one
from app.analysis.assignment_table import PARQUET, write_table
from app.report.document import Alarm, Chart, parts_of
from app.report.figures.drawing import picture
from app.report.sections.stages import stages
from benchmarks.stages import Illness, judge, plant
from models.stages.findings import describe_stages
from phenoserve import DataError, Subtyper

pytestmark = pytest.mark.filterwarnings("ignore:Dropped", "ignore:.*each patient has one row")

FIELDS = ["stage", "stage_low", "stage_high", "entry_stage"]
ILLNESS = Illness(peaks=3, single_visits=0.1)


def fit(visits, n_subtypes=2):
    return Subtyper(n_subtypes, method="glrm", params={"rank": 3}, stages=True, verbose=False).fit(visits)


@pytest.fixture(scope="module")
def cohort():
    return plant(ILLNESS, 200, seed=2)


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


def test_a_patient_without_a_subtype_has_no_stage(model):
    for answer in assign_each(model.model_.pipeline, "", [{}, {"visits": 3}]):
        assert [answer[field] for field in ("subtype", *FIELDS)] == [None] * 5
        assert "no_stage" not in answer["flags"]


def test_patients_who_do_not_progress_get_no_stage_and_are_told_so():
    visits = plant(Illness(progresses=False), 150, seed=1).visits
    model = fit(visits, 1)
    answers = pl.read_parquet(io.BytesIO(write_table(model.assign(visits), PARQUET)))
    assert model.description_.courses == [None]
    assert answers["stage"].dtype == pl.Float64
    assert answers["stage"].null_count() == len(answers)
    assert answers["flags"].str.contains("no_stage").all()


def test_a_cohort_without_repeated_visits_is_refused(cohort):
    firsts = cohort.visits.filter(time=0)
    for table in (firsts.drop("time"), firsts.with_columns(time=pl.col("patient_id") % 7)):
        with pytest.raises(DataError, match="only repeated visits show a course"):
            fit(table)


def test_subtypes_follow_the_courses_and_not_the_stages(model):
    new = plant(ILLNESS, 300, seed=2, sample=1)
    scores = judge(model.assign(new.visits), new)
    assert model.description_.params["view"] == "course"
    assert scores["ari"] > 0.9
    assert scores["rank correlation"] > 0.95
    assert 0.88 < scores["coverage"] < 0.995


def test_the_report_orders_the_markers_as_they_were_planted(model, cohort):
    fitted, (dataset, *_) = model.model_.pipeline.model, model.model_.training
    prepared = fitted.prepare(dataset.cohort)
    subtypes = fitted.assign_prepared(prepared).subtype
    found = describe_stages(fitted.staging, prepared.scaled.inputs, subtypes, [0, 1], 11, 0, lambda: None)
    orders = [[int(one.feature[-1]) for one in course.markers] for course in found.courses]
    steady = [[marker for marker in order if marker >= ILLNESS.peaks] for order in orders]
    assert sorted(steady) == sorted((cohort.turns[:, ILLNESS.peaks :].argsort() + ILLNESS.peaks).tolist())
    peaking = {one.feature for course in found.courses for one in course.markers if "then" in one.shape}
    assert peaking
    assert peaking <= {"marker_0", "marker_1", "marker_2"}
    report = SimpleNamespace(stages=found, names=["Early", "Late"], labels={}, units={}, time_unit="days")
    report.sizes = [SimpleNamespace(at_most=size) for size in (140, 60)]
    section = stages(report)
    assert [part.text[:21] for part in section.parts if isinstance(part, Alarm)] == ["Subtype 1: with under"]
    for one in found.subtypes:
        one.width *= 10
    assert "Subtypes 0 and 1: a patient's interval spans most" in str(stages(report).parts)
    assert "in years" in section.parts[0]
    assert all("Early" in picture(chart).svg for chart in parts_of([section], Chart))
