"""Serves the web pages and the API's interactive docs. They are static files, and all that they show comes from /v1."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from models.methods import METHODS, encoder_class

_FOLDER = Path(__file__).parent

_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'"
_OWN_FILES = "script-src 'self'; style-src 'self'; connect-src 'self'; frame-ancestors 'none'"
# Trusted types with no policy make the browser refuse to parse any string as HTML.
_TEXT_ONLY = "require-trusted-types-for 'script'; trusted-types 'none'"

_DOCUMENTS = {
    "/": ("index.html", f"{_NOTHING}; {_OWN_FILES}; img-src 'self'; frame-src 'self'; {_TEXT_ONLY}"),
    "/docs": ("docs.html", f"{_NOTHING}; {_OWN_FILES}; img-src 'self' data:"),
    # A report's styles are inline. It is shown in this frame, where nothing can run or be fetched.
    "/report-frame": ("frame.html", f"{_NOTHING}; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"),
}
# A browser asks again each time, so that it never mixes the modules of two releases.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_HEADERS)
        return response


def add_pages(api: FastAPI, has_provider: bool) -> None:
    for path, (file, policy) in _DOCUMENTS.items():
        api.add_route(path, _document(file, policy), include_in_schema=False)
    api.add_route("/static/methods.js", _methods_module, include_in_schema=False)
    api.add_route("/static/settings.js", lambda _: _module("HAS_PROVIDER", has_provider), include_in_schema=False)
    api.mount("/static", _Assets(directory=_FOLDER / "static"))
    api.mount("/swagger", _Assets(packages=[("fastapi_swagger", "resources")]))


def _methods_module(_: Request) -> Response:
    """The registry of methods, for the pages to import."""
    encoders = {method: encoder_class(method) for method in METHODS}
    methods = {
        method: {"label": encoder.label, "summary": encoder.summary, "params": encoder.params_type.__name__}
        for method, encoder in encoders.items()
    }
    return _module("METHODS", methods)


def _module(name: str, value: Any) -> Response:
    return Response(f"export const {name} = {json.dumps(value)};", headers=_HEADERS, media_type="text/javascript")


def _document(file: str, policy: str) -> Callable[[Request], Response]:
    def send(_: Request) -> Response:
        return FileResponse(_FOLDER / file, headers=_HEADERS | {"Content-Security-Policy": policy})

    return send
