"""python -m benchmarks.speed COHORTS"""

import tempfile
from pathlib import Path

import typer

from benchmarks.speed import cells, lookups, print_ratios, sequences, tables
from tests.support.service import serving


def main(cohorts: Path, only: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        parts = {
            "lookups": lookups.ratios(service),
            "stored": lookups.stored_batch(service),
            "cells": cells.ratios(),
            "sequences": sequences.ratios(service, cohorts),
            "tables": tables.ratios(service, cohorts),
        }
        ratios = (ratio for name, part in parts.items() if not only or name in only.split(",") for ratio in part)
        print_ratios("Beside the peers", ratios)


if __name__ == "__main__":
    typer.run(main)
