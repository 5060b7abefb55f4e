"""Loads the packages that lie beside this one. A notebook's folder comes first on the path, and often has an `app.py`
or a `models.py`, which would be run in their place. A process has one module of each name, so whoever then asks for
the user's own is told why it is out of reach."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import NoReturn

_SITE = Path(__file__).parents[1]


class _Hidden:
    """Explains what a package lacks, where it hides a module of the user's. It is the last of Python's finders."""

    def __init__(self, package: str, origin: str) -> None:
        self._package, self._cause = package, _clash(package, origin)

    def find_spec(self, name: str, *_: object) -> None:
        if name.rpartition(".")[0] == self._package:
            raise ImportError(f"`{name}` cannot be imported. {self._cause}")

    def attribute(self, name: str) -> NoReturn:
        raise AttributeError(f"`{self._package}` has no `{name}`. {self._cause}")


def _clash(name: str, origin: str | None) -> str:
    return f"phenoserve has a package `{name}` of its own, which cannot be used together with {origin}; rename that one"


def _is_ours(name: str, origin: str | None) -> bool:
    return origin is not None and Path(origin).resolve() == (_SITE / name / "__init__.py").resolve()


def _load(name: str) -> None:
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
        if not _is_ours(name, origin):
            raise ImportError(_clash(name, origin or "another of that name"))
        return
    spec, usual = PathFinder.find_spec(name, [str(_SITE)]), PathFinder.find_spec(name)
    assert spec
    assert spec.loader
    sys.modules[name] = package = module_from_spec(spec)
    spec.loader.exec_module(package)
    if usual and usual.origin and not _is_ours(name, usual.origin):
        hidden = _Hidden(name, usual.origin)
        vars(package)["__getattr__"] = hidden.attribute
        sys.meta_path.append(hidden)


_load("app")
_load("models")
