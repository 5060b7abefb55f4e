"""Parsing JSON into typed shapes, with errors that never repeat what was sent."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from app.errors import InputError

Shape = TypeVar("Shape")

_SHOWN = 5
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parse_json(text: bytes | str, place: str) -> Any:
    """NaN and infinities pass here, so that the field that holds one can be named."""
    try:
        return from_json(text.removeprefix(b"\xef\xbb\xbf") if isinstance(text, bytes) else text)
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON: {error}") from None


def validate(shape: type[Shape], parsed: Any, place: str = "") -> Shape:
    try:
        return cast(Shape, _adapter(shape).validate_python(parsed))
    except ValidationError as error:
        raise InputError(describe(error.errors(), place)) from None


def describe(errors: Iterable[Mapping[str, Any]], place: str = "") -> str:
    lines = []
    for error in errors:
        path = place + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
        cause = "unknown field" if error["type"] == "extra_forbidden" else error["msg"].removeprefix("Value error, ")
        lines.append(f"{path.lstrip('.') or 'body'}: {cause}")
    more = f"; and {len(lines) - _SHOWN} more" if len(lines) > _SHOWN else ""
    return "; ".join(lines[:_SHOWN]) + more
