"""The examples of the report's routes."""

from typing import Any

Example = dict[str, Any]


def _count(patients: int) -> Example:
    return {"exact": patients, "at_least": patients, "at_most": patients}


def _cell(mean: float, deviation: float) -> Example:
    return {"missing": _count(0), "mean": mean, "deviation": deviation}


_MODEL_ID = "0655e7a1c2b3d4f09a8b7c6d5e4f3a22"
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
    "suggested_names": ["low bili, high albumin", "high bili, ascites"],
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
PAGE = "<!doctype html><title>Subtype report</title>"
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
