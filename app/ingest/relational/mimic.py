"""MIMIC-IV, in its modules hosp and icu."""

import polars as pl
from polars import col

from app.ingest.relational.schema import Death, Export, Facts, Table, unread, whole, with_pressures

_ADMISSION = ("hadm_id",)
_VERSION = whole("icd_version")
_DIAGNOSIS = _VERSION.replace_strict({"9": "icd9cm", "10": "icd10cm"}, default=None)
_PROCEDURE = _VERSION.replace_strict({"9": "icd9proc", "10": "icd10pcs"}, default=None)
_ICD, _ITEM, _TITLE = col("icd_code"), whole("itemid"), col("long_title")
_UNIT, _DRUG = col("first_careunit"), col("drug")
_ADMISSION_TYPE = col("admission_type")
_ADMISSION_LABEL = _ADMISSION_TYPE.str.to_lowercase().replace(
    {
        "ew emer.": "emergency",
        "direct emer.": "direct emergency",
        "eu observation": "observation in the emergency unit",
        "observation admit": "observation",
        "surgical same day admission": "same-day surgery",
    }
)
_BIRTH_YEAR = col("anchor_year").cast(pl.Float64, strict=False) - col("anchor_age").cast(pl.Float64, strict=False)
# Glucose is measured in blood, urine and more, under one label.
_FLUID = col("fluid").str.to_lowercase()
_IS_IMPLIED = (_FLUID == "blood") | col("label").str.to_lowercase().str.contains(_FLUID, literal=True)
_LAB_LABEL = pl.concat_str("label", pl.when(~_IS_IMPLIED).then(_FLUID), separator=", ", ignore_nulls=True)

MIMIC = Export(
    "MIMIC-IV",
    "subject_id",
    (
        Table(
            "patients",
            "subject_id gender anchor_age anchor_year dod",
            sex="gender",
            birth=_BIRTH_YEAR.cast(pl.Int64, strict=False).cast(pl.String),
            death=Death(col("dod").is_not_null(), ("dod",), is_exact=False),
            followed_days=365,
            others="anchor_year_group",
        ),
        Table(
            "admissions",
            "subject_id hadm_id admittime dischtime admission_type race hospital_expire_flag",
            time=("admittime",),
            key="hadm_id",
            facts=(
                Facts("encounter", pl.lit("IMP"), pl.lit("Hospital admission")),
                Facts("admission", _ADMISSION_TYPE, "Admission: " + _ADMISSION_LABEL),
            ),
            death=Death(
                col("deathtime").is_not_null() | (whole("hospital_expire_flag") == "1"), ("deathtime", "dischtime")
            ),
            seen=("dischtime",),
            others="deathtime admit_provider_id admission_location discharge_location insurance language "
            "marital_status edregtime edouttime",
        ),
        Table(
            "icustays",
            "subject_id hadm_id stay_id first_careunit intime outtime los",
            time=("intime",),
            key="stay_id",
            dated_by=_ADMISSION,
            facts=(Facts("encounter", pl.lit("ICU"), pl.lit("Intensive care")), Facts("unit", _UNIT, _UNIT)),
            others="last_careunit",
        ),
        Table(
            "procedures_icd",
            "subject_id hadm_id seq_num chartdate icd_code icd_version",
            time=("chartdate",),
            dated_by=_ADMISSION,
            facts=(Facts(_PROCEDURE, _ICD),),
        ),
        Table(
            "procedures_icd",
            "subject_id hadm_id seq_num icd_code icd_version",
            file="proc",
            dated_by=_ADMISSION,
            facts=(Facts(_PROCEDURE, _ICD),),
        ),
        Table(
            "diagnoses_icd",
            "subject_id hadm_id seq_num icd_code icd_version",
            dated_by=_ADMISSION,
            facts=(Facts(_DIAGNOSIS, _ICD),),
        ),
        Table(
            "hcpcsevents",
            "subject_id hadm_id hcpcs_cd short_description",
            time=("chartdate",),
            dated_by=_ADMISSION,
            facts=(Facts("hcpcs", col("hcpcs_cd"), col("short_description")),),
        ),
        Table(
            "labevents",
            "subject_id specimen_id itemid charttime valuenum valueuom",
            time=("charttime",),
            facts=(Facts("lab", _ITEM, number="valuenum", text=col("value"), unit=col("valueuom")),),
        ),
        Table(
            "chartevents",
            "subject_id stay_id itemid charttime value valuenum valueuom",
            time=("charttime",),
            facts=(Facts("chart", _ITEM, number="valuenum", text=col("value"), unit=col("valueuom")),),
        ),
        Table(
            "omr",
            "subject_id chartdate seq_num result_name result_value",
            time=("chartdate",),
            facts=with_pressures("omr", col("result_name"), "result_value"),
        ),
        Table(
            "prescriptions",
            "subject_id hadm_id pharmacy_id starttime drug_type drug",
            time=("starttime",),
            dated_by=_ADMISSION,
            facts=(Facts("drug", _DRUG, _DRUG),),
            drop={"bag or diluent of a drug": col("drug_type") == "BASE"},
        ),
        Table(
            "inputevents",
            "subject_id stay_id itemid starttime amount ordercategoryname",
            time=("starttime",),
            facts=(Facts("chart", _ITEM),),
        ),
        Table(
            "procedureevents",
            "subject_id stay_id itemid starttime locationcategory",
            time=("starttime",),
            facts=(Facts("chart", _ITEM),),
        ),
        Table("d_labitems", "itemid label fluid category", names=Facts("lab", _ITEM, _LAB_LABEL)),
        Table("d_items", "itemid label linksto param_type", names=Facts("chart", _ITEM, col("label"))),
        Table(
            "d_icd_procedures", "icd_code icd_version long_title", file="proc", names=Facts(_PROCEDURE, _ICD, _TITLE)
        ),
        Table("d_icd_diagnoses", "icd_code icd_version long_title", file="diag", names=Facts(_DIAGNOSIS, _ICD, _TITLE)),
        # A diagnosis-related group is given after discharge, and may say whether the patient left alive.
        *unread(
            drgcodes="subject_id hadm_id drg_type drg_code",
            emar="subject_id emar_id emar_seq",
            poe="subject_id poe_id poe_seq",
            pharmacy="subject_id hadm_id pharmacy_id proc_type",
            microbiologyevents="subject_id microevent_id",
            services="subject_id hadm_id transfertime curr_service",
            transfers="subject_id transfer_id eventtype",
            ingredientevents="subject_id stay_id itemid linkorderid",
            datetimeevents="subject_id stay_id itemid charttime storetime value warning",
            outputevents="subject_id stay_id itemid charttime storetime value valueuom",
        ),
    ),
)
