"""A fitted thing as plain data, ready for any file format."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class Saved(NamedTuple):
    config: dict[str, Any]  # only what JSON can hold
    arrays: dict[str, NDArray[Any]]

    @staticmethod
    def join(**parts: "Saved") -> "Saved":
        arrays = {f"{name}.{key}": array for name, part in parts.items() for key, array in part.arrays.items()}
        return Saved({name: part.config for name, part in parts.items()}, arrays)

    def part(self, name: str) -> "Saved":
        prefix = f"{name}."
        arrays = {key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)}
        return Saved(self.config[name], arrays)
