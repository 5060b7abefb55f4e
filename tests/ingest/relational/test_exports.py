"""Known exports, read with no options."""

from dataclasses import replace

import pytest

from app.errors import InputError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from models.data.table import Columns, Table
from tests.support.samples import fit

MIMIC = {
    "patients": """subject_id,gender,anchor_age,anchor_year,anchor_year_group,dod
        1,F,60,2150,2011 - 2013,2151-03-05
        2,M,40,2160,2011 - 2013,""",
    "admissions": """subject_id,hadm_id,admittime,dischtime,deathtime,admission_type,race,hospital_expire_flag
        1,11,2150-01-01 10:00:00,2150-01-05 12:00:00,,URGENT,WHITE,0
        1,12,2151-03-01 08:00:00,2151-03-05 14:00:00,2151-03-05 14:00:00,URGENT,WHITE,1
        2,21,2161-06-01 09:00:00,2161-06-03 00:00:00,,ELECTIVE,ASIAN,0""",
    "diagnoses_icd": """subject_id,hadm_id,seq_num,icd_code,icd_version
        1,11,1,0389,9
        1,12,1,I10,10
        1,12,2,G9382,10
        2,21,1,4019,9
        2,99,1,2500,9""",
    "labevents": """subject_id,hadm_id,specimen_id,itemid,charttime,value,valuenum,valueuom
        1,12,7,50912,2151-03-05 06:00:00,___,2.5,mg/dL
        1,,8,50912,2151-03-05 15:00:00,2.7,2.7,mg/dL
        2,21,9,50912,2161-06-01 09:00:00,0.9,0.9,mg/dL
        2,21,9,51478,2161-06-01 09:00:00,NEG,,""",
    "omr": """subject_id,chartdate,seq_num,result_name,result_value
        2,2161-07-01,1,Blood Pressure,110/70
        2,2161-07-01,1,Weight (Lbs),127.5""",
    "d_labitems": """itemid,label,fluid,category
        50912,Creatinine,Blood,Chemistry
        51478,Glucose,Urine,Hematology""",
    "d_icd_diagnoses": """icd_code,icd_version,long_title
        0389,9,Unspecified septicemia""",
    "drgcodes": """subject_id,hadm_id,drg_type,drg_code,description
        1,12,HCFA,283,"ACUTE MYOCARDIAL INFARCTION, EXPIRED\"""",
}
EICU = {
    "patient": """patientunitstayid,patienthealthsystemstayid,gender,age,hospitalid,hospitaldischargeoffset,\
hospitaldischargestatus,unitdischargeoffset,uniquepid
        1,5,Female,> 89,59,2880,Expired,1440,002-1
        2,6,Male,52,60,7200,Alive,720,002-2""",
    "lab": """labid,patientunitstayid,labresultoffset,labname,labresult,labmeasurenamesystem
        1,1,-720,sodium,131.5,mmol/L
        2,1,3000,sodium,120,mmol/L
        3,2,360,sodium,140,mmol/L""",
    "diagnosis": """diagnosisid,patientunitstayid,diagnosisoffset,diagnosisstring,icd9code
        1,2,360,cardiovascular|ventricular disorders|congestive heart failure,"428.0, I50.9"
        2,2,360,endocrine|glucose metabolism|diabetes,E11.9""",
    "apachePatientResult": """apachepatientresultsid,patientunitstayid,actualicumortality
        1,1,EXPIRED""",
}
SYNTHEA = {
    "patients": """Id,BIRTHDATE,DEATHDATE,SSN,DRIVERS,PASSPORT,GENDER,HEALTHCARE_EXPENSES
        a,1950-02-03,2020-05-01,999-1,S1,X1,F,1000.5""",
    "encounters": """Id,START,STOP,PATIENT,ENCOUNTERCLASS,CODE,DESCRIPTION
        e1,2019-01-01T00:00:00Z,2019-01-01T01:00:00Z,a,wellness,162673000,General examination
        e2,2020-05-07T00:00:00Z,2020-05-07T01:00:00Z,a,wellness,308646001,Death Certification""",
    "observations": """DATE,PATIENT,ENCOUNTER,CODE,DESCRIPTION,VALUE,UNITS,TYPE
        2019-01-01T00:00:00Z,a,e1,29463-7,Body Weight,70.5,kg,numeric
        2019-01-01T00:00:00Z,a,,QALY,QALY,60.1,a,numeric""",
    "conditions": """START,STOP,PATIENT,ENCOUNTER,CODE,DESCRIPTION
        2019-01-01,,a,e1,44054006,Diabetes""",
    "allergies": """START,STOP,PATIENT,ENCOUNTER,CODE,SYSTEM,DESCRIPTION,REACTION1
        2019-01-01,,a,e1,1191,RxNorm,Aspirin,""",
}
SDTM = {
    "dm": """STUDYID,DOMAIN,USUBJID,SUBJID,RFSTDTC,RFENDTC,DTHDTC,DTHFL,SITEID,AGE,SEX,ARMCD
        S,DM,S-1,1,2014-01-02,2014-07-02,,,701,63.5,F,PBO""",
    "sv": """STUDYID,DOMAIN,USUBJID,VISITNUM,SVSTDTC
        S,SV,S-1,1,2013-12-26
        S,SV,S-1,4,2014-01-16""",
    "lb": """STUDYID,DOMAIN,USUBJID,LBTESTCD,LBTEST,LBCAT,LBORRES,LBORRESU,LBSTRESN,LBSTRESU,VISITNUM,LBDTC
        S,LB,S-1,GLUC,Glucose,CHEMISTRY,99,mg/dL,5.5,mmol/L,1,2013-12-26T14:45
        S,LB,S-1,NA,Sodium,CHEMISTRY,140,mEq/L,140.5,mmol/L,4,
        S,LB,S-1,GLUC,Glucose,URINALYSIS,TRACE,,,,4,2014-01""",
    "ae": """STUDYID,DOMAIN,USUBJID,AETERM,AEDECOD,AESTDTC
        S,AE,S-1,bad head,HEADACHE,2014-01-16
        S,AE,S-1,rash,RASH,2014""",
    "mh": """STUDYID,DOMAIN,USUBJID,MHTERM,MHOCCUR,MHSTDTC
        S,MH,S-1,ASTHMA,Y,1990
        S,MH,S-1,STROKE,N,""",
}
ADAM = {
    "adsl": """USUBJID,SUBJID,SITEID,TRT01P,AGE,SEX,BMIBL,TRTSDT,TRTEDT,TRTDUR,DTHFL,DTHDT
        S-1,1,701,Placebo,63.5,F,25.1,02JAN2014,02JUL2014,182,Y,03JUL2014""",
    "adlb": """USUBJID,PARAMCD,PARAM,AVAL,CHG,DTYPE,ADT,AGE
        S-1,GLUC,Glucose (mmol/L),5.5,,,16JAN2014,63.5
        S-1,GLUC,Glucose (mmol/L),5.5,0,LOCF,16FEB2014,63.5""",
    "adtte": """USUBJID,PARAMCD,PARAM,AVAL,CNSR
        S-1,PFS,Progression-free survival,120.5,0""",
}


def files_of(tables):
    return [File(f"{name}.csv", "\n".join(map(str.strip, text.splitlines())).encode()) for name, text in tables.items()]


def read(tables, **options):
    """The patients have their outcomes too."""
    cohort, summary = read_dataset(files_of(tables), DatasetOptions(**options))
    columns = Columns(replace(one, role="input") if one.role == "outcome" else one for one in cohort.records.columns)
    return list(to_patients(replace(cohort, records=Table(columns, cohort.records.cells)))), summary


def facts_of(patient):
    return {
        visit["time"]: visit.get("values", {}) | dict.fromkeys(visit.get("codes", [])) for visit in patient["visits"]
    }


def roles_of(summary):
    return {column.name: column.role for column in summary.columns if column.part == "record"}


def only(tables, *names):
    return {name: tables[name] for name in names}


def test_mimic_dates_a_diagnosis_by_its_admission_and_ends_at_death():
    (first, second), summary = read(MIMIC)
    admitted = {"admission:URGENT": None, "encounter:IMP": None}
    assert facts_of(first) == {
        "2150-01-01T10:00:00Z": admitted | {"icd9cm:0389": None},
        "2151-03-01T08:00:00Z": admitted | {"icd10cm:I10": None},
        "2151-03-05T06:00:00Z": {"lab:50912": 2.5},
    }
    assert first["record"] == {
        "birth_date": "2090-01-01",
        "sex": "female",
        "death": True,
        "follow_up_end": "2151-03-05T14:00:00Z",
    }
    assert second["record"]["follow_up_end"] == "2162-06-03"  # deaths are known for a year after discharge
    assert facts_of(second)["2161-07-01"] == {
        "omr:Blood Pressure systolic": 110,
        "omr:Blood Pressure diastolic": 70,
        "omr:Weight (Lbs)": 127.5,
    }
    assert summary.standards == ["MIMIC-IV"]
    assert summary.dropped == {
        "drgcodes, a table that is not read": 1,
        "event at or after death": 1,
        "event that tells of death": 1,
        "event without a time": 1,
    }
    labels = {"lab:50912": "Creatinine", "lab:51478": "Glucose, urine", "icd9cm:0389": "Unspecified septicemia"}
    assert summary.labels().items() >= (labels | {"admission:URGENT": "Admission: urgent"}).items()


def test_the_names_and_order_of_files_change_nothing():
    renamed = {f"file{number}": MIMIC[name] for number, name in enumerate(reversed(MIMIC))}
    assert read(renamed)[0] == read(MIMIC)[0]


def test_a_column_of_the_encounters_is_read_once_an_option_names_it():
    (first, _), summary = read(MIMIC, inputs=["race"], outcomes=["hospital_expire_flag"])
    assert facts_of(first)["2150-01-01T10:00:00Z"]["race"] == "WHITE"
    assert {one.role for one in summary.columns if one.name == "hospital_expire_flag"} == {"outcome"}


def test_diagnoses_without_their_admissions_are_refused_beside_times():
    tables = only(MIMIC, "labevents", "diagnoses_icd")
    with pytest.raises(InputError, match=r"diagnoses_icd.csv has no times of its own.*admissions"):
        read(tables)
    assert "icd9cm:0389" in read(tables, relational=False)[0][0]["codes"]


def test_without_a_table_of_deaths_nobody_counts_as_alive():
    assert roles_of(read(only(MIMIC, "labevents"))[1]) == {}


def test_whoever_names_the_key_columns_gets_plain_tables():
    patients, summary = read(only(MIMIC, "labevents"), value_column="valuenum")
    assert summary.standards == []
    assert facts_of(patients[1]) == {"2161-06-01T09:00:00Z": {"50912": 0.9, "51478": None}}


@pytest.mark.parametrize(("relational", "column"), [(None, "lab:50912"), (False, "50912")])
def test_a_model_reads_new_files_as_it_read_its_own(relational, column):
    header = MIMIC["labevents"].splitlines()[0]
    rows = [f"{n},,{n},50912,2150-01-0{day},{n + day / 7},{n + day / 7},mg/dL" for n in range(40) for day in (1, 2)]
    files = files_of({"labevents": "\n".join([header, *rows])})
    trained = fit(read_dataset(files, DatasetOptions(relational=relational)), method="glrm", n_subtypes=2)
    new = read_dataset(files, DatasetOptions(), trained.pipeline.options_for_new_files())
    assert [one.name for one in new.cohort.visits.columns] == [column]


def test_eicu_counts_from_the_stay():
    (first, second), summary = read(EICU)
    assert facts_of(first) == {-0.5: {"lab:sodium": 131.5}, 0: {"encounter:ICU": None}}
    assert facts_of(second)[0.25] == {"lab:sodium": 140, "icd9cm:4280": None, "icd10cm:E119": None}
    assert first["record"].items() >= {"age": 89, "sex": "female", "death": True, "follow_up_end": 2}.items()
    assert {name for name, role in roles_of(summary).items() if role == "input"} == {"age", "sex"}
    assert summary.options.site == "hospitalid"
    assert summary.labels()["icd9cm:4280"] == "congestive heart failure"


def test_synthea_gets_the_names_of_its_fhir_export():
    (patient,), summary = read(SYNTHEA)
    codes = dict.fromkeys(("snomed:162673000", "snomed:44054006", "allergy:rxnorm|1191"))
    assert facts_of(patient) == {"2019-01-01": {"loinc:29463-7": 70.5} | codes}
    assert patient["record"] == {
        "birth_date": "1950-02-03",
        "sex": "female",
        "death": True,
        "follow_up_end": "2020-05-01",
    }
    assert summary.labels()["snomed:44054006"] == "Diabetes"


def test_sdtm_takes_a_visits_date_where_a_finding_has_none_or_half_of_one():
    (patient,), summary = read(SDTM)
    assert facts_of(patient) == {
        "2013-12-26T14:45:00Z": {"lb:GLUC": 5.5},
        "2014-01-02": {"encounter:START": None, "mh:ASTHMA": None},
        "2014-01-16": {"lb:NA": 140.5, "lb:GLUC/URINE": "TRACE", "ae:HEADACHE": None},
    }
    assert patient["record"].items() >= {"AGE": 63.5, "death": False, "follow_up_end": "2014-07-02"}.items()
    assert summary.dropped == {"event that did not occur": 1, "event without a time": 1}


def test_adam_keeps_imputed_records_and_the_future_out():
    (patient,), summary = read(ADAM)
    assert facts_of(patient) == {"2014-01-02": {"encounter:START": None}, "2014-01-16": {"lb:GLUC": 5.5}}
    assert {name for name, role in roles_of(summary).items() if role == "input"} == {"AGE", "BMIBL", "sex"}
    assert patient["record"].items() >= {"time:PFS": 120.5, "event:PFS": True, "follow_up_end": "2014-07-03"}.items()
    assert next(one.unit for one in summary.columns if one.name == "lb:GLUC") == "mmol/L"


def test_adam_beside_its_sdtm_counts_nothing_twice():
    assert facts_of(read(SDTM | only(ADAM, "adlb"))[0][0]) == facts_of(read(SDTM)[0][0])


def test_an_export_that_went_through_pandas_or_a_spreadsheet_reads_the_same():
    saved = {
        "labevents": MIMIC["labevents"].replace(",50912,", ",50912.0,"),
        "diagnoses_icd": MIMIC["diagnoses_icd"].replace(",11,", ",11.0,") + "\nTotal,,6,,",
    }
    assert read(MIMIC | saved)[0] == read(MIMIC)[0]


def test_options_for_plain_tables_still_apply():
    options = {"patient_column": "subject_id", "ignore": ["specimen_id"], "missing_values": {"lab:50912": ["2.5"]}}
    (first, second), summary = read(MIMIC, **options)
    assert summary.standards == ["MIMIC-IV"]
    assert "2151-03-05T06:00:00Z" not in facts_of(first)
    assert facts_of(second)["2161-06-01T09:00:00Z"]["lab:50912"] == 0.9


def test_a_drugs_bag_is_no_drug():
    rows = "\n".join(f"1,11,5,2150-01-02,{drug}" for drug in ("MAIN,Heparin", "BASE,Bag"))
    patients, _ = read({"prescriptions": f"subject_id,hadm_id,pharmacy_id,starttime,drug_type,drug\n{rows}"})
    assert facts_of(patients[0]) == {"2150-01-02": {"drug:Heparin": None}}
