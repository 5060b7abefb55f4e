"""Loads the packages that lie beside this one. A notebook's folder comes first on the path, and often has an `app.py`
or a `models.py`, which would be run in their place."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def _load(name: str) -> None:
    spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
    assert spec
    assert spec.loader
    assert spec.origin
    if name not in sys.modules:
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    elif Path(getattr(sys.modules[name], "__file__", None) or "").resolve() != Path(spec.origin).resolve():
        raise ImportError(f"phenoserve has a package `{name}`, and another of that name is in use; rename that one")


_load("app")
_load("models")
