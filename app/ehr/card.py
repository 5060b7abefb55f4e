"""An assignment, as a card for a clinician."""

import re

from app.analysis.assignment import Assignment
from app.ehr.hooks import Card, Source

_LONGEST_NAME = 80
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_CAUTIONS = {
    "ambiguous": "This patient lies between subtypes.",
    "out_of_distribution": "This patient is unlike those that the model was trained on.",
    "unknown_units": "Some results were left out, since their units could not be converted.",
    "unread_records": "Some of the record could not be read, such as a drug without its code.",
}


def to_card(assignment: Assignment, alias: str, name: str, reasons: list[str], supported: bool) -> Card:
    name = " ".join(name.split())
    shown = name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
    confidence = assignment["confidence"] or 0
    cautions = [_CAUTIONS[flag] for flag in assignment["flags"] if flag in _CAUTIONS]
    if not supported:
        cautions.append("The evidence that these subtypes are real is weak.")
    paragraphs = [f"**{caution}**" for caution in cautions]
    if reasons:
        paragraphs += ["What most favours this subtype:", "\n".join(f"- {_as_text(reason)}" for reason in reasons)]
    paragraphs.append(f"A research result from model {assignment['model_id']}, not a diagnosis.")
    return Card(
        summary=f"Nearest subtype: {shown} (confidence {'over 99%' if confidence > 0.99 else f'{confidence:.0%}'})",
        detail="\n\n".join(paragraphs),
        source=Source(label=f"phenoserve: {alias}"),
    )


def _as_text(text: str) -> str:
    """Column names and levels are the user's, and must not become links, images or markup."""
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(text.split()))
