"""What a caller can catch."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from traceback import walk_stack

from app.errors import UserError
from models.errors import ModelError


class DataError(ValueError):
    """The data or the settings cannot be used. The message names the place and the cause."""


class DataWarning(UserWarning):
    """Something was left out, changed or flagged."""


class ServerError(Exception):
    """`status` is that of the server's refusal, or None if a job failed or no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def as_data_errors() -> Iterator[None]:
    try:
        yield
    except (UserError, ModelError) as error:
        raise DataError(str(error)) from None


def warn(lines: Iterable[str]) -> None:
    """At the caller's own line, since Python shows a warning only once for each place."""
    if text := "\n".join(lines):
        packages = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(sys._getframe()))
        inside = takewhile(lambda package: package.partition(".")[0] in ("phenoserve", "sklearn"), packages)
        warnings.warn(text, DataWarning, stacklevel=len(list(inside)) + 1)
