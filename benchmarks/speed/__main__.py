"""python -m benchmarks.speed COHORTS"""

import tempfile
from pathlib import Path

import typer

from benchmarks.speed import cells, lookups, sequences, tables
from benchmarks.tables import print_table
from tests.support.service import serving


def main(cohorts: Path, only: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        parts = {
            "lookups": lookups.ratios(service),
            "cells": cells.ratios(),
            "sequences": sequences.ratios(service, cohorts),
            "tables": tables.ratios(service, cohorts),
        }
        ratios = (ratio for name, part in parts.items() if not only or name in only.split(",") for ratio in part)
        rows = ([*ratio[:-1], "met" if ratio.met else "**missed**"] for ratio in ratios)
        print_table("Beside the peers", ["Work", "phenoserve", "Beside", "Ratio", "Target", ""], rows)


if __name__ == "__main__":
    typer.run(main)
