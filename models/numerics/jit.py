"""How loops are compiled: on first use, and kept on disk. They release the GIL, so threads run them side by side.

Kernels are plain loops, since each NumPy function in one adds up to two seconds to a first fit.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices an edit only in a kernel's own file, and these files are compiled into other files' kernels.
_SHARED = ("numerics/*.py", "glrm/losses.py", "glrm/regularizers.py", "glrm/proximal.py")
_FILES = [file for pattern in _SHARED for file in sorted(Path(__file__).parents[1].glob(pattern))]
_VERSION = hashlib.sha256(b"".join(file.read_bytes() for file in _FILES))
_ALWAYS = {"cache": True, "nogil": True, "no_cfunc_wrapper": True}  # nothing calls a kernel from C


def _compile(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_VERSION.hexdigest()[:8]}"  # names the cache's file
    return cast(Function, njit(**_ALWAYS, **options)(function))


def kernel(function: Function) -> Function:
    """Its cache does not follow the shared files, so it may call only what stands in its own."""
    return cast(Function, njit(**_ALWAYS)(function))


def checked_kernel(function: Function) -> Function:
    """A plain kernel for a caller's bytes: an index out of bounds raises IndexError."""
    return cast(Function, njit(**_ALWAYS, boundscheck=True)(function))


def vector_kernel(function: Function) -> Function:
    """With fused multiply-adds, and without the checks on division that keep a loop scalar."""
    return _compile(function, error_model="numpy", fastmath={"contract"})


def in_place_kernel(function: Function) -> Function:
    """A vector kernel that makes no array, and so need not count references. On a short row those cost the most."""
    return _compile(function, error_model="numpy", fastmath={"contract"}, _nrt=False)


def summing_kernel(function: Function) -> Function:
    """A kernel that may also add up in several lanes. The order of its sums depends on their length alone."""
    return _compile(function, error_model="numpy", fastmath={"contract", "reassoc"})


def inlined(function: Function) -> Function:
    """Copied into each kernel that calls it. It may be a closure, which could not be cached itself."""
    return cast(Function, njit(inline="always")(function))


def scalar(function: Function) -> Function:
    """A function of numbers, or of lanes, that becomes part of the loop that calls it."""
    return _compile(function, error_model="numpy", fastmath={"contract"}, forceinline=True)
