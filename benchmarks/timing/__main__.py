"""python -m benchmarks.timing [DATA]"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.tables import print_table
from benchmarks.timing import Times, choices, ehr, features, formats, pages, public
from tests.support.service import serving


def print_columns(title: str, columns: dict[str, Times]) -> None:
    steps = dict.fromkeys(step for times in columns.values() for step in times)
    print_table(title, ["", *columns], ([step, *(times.get(step) for times in columns.values())] for step in steps))


def main(
    data: Annotated[Path | None, typer.Argument(help="The folder of public data sets.")] = None,
    small: int = 500,
    large: int = 10_000,
    only: Annotated[str, typer.Option(help="Names of parts or of data sets, with commas between.")] = "",
) -> None:
    parts = {"features": features, "choices": choices, "formats": formats, "ehr": ehr, "pages": pages}
    names = only.split(",") if only else [*parts, *(public.EXPORTS if data else ())]
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), **ehr.SETTINGS) as service:
        features.warm_up(service)
        for name in filter(parts.__contains__, names):
            print_columns(parts[name].TITLE, parts[name].measure(service, small, large))
        if data:
            rows = ([name, *public.measure(service, data / name)] for name in names if name not in parts)
            print_table("Public data sets, in seconds unless it says otherwise", ["", *public.STEPS], rows)


if __name__ == "__main__":
    typer.run(main)
