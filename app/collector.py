"""Keeping Python's collector of cycles from work that finds nothing."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many objects and next to no garbage, such as reading JSON or importing libraries."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def skip_last_collection() -> None:
    """A process that ends would else go through all its libraries' objects, several times."""
    atexit.register(gc.freeze)
