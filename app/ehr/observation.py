"""An assignment, as a FHIR R4 Observation."""

import re
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from app.analysis.assignment import Assignment

SYSTEM = "urn:phenoserve:assignment"

_ABSENT = "http://terminology.hl7.org/CodeSystem/data-absent-reason"
_FHIR_ID = re.compile(r"[A-Za-z0-9.-]{1,64}")


def to_observation(assignment: Assignment, names: dict[int, str]) -> dict[str, Any]:
    model_id, subtype, patient = assignment["model_id"], assignment["subtype"], assignment["patient_id"]
    observation: dict[str, Any] = {
        "resourceType": "Observation",
        "status": "final",
        "code": _concept(SYSTEM, "subtype", "Patient subtype"),
        "effectiveDateTime": datetime.now(UTC).isoformat(timespec="seconds"),
        "method": {"coding": [{"system": "urn:phenoserve:model", "version": version("phenoserve"), "code": model_id}]},
    }
    if patient and patient.strip():
        is_id = _FHIR_ID.fullmatch(patient)
        observation["subject"] = {"reference": f"Patient/{patient}"} if is_id else {"identifier": {"value": patient}}
    components = [
        {"code": _concept(SYSTEM, "flag"), "valueCodeableConcept": _concept("urn:phenoserve:flag", flag)}
        for flag in assignment["flags"]
    ]
    if verdict := assignment["verdict"]:
        components.append(
            {"code": _concept(SYSTEM, "verdict"), "valueCodeableConcept": _concept("urn:phenoserve:verdict", verdict)}
        )
    if subtype is None:
        reason = "not-applicable" if "not_eligible" in assignment["flags"] else "unknown"
        observation["dataAbsentReason"] = _concept(_ABSENT, reason)
    else:
        # Numbers mean something only within one model, so each model has its own code system.
        observation["valueCodeableConcept"] = _concept(f"urn:phenoserve:model:{model_id}", str(subtype), names[subtype])
        distances = {f"distance-{number}": distance for number, distance in enumerate(assignment["distances"] or ())}
        scores = {"confidence": assignment["confidence"]} | distances
        components += [
            {"code": _concept(SYSTEM, code), "valueQuantity": {"value": one}} for code, one in scores.items()
        ]
    return observation | {"component": components}


def _concept(system: str, code: str, text: str = "") -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code}]} | ({"text": text} if text.strip() else {})
