"""Members and lookups against eligibility that is worked out here, from the raw rows."""

from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from app.analysis.assignment import assign_cohort, assign_each
from app.analysis.eligibility import count_eligible
from app.analysis.plan import Plan, settle
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from tests.support.samples import fit, read

CODES = ["A1", "A2", "B1", *(f"R{number}" for number in range(40))]
LABS = ["x", "y", *(f"rare{number}" for number in range(20))]
FIRST_DAY = date(2000, 1, 1)


def draw_patients(rng):
    """Half of all records are of a code or lab that few others have, so models keep different columns."""

    def pick(names, common):
        return str(rng.choice(names[:common] if rng.random() < 0.5 else names))

    patients = {}
    for number in range(60):
        events = {
            (int(rng.integers(60)) * 30, pick(CODES, 3) if rng.random() < 0.5 else pick(LABS, 2))
            for _ in range(rng.integers(1, 14))
        }
        born = FIRST_DAY - timedelta(int(rng.integers(5000, 8000)))
        patients[f"p{number:02}"] = born, [(day, name, round(rng.normal(), 3)) for day, name in sorted(events)]
    return patients


def draw_frame(rng):
    choices = {
        "zero_codes": ["A*"],
        "start": 60,
        "end": int(rng.integers(200, 1200)),
        "merge_within": 45,
        "min_age": 18,
        "max_age": 22,
        "required_codes": ["B1", "R*"],
        "min_visits": 2,
        "min_values": 4,
        "min_code_patients": 4,
        "include_codes": ["A*", "x", "y"],
        "exclude_codes": ["A2", "y", "age"],
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.35}


def is_eligible(born, events, frame):
    openers = [day for day, name, _ in events if "zero_codes" not in frame or name.startswith("A")]
    if not openers:
        return False
    zero = FIRST_DAY + timedelta(openers[0])
    age = zero.year - born.year - ((zero.month, zero.day) < (born.month, born.day))
    end = openers[0] + frame.get("end", np.inf)
    days = [day for day, _, _ in events if openers[0] + frame.get("start", 0) <= day <= end]
    visits = []
    for day in days:
        if not visits or day - visits[-1] > frame.get("merge_within", 0):
            visits.append(day)
    has_required = any(day <= end and (name == "B1" or name.startswith("R")) for day, name, _ in events)
    return (
        frame.get("min_age", 0) <= age <= frame.get("max_age", 99)
        and (has_required or "required_codes" not in frame)
        and len(visits) >= frame.get("min_visits", 0)
        and len(days) >= frame.get("min_values", 0)
    )


def as_tables(patients):
    rows = [
        (id_, FIRST_DAY + timedelta(day), name, value if name in LABS else None)
        for id_, (_, events) in patients.items()
        for day, name, value in events
    ]
    births = [(id_, born) for id_, (born, _) in patients.items()]
    return (
        pl.DataFrame(rows, ["patient_id", "time", "code", "value"], orient="row"),
        pl.DataFrame(births, ["patient_id", "birth_date"], orient="row"),
    )


def as_json(id_, born, events):
    visits = [
        {"time": str(FIRST_DAY + timedelta(day))} | ({"values": {name: value}} if name in LABS else {"codes": [name]})
        for day, name, value in events
    ]
    return {"id": id_, "record": {"birth_date": str(born)}, "visits": visits}


def eligible_in(answers):
    return {answer["patient_id"] for answer in answers if "not_eligible" not in answer["flags"]}


@pytest.mark.parametrize("seed", range(25))
def test_eligibility_is_that_of_the_raw_rows_whatever_a_model_keeps(seed):
    rng = np.random.default_rng(seed)
    members, strangers, frame = draw_patients(rng), draw_patients(rng), draw_frame(rng)
    dataset = read(*as_tables(members))
    trained = fit(
        dataset, floor=1 + seed % 3, method="glrm", n_subtypes=1, frame=frame, params={"rank": 1, "max_sweeps": 2}
    )
    for patients in (strangers, members):
        expected = {id_ for id_, patient in patients.items() if is_eligible(*patient, frame)}
        answers = list(assign_each(trained.pipeline, "m", [as_json(id_, *patients[id_]) for id_ in patients]))
        assert eligible_in(answers) == expected
        assert list(assign_cohort(trained.pipeline, "m", [read(*as_tables(patients)).cohort])) == answers
    assert trained.members.rows() == [(one["patient_id"], one["subtype"], one["confidence"]) for one in answers]

    plan = settle(Plan(method="glrm", frame=frame), dataset.summary)
    preview = count_eligible(dataset.cohort, plan, None, floor=1 + seed % 3)
    assert preview.included.at_least <= trained.n_patients <= preview.included.at_most
    if seed % 3 == 0:  # nothing is hidden
        reasons = Counter((one["failed_criteria"] or ["no_data"])[0] for one in answers if one["subtype"] is None)
        assert {one.reason: one.patients.exact for one in preview.excluded} == reasons


def test_a_patient_with_nothing_but_a_covariate_has_no_data_in_the_preview_either():
    dataset = read(pl.DataFrame({"age": np.arange(40) + 20.5, "x": [None] * 5 + list(np.sin(np.arange(35)))}))
    job = {"method": "glrm", "n_subtypes": 1, "adjust_for": ["age"], "params": {"rank": 1, "max_sweeps": 2}}
    preview = count_eligible(dataset.cohort, settle(Plan(**job), dataset.summary), None, floor=1)
    assert preview.included.exact == fit(dataset, floor=1, **job).n_patients == 35


def preview_of_ages(ages, **frame):
    dataset = read(pl.DataFrame({"age": ages, "x": np.arange(len(ages)) / 7}))
    return count_eligible(dataset.cohort, settle(Plan(frame=frame), dataset.summary), None, floor=11)


def test_a_preview_tells_no_small_count_even_by_subtraction():
    preview = preview_of_ages([10.5] * 3 + [90.5] * 20 + [40.5, 50.5] * 20, min_age=18, max_age=80)
    counts = {one.reason: one.patients for one in preview.excluded} | {"included": preview.included}
    ranges = {name: (count.at_least, count.at_most) for name, count in counts.items()}
    assert ranges == {"min_age": (1, 10), "max_age": (13, 22), "included": (40, 40)}
    assert preview_of_ages([10.5] * 3 + [40.5, 50.5] * 20, min_age=18).included.exact is None


def test_a_preview_still_gives_the_reasons_where_nobody_is_left():
    preview = preview_of_ages([10.5, 11.5] * 20, min_age=18)
    assert (preview.included.exact, preview.obstacle) == (0, "No patient is eligible under this frame")
    assert [(one.reason, one.patients.exact) for one in preview.excluded] == [("min_age", 40)]


def test_an_outcome_that_is_sent_along_does_not_set_time_zero():
    rows = "".join(f"{id_},0,,1\n{id_},50,{id_ / 7},\n" for id_ in range(20))
    dataset = read("id,time,x,score\n" + rows, outcomes=["score"])
    pipeline = fit(dataset, method="glrm", n_subtypes=1, frame={"end": 10, "min_visits": 1}).pipeline
    sent = [
        {"id": name, "visits": [{"time": 0, "values": {name: 1}}, {"time": 50, "values": {"x": 0.5}}]}
        for name in ("score", "unseen")
    ]
    assert [answer["flags"] for answer in assign_each(pipeline, "m", sent)] == [[], ["no_data", "unknown_features"]]


def test_only_the_adults_of_an_omop_export_are_members(shared):
    paths = sorted((shared / "data/eunomia_synthea27_omop").rglob("*.csv*"))
    dataset = read_dataset([File(path.name, path.read_bytes()) for path in paths], DatasetOptions())
    members = fit(dataset, floor=1, method="glrm", n_subtypes=2, frame={"min_age": 18, "end": 1825}).members
    assert sorted(map(int, members.drop_nulls()["patient_id"])) == [7, 16, 17, 21, 24, 26, 28]
