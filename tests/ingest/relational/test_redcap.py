"""REDCap's exports."""

import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from tests.support.samples import as_file, fit, patients_in, read

REPEATING = """study_no,redcap_repeat_instrument,redcap_repeat_instance,age,history___1,visit_date,sbp,drawn,hba1c
1,,,63.5,1,,,,
1,vitals,1,,,2021-01-01,138.5,,
1,vitals,2,,,2021-05-01,133.5,,
1,labs,1,,,,,2021-02-01,7.9
2,,,58.5,0,,,,
"""
LONGITUDINAL = """record_id,redcap_event_name,redcap_data_access_group,age,enrol_complete,seen_on,sbp,visit_complete,\
symptom___1,survey_complete,final_score,exit_complete
1,baseline_arm_1,north,63.5,2,2021-01-01,138.5,2,1,2,,
1,month_6_arm_1,north,,,2021-07-01,133.5,2,0,0,,
1,month_12_arm_1,north,,,2022-01-01,131.5,2,0,2,7.5,2
"""


def values_by_time(patient):
    return {visit["time"]: visit["values"] for visit in patient["visits"]}


@pytest.mark.parametrize("export", [REPEATING, REPEATING.replace("redcap_repeat_i", "Repeat I")])
def test_each_repeating_form_has_its_own_date_and_the_rest_is_static(export):
    first, second = patients_in(export)
    assert first["record"] == {"age": 63.5, "history___1": True}
    assert second["record"] == {"age": 58.5, "history___1": False}
    assert values_by_time(first) == {
        "2021-01-01": {"sbp": 138.5},
        "2021-02-01": {"hba1c": 7.9},
        "2021-05-01": {"sbp": 133.5},
    }


def test_a_form_of_a_later_event_takes_its_date_and_an_unopened_one_says_nothing():
    (patient,) = to_patients(read(LONGITUDINAL).cohort, with_site=True)
    assert patient["record"] == {"age": 63.5, "redcap_data_access_group": "north"}
    assert values_by_time(patient) == {
        "2021-01-01": {"sbp": 138.5, "symptom___1": True},
        "2021-07-01": {"sbp": 133.5},
        "2022-01-01": {"sbp": 131.5, "symptom___1": False, "final_score": 7.5},
    }
    assert read(LONGITUDINAL).summary.options.site == "redcap_data_access_group"


def test_a_repeating_form_without_a_date_is_refused():
    export = REPEATING.replace("2021-02-01", "")
    with pytest.raises(InputError, match=r"the form with column 'hba1c'.*no column clearly dates it"):
        read(export)
    assert len(patients_in(export, ignore=["hba1c"])[0]["visits"]) == 2


def test_a_new_patient_with_only_a_baseline_has_a_visit():
    header, *rows = LONGITUDINAL.splitlines()
    rows = [f"{n}{row[1:]}".replace(".5", f".{n}") for n in range(1, 41) for row in rows]
    trained = fit(read("\n".join([header, *rows])), method="glrm", n_subtypes=2)
    new = read_dataset([as_file(f"{header}\n{rows[0]}")], DatasetOptions(), trained.pipeline.options_for_new_files())
    assert values_by_time(next(to_patients(new.cohort)))["2021-01-01"]["sbp"] == 138.1


def test_without_dates_an_events_name_is_its_time():
    export = "record_id,redcap_event_name,age,sbp\n1,baseline_arm_1,63.5,138.5\n1,week_4_arm_1,,133.5\n"
    (patient,) = patients_in(export)
    assert (patient["record"], values_by_time(patient)) == ({"age": 63.5}, {0: {"sbp": 138.5}, 28: {"sbp": 133.5}})
