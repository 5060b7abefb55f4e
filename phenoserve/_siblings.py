"""Loads the packages that lie beside this one. A notebook's folder comes first on the path, and often has an `app.py`
or a `models/model.py`, which would be run in their place. A process has one module of each name, so whoever then asks
for the user's own is told why it is out of reach, and is never handed ours instead."""

import builtins
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, resolve_name
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

_SITE = Path(__file__).resolve().parents[1]
_PACKAGES = ("app", "migrations", "models", "phenoserve", "worker")


def _is_ours(file: str | None) -> bool:
    return file is not None and any(Path(file).resolve().is_relative_to(_SITE / name) for name in _PACKAGES)


def _clash(name: str, origin: str) -> ImportError:
    return ImportError(f"phenoserve has a `{name}` of its own, which cannot be used together with {origin}; rename it")


def _origin(spec: ModuleSpec | None) -> str:
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return next(filter(None, places), "another of that name")


def _load(name: str) -> dict[str, str]:
    """Returns the user's modules that the package now hides: from each name to its file."""
    hidden, folder = {}, _SITE / name
    if name not in sys.modules:
        spec, usual = PathFinder.find_spec(name, [str(_SITE)]), PathFinder.find_spec(name)
        assert spec
        assert spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
        if usual and usual.origin and not _is_ours(usual.origin):
            hidden[name] = usual.origin
    children = [f"{name}.{child.name}" for child in iter_modules([str(folder)])]
    for loaded in filter(sys.modules.__contains__, [name, *children]):
        if not _is_ours(getattr(sys.modules[loaded], "__file__", None)):
            raise _clash(loaded, _origin(sys.modules[loaded].__spec__))
    theirs = [place for place in sys.modules[name].__path__ if not _is_ours(place)]
    sys.modules[name].__path__ = [str(folder), *theirs]
    return {child: _origin(found) for child in children if (found := PathFinder.find_spec(child, theirs))} | hidden


def _refuse_imports_of(hidden: dict[str, str]) -> None:
    """Python asks no finder about a module that is loaded, so only `__import__` sees such a statement."""
    plain_import = builtins.__import__

    def checked_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        # Only a statement passes no list. Pickle passes one, and must find our classes whoever calls it.
        if globals and not isinstance(fromlist, list):
            module = resolve_name("." * level + name, globals.get("__package__"))
            asked = [f"{module}.{item}." for item in fromlist or ("",)]
            for own, origin in hidden.items():
                if any(one.startswith(f"{own}.") for one in asked) and not _is_ours(globals.get("__file__")):
                    raise _clash(own, origin)
        return plain_import(name, globals, locals, fromlist, level)

    builtins.__import__ = checked_import


if _hidden := _load("app") | _load("models"):
    _refuse_imports_of(_hidden)
