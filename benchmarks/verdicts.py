"""How often the verdict is right on small simulated cohorts: `python -m benchmarks.verdicts [SEEDS]`."""

import sys
from collections import Counter
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import polars as pl
from rich.console import Console
from rich.table import Table

from app.analysis.plan import Plan, settle
from app.analysis.training import train
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.report.schemas import Assessment
from app.report.subjects import read_subjects
from app.report.verdict import EvaluationSample, assess
from benchmarks.simulators import Simulation, simulate
from models.evidence.findings import Artefact
from models.numerics.threads import one_library_thread

_TABLE = Simulation(patients=400, shares=(0.45, 0.3, 0.25), features=16, separation=2)
_VISITS = replace(_TABLE, layout="visits", features=6, visits=8)

CLEAN = {
    "planted, table": _TABLE,
    "planted, visits": _VISITS,
    "noise, table": replace(_TABLE, structure="noise", flags=0.5, missing=0.1),
    "noise, visits": replace(_VISITS, structure="noise"),
    "one skewed cloud, table": replace(_TABLE, structure="skewed_cloud"),
    "one gradient, table": replace(_TABLE, structure="gradient"),
}


def judged(frame: pl.DataFrame, site: str | None = None, **job: Any) -> Assessment:
    """Reads, trains and judges as the service does."""
    dataset = read_dataset([File("cohort.csv", frame.write_csv().encode())], DatasetOptions(site=site))
    plan = settle(Plan(**job), dataset.summary)
    subjects = read_subjects(train(dataset, plan, lambda *_: None).pipeline, dataset, 11, lambda _: None)
    return assess(EvaluationSample.of(subjects, plan), lambda _: None)


def judge_clean(name: str, seed: int) -> Assessment:
    return judged(simulate(replace(CLEAN[name], seed=seed)).frame, n_subtypes=3, seed=seed)


def judge_artefact(kind: Artefact, seed: int) -> Assessment:
    """Patients are all alike, but half of them are recorded in another way, and a model takes that for a subtype."""
    plan = replace(_TABLE, structure="noise", seed=seed)
    if kind in ("utilisation", "timing"):
        # The GLRM paper's case: plain counts of codes in bins of time.
        plan = replace(plan, layout="events", features=20, visits=12, care="frequent" if kind != "timing" else "even")
        frame = simulate(plan).frame
        if kind == "timing":  # as many visits over as long a time, but early or late in it
            end = pl.col("time").max().over("patient_id")
            power = 0.25 + pl.col("patient_id").rank("dense") % 2 * 3.75
            frame = frame.with_columns((end * (pl.col("time") / end) ** power).fill_nan(0).alias("time"))
        params = {"code_counts": "per_bin", "time_bins": 4, "view": "encoder"}
        return judged(frame, method="glrm", n_subtypes=2, seed=seed, params=params)
    if kind == "icd_version":  # the same diagnoses, coded before or after the change
        rng = np.random.default_rng(seed)
        diagnoses = [("401.9", "I10"), ("250.00", "E11.9"), ("428.0", "I50.9"), ("584.9", "N17.9"), ("486", "J18.9")]
        rows = [
            (patient, f"icd{('9', '10')[patient % 2]}cm:{codes[patient % 2]}")
            for patient in range(plan.patients)
            for codes in diagnoses
            if rng.random() < 0.8
        ]
        return judged(pl.DataFrame(rows, ["patient_id", "code"], orient="row"), n_subtypes=2, seed=seed)
    frame = simulate(plan).frame
    other = pl.Series(np.random.default_rng(seed).random(plan.patients) < 0.5)
    columns = frame.columns[1:7]
    if kind == "site":  # one site's laboratory reads high
        frame = frame.with_columns(
            pl.col(columns) + 2.0 * other.cast(pl.Float64), site=other.replace_strict({False: "a", True: "b"})
        )
        return judged(frame, "site", n_subtypes=2, seed=seed, adjust_for=[])
    # One form leaves some fields empty, and writes others as zero.
    emptied = (pl.when(~other).then(name).alias(name) for name in frame.columns[7:10])
    return judged(
        frame.with_columns((pl.col(columns) + 3) * (~other).cast(pl.Float64), *emptied), n_subtypes=2, seed=seed
    )


def main(seeds: int) -> None:
    fewer = max(seeds // 5, 1)
    table = Table("Cohort", "Seeds", "supported", "weak", "none", "Artefacts named")

    def add(name: str, results: list[Assessment]) -> None:
        verdicts = Counter[str](result.verdict for result in results)
        named = Counter(kind for result in results for kind in result.artefacts)
        counts = (str(verdicts[verdict]) for verdict in ("supported", "weak", "none"))
        table.add_row(name, str(len(results)), *counts, ", ".join(f"{kind} {n}" for kind, n in named.items()))

    with one_library_thread():
        for name in CLEAN:
            own = seeds if CLEAN[name].structure in ("subtypes", "noise") else fewer
            add(name, [judge_clean(name, seed) for seed in range(own)])
        for kind in get_args(Artefact):
            add(f"artefact: {kind}", [judge_artefact(kind, seed) for seed in range(fewer)])
    Console().print(table)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
