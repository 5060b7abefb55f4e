"""Logging that cannot leak: an exception's message may quote a patient's value, so only its type and place show."""

import logging
import traceback
from typing import Any


class SafeFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        error = ei[1]
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__


def set_up_logs(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(SafeFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for name in ("app", "worker"):
        logging.getLogger(name).setLevel(level)
    # These quote the bytes of a malformed request.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
