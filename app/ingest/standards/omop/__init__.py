"""The OMOP Common Data Model."""
