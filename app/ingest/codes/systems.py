"""Short names for code systems, and one spelling for each code."""

import re
from functools import lru_cache

from app.ingest.codes.icd import Code, plain_code

# Qualifiers: a code under one of these does not say that the patient has or takes the thing.
ALLERGY, HISTORY, FAMILY_HISTORY = "allergy", "history", "family_history"

_MIMIC = "http://mimic.mit.edu/fhir/mimic/CodeSystem/mimic-"
# FHIR's addresses and OMOP's vocabulary ids. Of a concept's several codings, the first in this order names it.
_SPELLINGS = {
    "loinc": ("http://loinc.org", "urn:oid:2.16.840.1.113883.6.1"),
    "snomed": ("http://snomed.info/sct", "urn:oid:2.16.840.1.113883.6.96"),
    "rxnorm": ("http://www.nlm.nih.gov/research/umls/rxnorm", "urn:oid:2.16.840.1.113883.6.88"),
    "cvx": ("http://hl7.org/fhir/sid/cvx",),
    "icd10cm": ("http://hl7.org/fhir/sid/icd-10-cm", "urn:oid:2.16.840.1.113883.6.90", f"{_MIMIC}diagnosis-icd10"),
    "icd10": ("http://hl7.org/fhir/sid/icd-10",),
    "icd10pcs": (
        "http://www.cms.gov/Medicare/Coding/ICD10",
        "http://hl7.org/fhir/sid/icd-10-pcs",
        f"{_MIMIC}procedure-icd10",
    ),
    "icd9cm": ("http://hl7.org/fhir/sid/icd-9-cm", "urn:oid:2.16.840.1.113883.6.103", f"{_MIMIC}diagnosis-icd9"),
    "icd9proc": ("urn:oid:2.16.840.1.113883.6.104", f"{_MIMIC}procedure-icd9"),
    "cpt": ("http://www.ama-assn.org/go/cpt", "CPT4"),
    "atc": ("http://www.whocc.no/atc",),
    "ndc": ("http://hl7.org/fhir/sid/ndc", f"{_MIMIC}medication-ndc"),
}
_SHORT = {spelling.lower(): short for short, spellings in _SPELLINGS.items() for spelling in spellings}
_RANKS = {short: rank for rank, short in enumerate(_SPELLINGS)}
_FILLER = re.compile(r"^(https?://(www\.)?|urn:)|/(fhir|codesystem|sid)(?=/)")
_ICD_KINDS = {"icd9cm": "dx", "icd9proc": "pr", "icd10cm": "", "icd10": "", "icd10pcs": ""}


def short_system(system: str) -> str:
    """Any other system keeps enough of its address to be told from the rest. A short name stays as it is."""
    address = system.strip().rstrip("/").lower()
    return _SHORT.get(address.replace("https://", "http://")) or _FILLER.sub("", address).replace(":", "/") or "local"


@lru_cache(maxsize=65536)
def standard_code(system: str, code: str, procedure: bool = False) -> Code:
    short = short_system(system)
    if procedure and short == "icd9cm":  # FHIR has one address for both kinds
        short = "icd9proc"
    return short, plain_code(_ICD_KINDS[short], code).upper() if short in _ICD_KINDS else code.strip()


def column_name(system: str, code: str) -> str:
    """The system may be given by its address or by its short name."""
    return ":".join(standard_code(system, code))


def preference(code: Code) -> tuple[int, Code]:
    return _RANKS.get(code[0], len(_RANKS)), code


def system_of(name: str) -> str:
    return name.partition(":")[0]


def is_standard(name: str) -> bool:
    return system_of(name) in _RANKS


def qualified(qualifier: str, name: str) -> str:
    """Such as `allergy:rxnorm|1191`. Nothing that matches the code, with or without its system, matches this."""
    return f"{qualifier}:{name.replace(':', '|', 1)}"


def unqualified(qualifier: str, name: str) -> str:
    return name.partition(":")[2].replace("|", ":", 1) if system_of(name) == qualifier else name
