"""The eICU Collaborative Research Database. Its times count from a stay's start, so each stay is a patient."""

import polars as pl
from polars import col

from app.ingest.relational.schema import Death, Export, Facts, Table, unread

_STAY = "patientunitstayid"
_PERIODIC = "temperature sao2 heartrate respiration cvp etco2 systemicsystolic systemicdiastolic systemicmean"
_PERIODIC += " pasystolic padiastolic pamean icp"
_APERIODIC = "noninvasivesystolic noninvasivediastolic noninvasivemean paop cardiacoutput svr svri pvr pvri"
# The column holds a diagnosis in both versions, as "428.0, I50.9". ICD-9 comes first, and only ICD-10 alone starts
# with a letter other than E or V. An E code of ICD-9 has three digits before its dot, and ICD-10 has two.
_ICD = col("icd9code").str.extract(r"^\s*([^,\s]+)")
_IS_ICD9 = _ICD.str.contains(r"^(\d|V\d|E\d{3}(\.|$))")
_DIAGNOSIS = col("diagnosisstring")


def _vitals(columns: str) -> tuple[Facts, ...]:
    return tuple(Facts("vital", pl.lit(name), number=name, when=col(name).is_not_null()) for name in columns.split())


def _coded(name: str, offset: str, system: str, code: str, **drop: pl.Expr) -> Table:
    return Table(name, f"{_STAY} {offset} {code}", time=(offset,), facts=(Facts(system, col(code)),), drop=drop)


EICU = Export(
    "eICU",
    _STAY,
    (
        Table(
            "patient",
            f"{_STAY} patienthealthsystemstayid hospitaldischargeoffset hospitaldischargestatus unitdischargeoffset",
            starts_at_zero=True,
            key=_STAY,
            facts=(
                Facts("encounter", pl.lit("ICU"), pl.lit("Intensive care")),
                Facts("admission", col("apacheadmissiondx"), when=col("apacheadmissiondx").is_not_null()),
            ),
            sex="gender",
            death=Death(
                (col("hospitaldischargestatus") == "Expired") | (col("unitdischargestatus") == "Expired"),
                ("hospitaldischargeoffset", "unitdischargeoffset"),
            ),
            seen=("hospitaldischargeoffset",),
            record="age|admissionheight|admissionweight",
            outcomes=(
                "hospitaldischargestatus",
                "hospitaldischargelocation",
                "unitdischargestatus",
                "unitdischargelocation",
                "unitdischargeoffset",
            ),
            site="hospitalid",
            others="gender ethnicity wardid apacheadmissiondx hospitaladmittime24 hospitaladmitoffset "
            "hospitaladmitsource hospitaldischargeyear hospitaldischargetime24 unittype unitadmittime24 "
            "unitadmitsource unitvisitnumber unitstaytype dischargeweight unitdischargetime24 uniquepid",
        ),
        Table(
            "lab",
            f"{_STAY} labresultoffset labname labresult",
            time=("labresultoffset",),
            facts=(
                Facts(
                    "lab",
                    col("labname"),
                    number="labresult",
                    text=col("labresulttext"),
                    unit=col("labmeasurenamesystem"),
                ),
            ),
        ),
        Table(
            "diagnosis",
            f"{_STAY} diagnosisoffset diagnosisstring icd9code",
            time=("diagnosisoffset",),
            facts=(
                Facts(
                    pl.when(_IS_ICD9).then(pl.lit("icd9cm")).otherwise(pl.lit("icd10cm")),
                    _ICD,
                    _DIAGNOSIS.str.split("|").list.slice(2).list.join(", "),
                    when=_ICD.is_not_null(),
                ),
                Facts("diagnosis", _DIAGNOSIS, when=_ICD.is_null()),
            ),
        ),
        Table(
            "vitalperiodic",
            f"{_STAY} observationoffset sao2 systemicmean",
            time=("observationoffset",),
            facts=_vitals(_PERIODIC),
        ),
        Table(
            "vitalaperiodic",
            f"{_STAY} observationoffset noninvasivemean",
            time=("observationoffset",),
            facts=_vitals(_APERIODIC),
        ),
        Table(
            "nursecharting",
            f"{_STAY} nursingchartoffset nursingchartcelltypevallabel nursingchartcelltypevalname nursingchartvalue",
            time=("nursingchartoffset",),
            facts=(
                Facts(
                    "chart",
                    col("nursingchartcelltypevallabel") + "/" + col("nursingchartcelltypevalname"),
                    text=col("nursingchartvalue"),
                ),
            ),
        ),
        _coded(
            "medication",
            "drugstartoffset",
            "drug",
            "drugname",
            **{"cancelled order": col("drugordercancelled") == "Yes"},
        ),
        _coded("infusiondrug", "infusionoffset", "infusion", "drugname"),
        _coded("admissiondrug", "drugenteredoffset", "home_drug", "drugname"),
        _coded("allergy", "allergyoffset", "allergy", "allergyname"),
        _coded("treatment", "treatmentoffset", "treatment", "treatmentstring"),
        _coded("pasthistory", "pasthistoryoffset", "history", "pasthistoryvalue"),
        # The APACHE tables hold the worst values of the first day and the stay's outcomes, without a time.
        *unread(
            apacheapsvar=f"{_STAY} apacheapsvarid",
            apachepatientresult=f"{_STAY} apachepatientresultsid",
            apachepredvar=f"{_STAY} apachepredvarid",
            admissiondx=f"{_STAY} admitdxenteredoffset",
            careplancareprovider=f"{_STAY} careprovidersaveoffset",
            careplaneol=f"{_STAY} cpleolsaveoffset",
            careplangeneral=f"{_STAY} cplitemoffset",
            careplangoal=f"{_STAY} cplgoaloffset",
            careplaninfectiousdisease=f"{_STAY} cplinfectdiseaseoffset",
            customlab=f"{_STAY} labotheroffset",
            intakeoutput=f"{_STAY} intakeoutputoffset",
            microlab=f"{_STAY} culturetakenoffset",
            note=f"{_STAY} noteoffset",
            nurseassessment=f"{_STAY} nurseassessoffset",
            nursecare=f"{_STAY} nursecareoffset",
            physicalexam=f"{_STAY} physicalexamoffset",
            respiratorycare=f"{_STAY} respcarestatusoffset",
            respiratorycharting=f"{_STAY} respchartoffset",
        ),
    ),
    has_offsets=True,
    person="uniquepid",
)
