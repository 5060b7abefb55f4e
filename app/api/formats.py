"""Answering with a table, where the Accept header asks for one."""

import re
from typing import Any

from fastapi import Request

from app.analysis.assignment_table import CSV, PARQUET

JSON = "application/json"

_WEIGHT = re.compile(r";\s*q=([01](?:\.\d*)?)")


def accepted(request: Request, *offered: str) -> str:
    """The offered type that the caller prefers, or else the first."""
    weights = {}
    for entry in request.headers.get("accept", "").lower().split(","):
        weight = _WEIGHT.search(entry)
        weights[entry.partition(";")[0].strip()] = float(weight[1]) if weight else 1
    named = [one for one in weights if one in offered and weights[one]]
    return max(named, key=weights.__getitem__, default=offered[0])


def with_tables(responses: dict[int | str, dict[str, Any]], csv_example: str) -> dict[int | str, dict[str, Any]]:
    """For the OpenAPI document."""
    responses[200]["content"] |= {
        CSV: {"schema": {"type": "string"}, "example": csv_example},
        PARQUET: {"schema": {"type": "string", "format": "binary"}, "example": "(a Parquet file)"},
    }
    return responses
