"""A Bundle whose resources stay text until each is read. Parsed whole, it takes ten times its size, and longer."""

from typing import Any, Literal, Required, TypedDict

import msgspec

from app.ingest.standards.fhir.elements import Json
from app.ingest.standards.fhir.resources import READ_TYPES

_TEXT: Any = object()  # a key that no JSON can hold


class _Head(TypedDict, total=False):
    resourceType: Required[str]
    id: Any


class _Entry(TypedDict, total=False):
    fullUrl: Any
    resource: msgspec.Raw
    search: Any
    request: Any
    response: Any


class _Bundle(TypedDict, total=False):
    resourceType: Required[Literal["Bundle"]]
    type: Any
    total: Any
    link: Any
    entry: list[_Entry]


_BUNDLE, _HEAD, _WHOLE = msgspec.json.Decoder(_Bundle), msgspec.json.Decoder(_Head), msgspec.json.Decoder()


def skim_bundle(text: bytes) -> Any:
    """Most resources have only their type and id, until they are `in_full`. Raises ValueError for all but a Bundle."""
    bundle: Any = _BUNDLE.decode(text if text.isascii() else text.decode())  # what is skipped must be UTF-8 too
    for entry in bundle.get("entry", ()):
        if "resource" in entry:
            entry["resource"] = _skim(entry["resource"])
    return bundle


def in_full(resource: Json) -> Json:
    return _WHOLE.decode(resource[_TEXT]) if _TEXT in resource else resource


def _skim(text: msgspec.Raw) -> Any:
    head: Any = _HEAD.decode(text)
    if head["resourceType"] in READ_TYPES:
        head[_TEXT] = text
    elif head["resourceType"] in ("Bundle", "OperationOutcome"):
        return _WHOLE.decode(text)
    return head
