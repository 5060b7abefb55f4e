"""The future stays out of a model unless the user lets it in."""

import numpy as np
import polars as pl
import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from tests.support.samples import as_file, fit, read

SURVIVAL = {"time": "t", "event": "e"}


def with_role(role, dataset):
    return {column.name for column in dataset.summary.columns if column.role == role}


def outcome_values(dataset):
    return dataset.cohort.records.with_roles("outcome").dense().tolist()


def table_of(*names):
    return f"id,x,{','.join(names)}\n1,1.5{',1' * len(names)}\n2,2.5{',0' * len(names)}\n"


@pytest.mark.parametrize(
    "names",
    [
        ["died"],
        ["hospdead", "slos", "d.time"],
        ["futime", "status"],
        ["OS_MONTHS", "OS_STATUS"],
        ["In-hospital_death", "Length_of_stay", "Survival"],
        ["vital_status", "Outcome", "readmitted_30d", "hospital_expire_flag"],
        ["pfs_days", "progression"],
    ],
)
def test_evident_outcomes_are_no_inputs_unless_the_user_says_so(names):
    dataset = read(table_of(*names))
    assert (with_role("outcome", dataset), with_role("input", dataset)) == (set(names), {"x"})
    assert {warning.split("'")[1] for warning in dataset.summary.warnings if "`inputs`" in warning} == set(names)
    assert with_role("outcome", read(table_of(*names), types={names[0]: "categorical"})) == set(names)
    assert with_role("input", read(table_of(*names), inputs=names)) == {"x", *names}


def test_what_is_known_at_time_zero_stays_an_input():
    names = ["status", "iop_os", "os", "dead_space", "father_died", "predicted_mortality", "expired_co2", "prior_los"]
    assert with_role("input", read(table_of(*names))) == {"x", *names}


def test_an_input_that_sounds_like_a_site_gets_a_warning():
    (warning,) = read(table_of("site", "tumor_site")).summary.warnings
    assert "'site' is an input" in warning


def test_json_patients_and_codes_of_death_follow_the_same_rule():
    assert with_role("outcome", read([{"id": "a", "record": {"x": 1.5, "died": True}}])) == {"died"}
    events = "id,time,code\n1,0,I10\n1,9,Death\n2,0,I10\n"
    assert outcome_values(read(events)) == [[1], [0]]
    assert with_role("input", read(events, inputs=["death"])) == {"I10", "Death"}


def test_a_column_has_one_role():
    with pytest.raises(InputError, match="inputs: another option gives column 'died' another role"):
        read(table_of("died"), inputs=["died"], outcomes=["died"])


def test_a_follow_up_time_is_known_by_its_content():
    rng = np.random.default_rng(0)
    people = [(number, int(rng.integers(200, 3000)), int(rng.integers(3000, 9000))) for number in range(60)]
    rows = [
        {"id": number, "day": day, "zeit": end, "status": number % 2, "baseline": baseline, "x": rng.random()}
        for number, end, baseline in people
        for day in range(0, end, 180)
    ]
    dataset = read(pl.DataFrame(rows))
    assert (with_role("outcome", dataset), with_role("input", dataset)) == ({"zeit", "status"}, {"baseline", "x"})


VISITS = "id,day,bili\n" + "".join(f"{i},{day},{i + day}.5\n" for i in range(12) for day in (0, 30))


@pytest.mark.parametrize("time", ["time", "day"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_second_files_follow_up_time_is_no_visit(time, order):
    ends = f"id,{time},status,age\n" + "".join(f"{i},{400 + i},{i % 3},{50 + i}.5\n" for i in range(12))
    dataset = read(*[VISITS, ends][::order])
    assert set(dataset.cohort.timeline.times) == {0, 30}
    assert with_role("outcome", dataset) == {time, "status"}
    again = read(*[VISITS, ends][::order], **dataset.summary.options.model_dump())
    assert again.summary.columns == dataset.summary.columns


def test_a_lone_time_beside_other_visits_is_asked_about():
    ends = "id,time,age\n" + "".join(f"{i},{400 + i},{50 + i}.5\n" for i in range(12))
    with pytest.raises(InputError, match=r"'time' may be a follow-up time.*`outcomes`.*`time_column`"):
        read(VISITS, ends)
    assert read(VISITS, ends, outcomes=["time"]).summary.n_visits == 24
    assert read(VISITS, ends, time_column="time").summary.n_visits == 36


def test_a_survival_table_needs_no_ids():
    dataset = read("time,status,age\n306,2,74.5\n455,1,68.5\n")
    assert (dataset.summary.layout, outcome_values(dataset)) == ("table", [[2, 306], [1, 455]])


@pytest.mark.parametrize(("yes", "no"), [("Dead", "alive"), ("died", "censored"), ("1", "0")])
def test_a_survival_event_may_be_a_word(yes, no):
    dataset = read(f"id,t,e,x\n1,5,{yes},1.5\n2,9,{no},2.5\n", survival=SURVIVAL)
    assert (outcome_values(dataset), dataset.summary.warnings) == ([[1, 5], [0, 9]], [])


@pytest.mark.parametrize(
    ("cells", "event_values", "expected"),
    [
        (["1", "2", "2"], [2], [0, 1, 1]),
        (["0", "1", "2.0"], ["2"], [0, 0, 1]),
        (["0", "1", "2"], [1, 2], [0, 1, 1]),
        (["moved", "Relapse", "NA"], ["relapse"], [0, 1, np.nan]),
    ],
)
def test_an_event_that_is_not_yes_or_no_is_asked_about(cells, event_values, expected):
    text = "id,t,e,x\n" + "".join(f"{i},{5 + i},{cell},{i}.5\n" for i, cell in enumerate(cells))
    with pytest.raises(InputError, match=r"column 'e': this is not yes or no.*`event_values`"):
        read(text, survival=SURVIVAL)
    found = outcome_values(read(text, survival=SURVIVAL, event_values=event_values))
    np.testing.assert_array_equal([event for event, _ in found], expected)
    with pytest.raises(InputError, match="event_values: column 'e' holds none of these"):
        read(text, survival=SURVIVAL, event_values=["7"])
    with pytest.raises(InputError, match="event_values: name the event's column under `survival`"):
        read(text, event_values=event_values)


def test_a_competing_event_is_kept_beside_the_event():
    text = "id,t,e,x\n1,5,0,0.5\n2,6,1.0,1.5\n3,7,2,2.5\n4,8,,3.5\n"
    dataset = read(text, survival=SURVIVAL, event_values=[2], competing_values=[1])
    assert [one.name for one in dataset.summary.columns if one.role == "outcome"] == ["e", "e (competing)", "t"]
    np.testing.assert_array_equal(outcome_values(dataset), [[0, 0, 5], [0, 1, 6], [1, 0, 7], [np.nan, np.nan, 8]])
    for event_values, competing_values, cause in (([2], [7], "holds none"), ([1, 2], [1], "among the `event_values`")):
        with pytest.raises(InputError, match=f"competing_values: .*{cause}"):
            read(text, survival=SURVIVAL, event_values=event_values, competing_values=competing_values)


def test_dead_or_alive_is_an_outcome_under_any_name():
    text = "id,state,father,days_followed,DAYS_LAST_FOLLOWUP,x\n1,Dead,Dead,5,5,1.5\n2,Alive,Alive,9,9,2.5\n"
    assert [one.name for one in read(text).summary.columns if one.role == "input"] == ["father", "x"]


def test_an_unusable_follow_up_time_gets_a_warning():
    assert "1 negative values" in read("id,t,e,x\n1,-5,1,1.5\n2,9,1,2.5\n", survival=SURVIVAL).summary.warnings[0]
    text, survival = "id,os_months,e,x\n1,5,1,1.5\n2,6,0,2.5\n", {"time": "os_months", "event": "e"}
    assert "`time_unit`" in read(text, survival=survival, time_unit="days").summary.warnings[0]
    assert not read(text, survival=survival, time_unit="months").summary.warnings


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("t", {"files": {"1.csv": {"time_unit": "weeks"}}}, [14, 21]),
        ("t", {"files": {"1.csv": {"time_unit": "weeks"}}, "time_unit": "hours"}, [336, 504]),
        ("t", {"files": {"2.csv": {"time_unit": "weeks"}}}, [2, 3]),
        ("fu_weeks", {}, [14, 21]),
        ("fu_weeks", {"files": {"1.csv": {"time_unit": "hours"}}}, [14, 21]),
        ("fu_weeks", {"time_unit": "days"}, [2, 3]),
    ],
)
def test_a_follow_up_time_is_in_the_unit_of_the_dataset(name, options, expected):
    patients, visits = f"id,{name},e\n1,2,1\n2,3,0\n", "id,visit_date,x\n1,2020-01-01,1.5\n2,2020-01-01,2.5\n"
    dataset = read(patients, visits, survival={"time": name, "event": "e"}, **options)
    assert [time for _, time in outcome_values(dataset)] == expected


def test_a_model_reads_new_files_as_it_read_its_own():
    rows = [{"id": i, "t": 9 + i, "e": i % 3, "los": i % 7 + 0.5, "x": i % 5 + 0.5} for i in range(30)]
    dataset = read(pl.DataFrame(rows), survival=SURVIVAL, event_values=[2], inputs=["los"])
    pipeline = fit(dataset, method="glrm", n_subtypes=2, params={"rank": 1, "max_sweeps": 2}).pipeline
    # As a model that was stored before there were these options.
    pipeline.schema.options = DatasetOptions(survival=SURVIVAL)
    new = read_dataset([as_file(pl.DataFrame(rows))], DatasetOptions(), pipeline.options_for_new_files())
    assert with_role("input", new) == {"los", "x"}


def public(shared, *paths):
    return read_dataset([File(path, (shared / "data" / path).read_bytes()) for path in paths], DatasetOptions())


def test_the_outcomes_of_public_tables(shared):
    support = public(shared, "support2/support2.csv.gz")
    assert with_role("outcome", support) == {"death", "hospdead", "slos", "d.time", "surv2m", "surv6m"}
    assert with_role("outcome", public(shared, "nafld/nafld1.csv")) == {"futime", "status"}
    both = public(shared, "pbcseq/pbcseq.csv", "pbcseq/pbc.csv")
    assert (both.summary.n_visits, with_role("outcome", both)) == (1945, {"futime", "status", "time"})
