"""Synthea's CSV export. Its codes get the names that they have in its FHIR export."""

import polars as pl
from polars import col

from app.ingest.codes.systems import ALLERGY
from app.ingest.relational.schema import Death, Export, Facts, Table, unread, whole

_CODE, _DESCRIPTION = whole("code"), col("description")
_SYSTEM = col("system").str.to_lowercase()
_SNOMED_OR_OTHER = pl.when(_SYSTEM.str.contains("snomed|unknown")).then(None).otherwise(_SYSTEM).fill_null("snomed")
_LOINC_OR_SNOMED = pl.when(_CODE.str.contains(r"^\d+$")).then(pl.lit("snomed")).otherwise(pl.lit("loinc"))
_TIME = ("start", "date")


def _coded(name: str, signature: str, system: str | pl.Expr) -> Table:
    facts = (Facts(system, _CODE, _DESCRIPTION),)
    return Table(
        name, f"patient encounter code description {signature}", time=_TIME, dated_by=("encounter",), facts=facts
    )


def _allergies(signature: str, file: str = "") -> Table:
    facts = (Facts(ALLERGY, _SNOMED_OR_OTHER + "|" + _CODE, _DESCRIPTION + " (allergy)"),)
    return Table("allergies", f"start patient encounter code description {signature}", file, time=_TIME, facts=facts)


SYNTHEA = Export(
    "Synthea",
    "patient",
    (
        Table(
            "patients",
            "id birthdate deathdate drivers passport gender",
            patient="id",
            sex="gender",
            birth=col("birthdate"),
            death=Death(col("deathdate").is_not_null(), ("deathdate",)),
            others="ssn prefix first middle last suffix maiden marital race ethnicity birthplace address city state "
            "county fips zip lat lon healthcare_expenses healthcare_coverage income",
        ),
        Table(
            "encounters",
            "id start stop patient encounterclass code description",
            time=_TIME,
            key="id",
            known_as="encounter",
            facts=(Facts("snomed", _CODE, _DESCRIPTION),),
            seen=("stop",),
        ),
        Table(
            "observations",
            "date patient encounter code description value units type",
            time=_TIME,
            dated_by=("encounter",),
            facts=(Facts(_LOINC_OR_SNOMED, _CODE, _DESCRIPTION, number="value", text=col("value"), unit=col("units")),),
            drop={"count of life-years": _CODE.is_in(["QALY", "DALY", "QOLS"])},
        ),
        _allergies("reaction1"),
        _allergies("", file="allerg"),
        _coded("medications", "start dispenses", "rxnorm"),
        _coded("careplans", "id start reasoncode", "snomed"),
        _coded("procedures", "base_cost reasoncode", _SNOMED_OR_OTHER),
        _coded("immunizations", "date base_cost", "cvx"),
        _coded("devices", "start udi", "snomed"),
        _coded("conditions", "start stop", _SNOMED_OR_OTHER),
        *unread(
            supplies="date patient encounter code description quantity",
            imaging_studies="id patient encounter bodysite_code modality_code",
            organizations="id name address revenue utilization",
            providers="id organization name speciality",
            payers="id name amount_covered member_months",
            payer_transitions="patient payer start_year ownership",
            payer_transitions_by_date="patient payer memberid secondary_payer",
            claims="id patientid appointmentid currentillnessdate",
            claims_transactions="id claimid chargeid patientid",
            patient_expenses="patient_id payer_id healthcare_expenses covered_costs",
        ),
    ),
)
