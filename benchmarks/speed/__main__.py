"""python -m benchmarks.speed COHORTS [--data DATA] [--release RELEASE] [--only PART,PART]"""

import tempfile
from pathlib import Path

import typer

from benchmarks.speed import cells, commands, lookups, print_ratios, real_records, sequences, small_cohorts, tables
from tests.support.service import serving


def main(cohorts: Path, only: str = "", data: Path | None = None, release: Path | None = None) -> None:
    """`data` holds the public data sets, and `release` the source of release 0.2.0. Some parts need them."""
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        parts = {
            "lookups": lookups.ratios(service),
            "stored": lookups.stored_batch(service),
            "cells": cells.ratios(),
            "sequences": sequences.ratios(service, cohorts),
            "tables": tables.ratios(service, cohorts),
            "small": small_cohorts.ratios(service, cohorts),
            "first_fit": commands.first_fit(cohorts),
        }
        if data:
            parts["mimic"] = real_records.ratios(service, cohorts, data)
        if data and release:
            parts["diabetes"] = commands.diabetes(data, release)
        if only and not set(only.split(",")) <= parts.keys():
            raise typer.BadParameter(f"with these options, the parts are {', '.join(parts)}")
        ratios = (ratio for name, part in parts.items() if not only or name in only.split(",") for ratio in part)
        print_ratios("Beside the peers", ratios)


if __name__ == "__main__":
    typer.run(main)
