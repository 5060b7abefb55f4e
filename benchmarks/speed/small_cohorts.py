"""Cohorts of under 1,000 patients with no number of subtypes given, beside R's mclust choosing its own."""

import io
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
import polars as pl

from app.ingest.dataset import read_dataset
from app.ingest.options import DatasetOptions
from app.local import files_at
from benchmarks import baselines
from benchmarks.quality import Case, score, scored_case, scored_cases
from benchmarks.speed import Ratio
from benchmarks.speed.sequences import from_file_to_subtypes, warm
from benchmarks.timing import timed
from tests.support.service import Service

_TOO_MANY_PATIENTS = 1000
_MOST_COLUMNS = 12  # beyond which mclust gets principal components
# It prints its seconds, without those that R takes to start, and then each patient's class.
_MCLUST = """
suppressMessages(library(mclust))
values <- as.matrix(read.csv(file("stdin")))
seconds <- system.time(fit <- Mclust(values, verbose = FALSE))[["elapsed"]]
cat(seconds, fit$classification, sep = "\\n")
"""


def ratios(service: Service, cohorts: Path) -> Iterator[Ratio]:
    cases = [case for case in scored_cases(cohorts) if len(case.truth) < _TOO_MANY_PATIENTS]
    warm(service, scored_case(cohorts / "pbc"), "glrm", "tlstm")
    ours = [from_file_to_subtypes(service, cohorts / case.name, case, None) for case in cases]
    theirs = [_mclust(cohorts / case.name, case) for case in cases]
    (our_seconds, our_scores), (their_seconds, their_scores) = zip(*ours, strict=True), zip(*theirs, strict=True)
    ratio = sum(their_seconds) / sum(our_seconds)
    yield Ratio(
        f"{len(cases)} cohorts under {_TOO_MANY_PATIENTS:,} patients, unaided",
        f"{sum(our_seconds):.1f} s, scoring {mean(our_scores):.3f}",
        f"mclust {sum(their_seconds):.1f} s, scoring {mean(their_scores):.3f}",
        ratio,
        "1, scoring higher",
        ratio >= 1 and mean(our_scores) > mean(their_scores),
    )


def _mclust(folder: Path, case: Case) -> tuple[float, float]:
    """Seconds, with those of reading and preparing the file, and the score."""

    def prepare() -> tuple[list[str], str]:
        cohort = read_dataset(files_at(folder / "records.csv.gz"), DatasetOptions(**case.options)).cohort.inputs()
        values = baselines.standardised(baselines.grid(cohort) if len(cohort.visits) else baselines.summaries(cohort))
        values = baselines.components(values, 0) if values.shape[1] > _MOST_COLUMNS else values
        return list(cohort.ids), pl.DataFrame(values).write_csv()

    preparing, (ids, table) = timed(prepare)
    printed = subprocess.run(["Rscript", "-e", _MCLUST], input=table, capture_output=True, text=True, check=True)
    seconds, *classes = np.loadtxt(io.StringIO(printed.stdout))
    return preparing + seconds, score(case, pl.DataFrame({"patient_id": ids, "subtype": classes}))
