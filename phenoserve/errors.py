"""What a caller can catch."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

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
    if text := "\n".join(lines):
        warnings.warn(text, DataWarning, stacklevel=3)
