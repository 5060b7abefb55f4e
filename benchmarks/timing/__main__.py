"""python -m benchmarks.timing"""

import tempfile
from pathlib import Path

import typer

from benchmarks.tables import print_table
from benchmarks.timing import Times, choices, ehr, features, formats, pages
from tests.support.service import serving


def print_columns(title: str, columns: dict[str, Times]) -> None:
    steps = dict.fromkeys(step for times in columns.values() for step in times)
    print_table(title, ["", *columns], ([step, *(times.get(step) for times in columns.values())] for step in steps))


def main(small: int = 500, large: int = 10_000, only: str = "features,choices,formats,ehr,pages") -> None:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), **ehr.SETTINGS) as service:
        features.warm_up(service)
        parts = {"features": features, "choices": choices, "formats": formats, "ehr": ehr, "pages": pages}
        for name in only.split(","):
            print_columns(parts[name].TITLE, parts[name].measure(service, small, large))


if __name__ == "__main__":
    typer.run(main)
