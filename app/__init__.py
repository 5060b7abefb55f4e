from pathlib import Path
from pkgutil import extend_path

# Once installed, this package would hide a user's own folder of its name that has no __init__.py.
_folders: list[str] = [*extend_path([], __name__), *__path__]
__path__ = [one for one in dict.fromkeys(_folders) if one in __path__ or not Path(one, "__init__.py").exists()]
