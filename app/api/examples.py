"""The examples in the OpenAPI document. Tests hold each to its schema."""

from typing import Any

Example = dict[str, Any]

_CREATED = "2027-01-05T09:30:00Z"
_DATASET_ID, _JOB_ID, _MODEL_ID, _MAP_ID = (f"0655e7a1c2b3d4f09a8b7c6d5e4f3a2{last}" for last in "0123")

PATIENT: Example = {
    "id": "p17",
    "record": {"age": 61, "sex": "f"},
    "visits": [{"time": 0, "values": {"bili": 1.1}, "codes": ["K74.3"]}, {"time": 182, "values": {"bili": 2.4}}],
}
OPTIONS: Example = {"name": "liver clinic", "time_unit": "days", "outcomes": ["died"]}
JSON_UPLOAD: Example = {
    "name": "liver clinic",
    "patients": [PATIENT, {"id": "p18", "record": {"age": 48}, "visits": [{"time": 0, "values": {"bili": 0.7}}]}],
}
UNREAD_DATASET: Example = {"id": _DATASET_ID, "created_at": _CREATED, "name": "liver clinic", "status": "reading"}
COMBINING: Example = {"dataset_ids": [_DATASET_ID, _DATASET_ID[::-1]], "name": "liver clinic"}
DATASET: Example = UNREAD_DATASET | {
    "status": "ready",
    "layout": "visits",
    "n_patients": 245,
    "n_visits": 934,
    "columns": [
        {"name": "age", "type": "real", "role": "input", "missing": 0, "part": "record"},
        {"name": "bili", "type": "real", "role": "input", "missing": 0.02, "part": "visits"},
    ],
    "dropped": {"visit without a time": 2},
    "warnings": ["labs.csv, row 41 is the first visit without a time"],
}
JOB_REQUESTS: Example = {
    name: {"summary": summary, "value": {"dataset_id": _DATASET_ID, **fields}}
    for name, summary, fields in (
        ("subtypes", "Find subtypes", {"method": "tlstm", "n_subtypes": 2, "seed": 0}),
        ("table", "Find subtypes of grouped codes", {"method": "glrm", "code_map_id": _MAP_ID}),
        ("predict", "Predict an outcome", {"targets": ["died"]}),
        ("compare", "Compare cells", {"kind": "compare", "targets": ["died"]}),
        ("cross_validate", "Cross-validate ranks", {"kind": "cross_validate", "params": {"ranks": [2, 4, 8]}}),
        ("sensitivity", "Refit under other settings", {"kind": "sensitivity", "model_id": "production"}),
        ("outcomes", "Model outcomes", {"kind": "outcomes", "model_id": "production", "covariates": ["age"]}),
        ("assign", "Assign a large dataset", {"kind": "assign", "model_id": "production"}),
    )
}
JOB: Example = {
    "id": _JOB_ID,
    "created_at": _CREATED,
    "kind": "train",
    "dataset_id": _DATASET_ID,
    "request": {"method": "tlstm", "n_subtypes": 2, "seed": 0},
    "status": "running",
    "stage": "training",
    "progress": 0.4,
    "seconds_left": 12,
    "attempt": 1,
    "model_id": None,
    "error": None,
}
MODEL: Example = {
    "id": _MODEL_ID,
    "created_at": _CREATED,
    "method": "tlstm",
    "n_subtypes": 2,
    "subtypes": [{"subtype": 0, "name": "Subtype 0", "size": 160}, {"subtype": 1, "name": "Late flare", "size": 85}],
    "n_patients": 245,
    "seed": 0,
    "params": {"scaling": "normal_scores", "clustering": "mixture", "view": "encoder", "spread": "shared"},
    "targets": [],
    "frame": {"end": 1095, "min_visits": 2},
    "choice": None,
    "alternatives": [
        {
            "job": {"dataset_id": _DATASET_ID, "n_subtypes": 2, "params": {"view": "change", "spread": "shared"}},
            "summary": "Patients are grouped by how their measurements change from baseline (above all bili), and not "
            "by their whole record, as the encoder sees it.",
            "n_subtypes": 2,
            "agreement": 0.08,
        }
    ],
    "code_map": None,
    "dataset_id": _DATASET_ID,
    "job_id": _JOB_ID,
    "version": 1,
    "format_version": 2,
    "checksum": "5f" * 32,
}
INPUTS: Example = {
    "record": [{"name": "sex", "type": "categorical", "levels": ["f", "m"], "period": None, "flagged_outside": None}],
    "visits": [{"name": "bili", "type": "real", "levels": [], "period": None, "flagged_outside": [-27.5, 56.0]}],
    "anchors": [],
    "frame": {"end": 1095, "min_visits": 2},
    "time_unit": "days",
    "dated": False,
    "code_columns": {},
    "groups_codes": False,
    "mapped": {"sex": ["patient:gender"]},
    "unmapped": ["bili"],
    "unknown_columns": [],
}
ASSIGNMENTS_CSV = "patient_id,subtype,confidence,flags,…,probability_0,…\np17,1,0.91,,…,0.09,…\n"
MEMBERS = "patient_id,subtype,confidence,name,probability_0,probability_1\np17,1,0.91,Late flare,0.09,0.91\n"
ASSIGNMENT: Example = {
    "patient_id": "p17",
    "model_id": _MODEL_ID,
    "verdict": "supported",
    "subtype": 1,
    "confidence": 0.91,
    "probabilities": [0.09, 0.91],
    "distances": [2.3, 0.8],
    "embedding": [0.3, -1.2],
    "flags": [],
    "failed_criteria": [],
    "visits_outside_window": 0,
}
PREDICTIONS: Example = {"predictions": [{"patient_id": "p17", "values": {"died": 0.12}, "flags": []}]}
FRAMED_JOB: Example = {"dataset_id": _DATASET_ID, "frame": {"end": 730, "min_visits": 3}}
ELIGIBILITY: Example = {
    "n_patients": 312,
    "included": {"exact": 217, "at_least": 217, "at_most": 217},
    "excluded": [
        {
            "reason": "min_visits",
            "text": "Fewer than 3 visits in the window",
            "patients": {"exact": 95, "at_least": 95, "at_most": 95},
        }
    ],
    "n_inputs": 15,
}
ALIAS: Example = {
    "name": "production",
    "model_id": _MODEL_ID,
    "code_map_id": None,
    "cds_hooks": False,
    "previous_model_id": None,
    "version": 1,
}
CODE_MAP: Example = {
    "id": _MAP_ID,
    "created_at": _CREATED,
    "name": "CCS",
    "maps_to": "groups",
    "kinds": {"dx": {"n_codes": 15072, "n_groups": 283}, "pr": {"n_codes": 3948, "n_groups": 231}},
}
_BILI = {"column": "bili", "level": None, "time": None}
FACTORS: Example = {
    "rank": 2,
    "features": [
        _BILI | {"loss": "quadratic", "weight": 1.6, "offset": 0.0, "loadings": [0.7, -0.1]},
        _BILI | {"column": "ascites", "loss": "logistic", "weight": 1.0, "offset": -2.6, "loadings": [1.3, 0.4]},
    ],
    "tree": [{"left": 0, "right": 1, "height": 0.78, "size": 2}],
    "centroids": [_BILI | {"values": [0.9, 4.2]}, _BILI | {"column": "ascites", "values": [0.02, 0.31]}],
}
_FHIR_PATIENT = {"resourceType": "Patient", "id": "p17", "gender": "female", "birthDate": "1963-02-11"}
_BILIRUBIN = {
    "resourceType": "Observation",
    "status": "final",
    "code": {"coding": [{"system": "http://loinc.org", "code": "1975-2"}]},
    "subject": {"reference": "Patient/p17"},
    "effectiveDateTime": "2024-03-01",
    "valueQuantity": {"value": 1.1, "system": "http://unitsofmeasure.org", "code": "mg/dL"},
}
BUNDLE: Example = {
    "resourceType": "Bundle",
    "type": "collection",
    "entry": [{"resource": _FHIR_PATIENT}, {"resource": _BILIRUBIN}],
}
OBSERVATION: Example = {
    "resourceType": "Observation",
    "status": "final",
    "code": {"coding": [{"system": "urn:phenoserve:assignment", "code": "subtype"}]},
    "subject": {"reference": "Patient/p17"},
    "valueCodeableConcept": {"coding": [{"system": f"urn:phenoserve:model:{_MODEL_ID}", "code": "1"}]},
}
DISCOVERY: Example = {
    "services": [
        {
            "hook": "patient-view",
            "id": "production",
            "title": "Subtype: production",
            "description": "Which of 2 subtypes this patient is nearest to.",
            "prefetch": {"patient": "Patient/{{context.patientId}}"},
        }
    ]
}
HOOK_REQUEST: Example = {
    "hook": "patient-view",
    "hookInstance": "7c1f6d0e-52c4-4a56-9d3a-0b6f1f3f8a11",
    "context": {"userId": "Practitioner/7", "patientId": "p17"},
    "prefetch": {
        "patient": _FHIR_PATIENT,
        "observation": {"resourceType": "Bundle", "type": "searchset", "entry": [{"resource": _BILIRUBIN}]},
    },
}
CARDS: Example = {
    "cards": [
        {
            "summary": "Nearest subtype: Late flare (confidence 91%)",
            "detail": "What most favours this subtype:\n\n- bili: high",
            "indicator": "info",
            "source": {"label": "phenoserve: production"},
        }
    ]
}
KEY: Example = {"id": _MAP_ID, "created_at": _CREATED, "name": "EHR", "scope": "lookup", "revoked": False}
AUDIT_ENTRY: Example = {
    "created_at": _CREATED,
    "actor": _MAP_ID,
    "address": "127.0.0.1",
    "request_id": _JOB_ID,
    "action": "assign_patient",
    "resource": "production",
    "status": 200,
    "model_id": _MODEL_ID,
    "patient_hash": "9c" * 32,
    "subtype": 1,
    "flags": "",
}
PENDING_ERASURE: Example = {
    "id": _JOB_ID,
    "created_at": _CREATED,
    "actor": AUDIT_ENTRY["actor"],
    "status": "pending",
    "waiting_for": "An upload that began before this erasure, and may hold these patients, is still being read",
    "finished_at": None,
    "datasets": 1,
    "models": 2,
    "results": 0,
}
DRIFT: Example = {
    "n_lookups": 1000,
    "drifted": False,
    "training_shares": [0.65, 0.35],
    "recent_shares": [0.62, 0.38],
    "stability_index": 0.004,
    "p_value": 0.34,
    "flag_shares": {"ambiguous": 0.04, "out_of_distribution": 0.012},
}


def _count(patients: int) -> Example:
    return {"exact": patients, "at_least": patients, "at_most": patients}


def _cell(mean: float, deviation: float) -> Example:
    return {"missing": _count(0), "mean": mean, "deviation": deviation}


_FEW = {"exact": None, "at_least": 1, "at_most": 10}
_AGE = {"feature": "age", "kind": "number", "summary": "", "overall": _cell(50.1, 10.2)}
_TESTED = {"effect": 0.42, "test": "F", "p": 7e-12, "q": 3e-11, "banded": False, "descriptive": True}

WAITING: Example = {"status": "running", "stage": "resampling", "progress": 0.3}
TABLE: Example = {
    "count_floor": 11,
    "time_unit": "days",
    "at": None,
    "sizes": [_count(160), _count(85)],
    "described": [0, 1],
    "n_patients": 245,
    "table": [_AGE | _TESTED | {"subtypes": [_cell(47.0, 9.1), _cell(56.0, 9.5)]}],
    "codes": [],
}
TABLE_CSV = "feature,level,summary,all: count,all: missing,all: mean or share\npatients,,,245,,\nage,,,,0,50.1\n"
REPORT: Example = TABLE | {
    "model_id": _MODEL_ID,
    "verdict": "supported",
    "reasons": ["The patients do not form one cloud: few lie between the subtypes."],
    "stability": [0.96, 0.91],
    "null": {"gap": 4.2, "overlap": 0.3, "groups": 2},
    "artefacts": [],
    "checks": [{"kind": "utilisation", "found": False, "auc": 0.54, "between": [0, 1]}],
    "names": ["Subtype 0", "Late flare"],
    "suggested_names": ["low bili, high albumin", "high bili, with ascites"],
    "left_out": _count(0),
    "ambiguous": _count(14),
    "out_of_distribution": _FEW,
    "outcomes": [],
    "survival": {"logrank_p": 0.0004, "landmark": 1095},
    "trajectories": [],
    "rule": None,
    "choice": {"n_subtypes": 2, "trials": []},
    "methods": {
        "text": "Visits from 0 to 1095 days after time zero were used.",
        "data_checksum": "5f" * 32,
        "params": {"clustering": "mixture"},
        "frame": {"end": 1095},
        "seed": 0,
        "versions": {"phenoserve": "0.1.0"},
    },
    "pictures": [{"name": "heat_map", "title": "Subtypes against the cohort", "caption": "", "svg": "<svg/>"}],
}
OUTCOMES_PAGE = "<!doctype html><title>Outcome models</title>"
REPORT_PAGE = "<!doctype html><title>Subtype report</title>"
EXPLANATION: Example = {
    "patient_id": "p17",
    "model_id": _MODEL_ID,
    "subtype": 1,
    "runner_up": 0,
    "log_odds": 2.3,
    "features": [{"feature": "bili", "part": "visits", "text": "bili: high (1.1 to 2.4, last 2.4)", "weight": 1.9}],
    "visits": [{"time": 182, "until": 182, "weight": 2.6}],
    "history": [{"time": 0, "subtype": 0, "confidence": 0.57}, {"time": 182, "subtype": 1, "confidence": 0.91}],
    "complete": True,
}
