from datetime import datetime

import polars as pl
import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.standards import meds
from benchmarks.writers import as_parquet
from tests.support.samples import fit, patients_in, read

ID = "-9007199254740993"
PERSON = f"PERSON_ID,gender_concept_id,year_of_birth\n{ID},8532,1950\n"
CONDITIONS = (
    "person_id,condition_concept_id,condition_start_date,condition_start_datetime,condition_source_concept_id,"
    f"condition_source_value\n{ID},11,2020-03-01,,12,a\n{ID},0,2020-03-01,,12,a\n{ID},0,2020-03-01,,0,0389  \n"
    f"{ID},0,2020-03-01,,0,\n{ID},11,2020-05-01,2020-05-01 10:00:00,,\n"
)


def test_omop_codes_fall_back_and_are_named_by_the_vocabulary():
    concepts = 'concept_id\tconcept_name\tvocabulary_id\tconcept_code\n12\t"Loose" quote\tICD9CM\t401.9\n'
    cohort, summary = read(
        PERSON, CONDITIONS, concepts, "care_site_id,name\n1,Ward\n", "drug_era_id,person_id,drug_concept_id\n1,1,1\n"
    )
    assert list(to_patients(cohort)) == [
        {
            "id": ID,
            "record": {"birth_date": "1950-01-01", "sex": "female"},
            "codes": [],
            "visits": [
                {"time": "2020-03-01", "values": {}, "codes": ["condition:0389", "icd9cm:4019", "omop:11"]},
                {"time": "2020-05-01T10:00:00Z", "values": {}, "codes": ["omop:11"]},
            ],
        }
    ]
    assert summary.read == {"person": 1, "condition_occurrence": 5, "concept": 1, "drug_era": 1}
    assert summary.dropped == {"event without a code": 1, "drug_era, a table that is not read": 1}
    with pytest.raises(InputError, match="row 6, column 'condition_start_date': this is not a date"):
        read(CONDITIONS.replace("2020-05-01,", "May,"))


def test_omop_values_and_units():
    header = "person_id,measurement_date,measurement_concept_id,value_as_number,value_as_concept_id,value_source_value"
    rows = ["1,0,0,x,8840,,0", "1,30,0,,0,mg/L,4172704", "2,,9191,x,,,", "3,,0,trace,,,", "4,,0,,,,"]
    table = f"{header},unit_concept_id,unit_source_value,operator_concept_id\n" + "".join(
        f"7,2020-03-01,{row}\n" for row in rows
    )
    cohort, summary = read(table)
    assert next(to_patients(cohort))["visits"][0]["values"] == {"omop:1": 15, "omop:2": "omop:9191", "omop:3": "trace"}
    assert [column.unit for column in summary.columns if column.name == "omop:1"] == ["mg/L"]
    assert summary.dropped == {"measurement without a value": 1}
    assert "1 values are bounds" in summary.warnings[0]


VISIT = "person_id,visit_concept_id,visit_start_date,visit_end_date"


@pytest.mark.parametrize(
    "telling",
    [
        f"person_id,death_date,death_type_concept_id\n{ID},2020-04-01,0\n",
        f"{VISIT},discharge_to_concept_id\n{ID},9202,2020-03-01,2020-04-01,4216643\n",
        f"{VISIT},discharged_to_source_value\n{ID},9202,2020-03-01,2020-04-01,DIED\n",
        f"person_id,observation_concept_id,observation_date,observation_source_value\n{ID},0,2020-04-01,69453-9\n",
    ],
)
def test_omop_death_is_an_outcome_and_never_an_input(telling):
    cohort, summary = read(PERSON, CONDITIONS, telling)
    assert [visit["time"] for visit in next(to_patients(cohort))["visits"]] == ["2020-03-01"]
    assert cohort.records.with_roles("outcome").dense().tolist() == [[1, 18353]]  # days from 1970
    assert summary.dropped["event at or after death"] == 1


@pytest.mark.parametrize(
    ("vocabulary", "codes", "label"),
    [
        ([], ["omop|1", "omop|2", "omop|4317150"], None),
        (
            ["concept_id,concept_name,vocabulary_id,concept_code\n4317150,Sudden death,SNOMED,26636000\n"],
            ["omop|1", "omop|2", "snomed|26636000"],
            "Sudden death (family history)",
        ),
    ],
)
def test_omop_family_histories_are_facts_of_their_own_and_no_death(vocabulary, codes, label):
    rows = "".join(f"{ID},4167217,2020-02-01,{answer},26636000\n" for answer in (1, 2, 4317150))
    header = "person_id,observation_concept_id,observation_date,value_as_concept_id,observation_source_value\n"
    cohort, summary = read(PERSON, CONDITIONS, header + rows, *vocabulary)
    first, *later = next(to_patients(cohort))["visits"]
    assert (first["codes"], first["values"], len(later)) == ([f"family_history:{code}" for code in codes], {}, 2)
    assert cohort.records.with_roles("outcome").dense()[0, 0] == 0
    assert summary.labels().get(first["codes"][-1]) == label


def test_the_living_are_followed_to_the_end_of_their_observation():
    cohort, _ = read(PERSON, f"person_id,observation_period_end_date\n{ID},2020-04-01\n{ID},2010-01-01\n")
    assert cohort.records.with_roles("outcome").dense().tolist() == [[0, 18353]]


def shard(*rows, subject="subject_id"):
    schema = {"time": pl.Datetime, "code": str, "numeric_value": pl.Float32, "text_value": str}
    rows = [(day and datetime(2020, 3, day), *rest, None, None)[:4] for day, *rest in rows]
    return as_parquet(pl.DataFrame(rows, schema, orient="row").with_columns(**{subject: int(ID)}, extra=pl.lit([1])))


def test_a_models_flags_and_grades_take_neither_another_unit_nor_stray_text():
    def events(*rows):
        frame = pl.DataFrame(rows, ["subject_id", "code", "numeric_value", "text_value", "unit"], orient="row")
        return as_parquet(frame.with_columns(time=datetime(2020, 3, 1) + pl.duration(days=pl.int_range(pl.len()))))

    usual = (("drug", 2, "dose"), ("tablets", 4, "tablet"), ("grade", 4, None), ("sign", 2, None))
    rows = [(i, code, float((i + day) % n), "", unit) for i in range(40) for day in range(2) for code, n, unit in usual]
    model = fit(read(events(*rows)), method="glrm", n_subtypes=2).pipeline
    odd = [("drug", 750.0, "", "mg"), ("tablets", 3.0, "", "mg"), ("grade", None, "n/d", ""), ("sign", None, "n/d", "")]
    new = events(*rows[:4], *rows[:4], *((0, *row) for row in odd))
    cohort, summary = read_dataset([File("new.parquet", new)], DatasetOptions(), model.options_for_new_files())
    later = [visit["values"] for visit in next(to_patients(cohort))["visits"][8:]]
    assert later == [{"drug [mg]": 750}, {"tablets [mg]": 3}]
    assert summary.dropped == {"text where a code holds numbers": 1, "value that is neither yes nor no": 1}


@pytest.mark.parametrize("subject", ["subject_id", "patient_id"])
def test_meds(subject):
    events = shard(
        (None, "GENDER//F"),
        (None, "RACE//X"),
        (1, "MEDS_BIRTH"),
        (2, "LAB//1//mEq/L", 1.4, "___"),
        (2, "Blood Pressure", None, "111/65"),
        (2, "Weight", None, "70.5"),
        (2, "DRG//283//INFARCTION, EXPIRED"),
        (3, "LAB//1//mEq/L"),
        (4, "HOSPITAL_DISCHARGE//DIED"),
        (5, "MEDS_DEATH//X"),
        (5, "TRANSFER"),
        subject=subject,
    )
    cohort, summary = read(events, as_parquet(pl.DataFrame({subject: [int(ID)], "split": ["tuning"]})))
    values = {"Blood Pressure//diastolic": 65, "Blood Pressure//systolic": 111, "LAB//1//mEq/L": 1.4, "Weight": 70.5}
    assert list(to_patients(cohort)) == [
        {
            "id": ID,
            "record": {"birth_date": "2020-03-01", "sex": "female"},
            "codes": ["RACE//X"],
            "visits": [{"time": "2020-03-02", "values": values, "codes": []}],
        }
    ]
    assert summary.read == {"events": 11, "subjects in the split tuning": 1}
    assert summary.dropped == {
        "event that tells of death": 2,
        "event at or after death": 1,
        "measurement without a value": 1,
    }
    assert patients_in(shard((2, "A"), (3, "B"))) == patients_in(shard((3, "B")), shard((2, "A")))


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_shard_reads_the_same_in_slices(monkeypatch, at_once):
    rows = [(None, "GENDER//F"), (1, "LAB//1"), (2, "BP", None, "111/65"), (3, "LAB//1", 1.4), (4, "MEDS_DEATH")]
    events = shard(*rows, (2, "DRG//283//EXPIRED"), (5, "TRANSFER"))
    whole = read(events)
    monkeypatch.setattr(meds, "_EVENTS_AT_ONCE", at_once)
    sliced = read(events)
    assert (list(to_patients(sliced.cohort)), sliced.summary) == (list(to_patients(whole.cohort)), whole.summary)
    with pytest.raises(InputError, match="row 5, column 'subject_id': this is empty"):
        read(as_parquet(pl.read_parquet(events).with_columns(subject_id=pl.Series([1, 1, 1, 1, None, 1, 1]))))
