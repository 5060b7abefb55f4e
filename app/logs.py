"""Logging that cannot leak: an exception's message may quote a patient's value, so only its type and place show."""

import json
import logging
import os
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

LEVEL_VARIABLE = "PHENOSERVE_LOG_LEVEL"

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class SafeFormatter(logging.Formatter):
    def __init__(self, for_people: bool = False) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s")
        self._for_people = for_people

    def format(self, record: logging.LogRecord) -> str:
        if self._for_people:
            return super().format(record)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": request_id.get(),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({name: value for name, value in line.items() if value})

    def formatException(self, ei: Any) -> str:  # noqa: N802
        error = ei[1]
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def set_up_logs() -> None:
    """Every process calls this before it reads its settings, so the level comes straight from the environment."""
    level = logging.WARNING if os.environ.get(LEVEL_VARIABLE, "").lower() == "warning" else logging.INFO
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter(for_people=sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("app", "worker"):
        logging.getLogger(name).setLevel(level)
    # These quote the bytes of a malformed request.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
