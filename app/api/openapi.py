"""The OpenAPI document, also for the routes that read their own bodies."""

import json
from functools import reduce
from operator import or_
from typing import Any

from fastapi import FastAPI
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

from app.analysis.plan import params_types
from app.api.problems import MEDIA_TYPE, Problem
from app.api.schemas import Batch, JsonUpload, Patients
from app.ehr.hooks import HookRequest

_REFERENCE = "#/components/schemas/{model}"
_SCHEMES = {"v1": "key", "metrics": "key", "cds-services": "cds_client"}
_PROBLEM = Problem(title="Not Found", status=404, detail="There is no such model")
_EXAMPLE_ID = "0655e7a1c2b3d4f09a8b7c6d5e4f3a2b"
_PATH_EXAMPLES = {"name": "production", "alias": "production", "subtype": 0}


def operation_id(route: APIRoute) -> str:
    return route.name


def example(
    value: Any, status: int = 200, shape: Any = None, media_type: str = "application/json"
) -> dict[int | str, dict[str, Any]]:
    # FastAPI drops nulls from the document, so the example travels as text until `document` restores it.
    content = {"content": {media_type: {"x-example": json.dumps(value)}}}
    return {status: content | ({"model": shape} if shape else {})}


def file_response(media_type: str, what: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {"schema": {"type": "string", "format": "binary"}, "example": what}}}}


def json_body(shape: type, value: Any) -> dict[str, Any]:
    content = {"schema": {"$ref": _REFERENCE.format(model=shape.__name__)}, "example": value}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


def upload_body(options: Any, json_shape: type | None = None, json_value: Any = None) -> dict[str, Any]:
    parts = {
        "file": {"type": "array", "items": {"type": "string", "format": "binary"}},
        "options": {"type": "string", "description": "JSON", "examples": [json.dumps(options)]},
    }
    content = {"multipart/form-data": {"schema": {"type": "object", "required": ["file"], "properties": parts}}}
    if json_shape:
        content |= json_body(json_shape, json_value)["requestBody"]["content"]
    return {"requestBody": {"required": True, "content": content}}


def document(api: FastAPI) -> dict[str, Any]:
    found = FastAPI.openapi(api)
    schemas = found["components"]["schemas"]
    bodies: Any = reduce(or_, [*params_types(), Batch, HookRequest, JsonUpload, Patients, Problem])
    others = TypeAdapter[Any](bodies).json_schema(ref_template=_REFERENCE)
    schemas.update(others["$defs"] | schemas)
    by_method = [{"$ref": _REFERENCE.format(model=params.__name__)} for params in params_types()]
    schemas["JobRequest"]["properties"]["params"]["anyOf"] = by_method
    for unused in ("HTTPValidationError", "ValidationError"):
        schemas.pop(unused, None)
    found["components"]["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer"},
        "cds_client": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
    }
    for path, operations in found["paths"].items():
        for operation in operations.values():
            _complete(operation, _SCHEMES.get(path.split("/")[1]))
    return found


def _complete(operation: dict[str, Any], scheme: str | None) -> None:
    operation["security"] = [{scheme: []}] if scheme else []
    for parameter in operation.get("parameters", ()):
        if parameter["in"] == "path":
            parameter["example"] = _PATH_EXAMPLES.get(parameter["name"], _EXAMPLE_ID)
    responses = operation["responses"]
    responses.pop("422", None)
    for response in responses.values():
        for content in response.get("content", {}).values():
            if "x-example" in content:
                content["example"] = json.loads(content.pop("x-example"))
    problem = {"schema": {"$ref": _REFERENCE.format(model="Problem")}, "example": _PROBLEM.model_dump()}
    responses["default"] = {"description": "What went wrong, and where", "content": {MEDIA_TYPE: problem}}
