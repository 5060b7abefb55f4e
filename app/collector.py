"""Keeping Python's collector of cycles from work that finds nothing."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many objects and next to no garbage, such as reading JSON or importing libraries."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def collect_rarely() -> None:
    """For a process that answers nothing else meanwhile, and so may pause for longer."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def skip_last_collection() -> None:
    """A process that ends would else go through all its libraries' objects, several times."""
    atexit.register(gc.freeze)
