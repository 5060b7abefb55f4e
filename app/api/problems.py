"""Every failure as an RFC 9457 problem."""

import errno
import logging
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from sqlalchemy.exc import InterfaceError, OperationalError, TimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import UserError
from app.validation import describe
from models.errors import ModelError

MEDIA_TYPE = "application/problem+json"

_logger = logging.getLogger(__name__)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str


def problem(status: int, detail: str, headers: Any = None) -> Response:
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail)
    return JSONResponse(body.model_dump(), status, headers, MEDIA_TYPE)


def database_problem(error: Exception) -> Response:
    _logger.warning("The database did not answer (%s)", type(error).__name__)
    return problem(503, "The database is unavailable or full; try again", {"Retry-After": "5"})


async def _answer(_: Request, error: Exception) -> Response:
    match error:
        case UserError():
            return problem(error.status, str(error))
        case ModelError():
            return problem(409, str(error))
        case RequestValidationError():
            return problem(422, describe(one | {"loc": one["loc"][1:]} for one in error.errors()))
        case HTTPException():
            return problem(error.status_code, error.detail, error.headers)
        case ClientDisconnect():
            return problem(400, "The request ended early")
        case OperationalError() | InterfaceError() | TimeoutError():
            return database_problem(error)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return problem(507, "The server's disk is full")
        case OSError():
            _logger.error("A request failed", exc_info=error)
    return problem(500, "An internal error; the server's log has its place")


def handle_errors(api: FastAPI) -> None:
    known = (UserError, ModelError, RequestValidationError, HTTPException, ClientDisconnect)
    for kind in (*known, OperationalError, InterfaceError, TimeoutError, OSError, Exception):
        api.add_exception_handler(kind, _answer)
