"""FHIR, OMOP and MEDS."""
