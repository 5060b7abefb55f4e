"""Answering an EHR in its own protocols: FHIR and CDS Hooks."""
