"""Rolling a code up by the hierarchy that its own characters spell."""

from bisect import bisect_right
from typing import Literal

from app.ingest.codes.icd import Code

RollUp = Literal["subcategory", "category", "chapter"]

# The characters that are kept: of a subcategory, a category and a chapter.
_LENGTHS = {
    "icd9cm": (4, 3, 3),
    "icd10cm": (4, 3, 3),
    "icd10": (4, 3, 3),
    "icd9proc": (3, 2, 2),
    "icd10pcs": (4, 3, 2),
    "atc": (5, 4, 1),
    "ndc": (9, 9, 9),  # the product, without its package
}
_LEVELS: tuple[RollUp, ...] = ("subcategory", "category", "chapter")
_NDC_DIGITS = 11

# The first code of each in ICD-9 and ICD-10. The versions share their chapters, if eye and ear go with the nerves.
_CHAPTERS = (
    ("001", "A00", "Infectious and parasitic diseases"),
    ("140", "C00", "Neoplasms"),
    ("280", "D50", "Diseases of the blood"),
    ("240", "E00", "Endocrine, nutritional and metabolic diseases"),
    ("290", "F00", "Mental disorders"),
    ("320", "G00", "Diseases of the nervous system and sense organs"),
    ("390", "I00", "Diseases of the circulatory system"),
    ("460", "J00", "Diseases of the respiratory system"),
    ("520", "K00", "Diseases of the digestive system"),
    ("680", "L00", "Diseases of the skin"),
    ("710", "M00", "Musculoskeletal diseases"),
    ("580", "N00", "Diseases of the genitourinary system"),
    ("630", "O00", "Pregnancy and childbirth"),
    ("760", "P00", "Perinatal conditions"),
    ("740", "Q00", "Congenital anomalies"),
    ("780", "R00", "Symptoms and abnormal findings"),
    ("800", "S00", "Injury and poisoning"),
    (None, "U00", "Codes for special purposes"),
    ("E000", "V00", "External causes"),
    ("V00", "Z00", "Health status and contact with health services"),
)
_ICD9_STARTS = sorted((first, title) for first, _, title in _CHAPTERS if first)
_ICD10_STARTS = [(first, title) for _, first, title in _CHAPTERS]
_CHAPTER_STARTS = {"icd9cm": _ICD9_STARTS, "icd10cm": _ICD10_STARTS, "icd10": _ICD10_STARTS}

ATC_GROUPS = {
    "atc:A": "Drugs for the alimentary tract and metabolism",
    "atc:B": "Drugs for the blood",
    "atc:C": "Cardiovascular drugs",
    "atc:D": "Dermatological drugs",
    "atc:G": "Genitourinary drugs and sex hormones",
    "atc:H": "Systemic hormones",
    "atc:J": "Systemic anti-infectives",
    "atc:L": "Antineoplastic and immunomodulating drugs",
    "atc:M": "Musculoskeletal drugs",
    "atc:N": "Drugs for the nervous system",
    "atc:P": "Antiparasitic drugs",
    "atc:R": "Respiratory drugs",
    "atc:S": "Drugs for the sensory organs",
    "atc:V": "Various drugs",
}


def roll_up(known: Code, level: RollUp) -> str | None:
    """The name of its group, such as `icd10cm:E11`."""
    system, code = known
    if system == "ndc" and not (len(code) == _NDC_DIGITS and code.isdigit()):
        return None
    if level == "chapter" and (starts := _CHAPTER_STARTS.get(system)):
        place = bisect_right(starts, code, key=lambda start: start[0])
        return f"ICD chapter: {starts[place - 1][1]}" if place else None
    return f"{system}:{code[: _length(known, level)]}"


def lineage(known: Code) -> list[str]:
    """The names of its category and of all below that, down to the code itself."""
    system, code = known
    return [f"{system}:{code[:length]}" for length in range(_length(known, "category"), len(code) + 1)]


def _length(known: Code, level: RollUp) -> int:
    system, code = known
    is_external_cause = system == "icd9cm" and code.startswith("E")  # whose category has a letter and three digits
    return _LENGTHS[system][_LEVELS.index(level)] + is_external_cause
