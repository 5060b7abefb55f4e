"""The chosen number of subtypes, the pull of the amount of care, and the calibration of confidences and flags.

python -m benchmarks.honesty [COHORTS]
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score

from app.analysis.assignment import assign_cohort
from app.analysis.plan import Plan, settle
from app.analysis.training import TrainingResult, train
from app.ingest.dataset import Dataset, read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from benchmarks.quality import scored_case
from benchmarks.simulators import FOLLOW_UP_DAYS, NULLS, Simulation, simulate
from benchmarks.tables import print_table

TABLE, VISITS = Simulation(patients=600, seed=8000), Simulation("visits", patients=600, features=8, seed=8000)
EVENTS = Simulation("events", patients=600, features=120, seed=8000)

_NEW_PATIENTS = 3000


def read(frame: pl.DataFrame) -> Dataset:
    return read_dataset([File("cohort", frame.write_csv().encode())], DatasetOptions())


def fit(dataset: Dataset, **plan: Any) -> TrainingResult:
    return train(dataset, settle(Plan(**plan), dataset.summary), lambda *_: None)


def subtypes_of(trained: TrainingResult) -> pl.Series:
    return pl.Series() if trained.members is None else trained.members["subtype"].fill_null(-1)


def chosen_numbers(cohorts: Path | None, seeds: int) -> Iterator[list[Any]]:
    def tally(datasets: list[Dataset]) -> str:
        counts = Counter(_choice(fit(one, seed=seed)) for seed, one in enumerate(datasets))
        return ", ".join(f"{number} ({count} of {seeds} seeds)" for number, count in counts.most_common())

    for plan, structure in ((plan, structure) for plan in (TABLE, VISITS) for structure in NULLS):
        plans = (replace(plan, structure=structure, seed=plan.seed + seed) for seed in range(seeds))
        yield [f"{structure}, {plan.layout}", 1, tally([read(simulate(one).frame) for one in plans])]
    for case in (scored_case(cohorts / name) for name in ("shapes", "codes", "admissions") if cohorts):
        yield [case.name, case.n_subtypes, tally([read(case.files[0])] * seeds)]


def _choice(trained: TrainingResult) -> str:
    subtypes = trained.pipeline.model.subtypes
    return f"{subtypes.choice.n_subtypes} `{subtypes.choice.structure}`" if subtypes and subtypes.choice else ""


def pull_of_care() -> Iterator[list[Any]]:
    for plan in (VISITS, EVENTS):
        for own in (replace(plan, visits=8, care="frequent"), replace(plan, visits=8, care="long")):
            frame, _, labels, seen_more = simulate(own)
            found = subtypes_of(fit(read(frame), n_subtypes=len(own.shares)))
            one_kind = simulate(replace(own, structure="noise"))
            forced = subtypes_of(fit(read(one_kind.frame), n_subtypes=2))
            pairs = (one_kind.seen_more, forced), (seen_more, found), (labels, found)
            yield [own.layout, own.care, *(float(adjusted_rand_score(*pair)) for pair in pairs)]


def calibration() -> Iterator[list[Any]]:
    for plan in (replace(TABLE, separation=1, missing=0.3), VISITS, replace(VISITS, separation=1), EVENTS):
        frame, ids, labels, _ = simulate(replace(plan, patients=plan.patients + _NEW_PATIENTS))
        is_new = pl.col("patient_id") >= ids[plan.patients]
        trained = fit(read(frame.filter(~is_new)), n_subtypes=len(plan.shares))
        counts = np.zeros((len(plan.shares),) * 2)
        np.add.at(counts, (subtypes_of(trained).to_numpy(), labels[: plan.patients]), 1)
        meanings = linear_sum_assignment(counts, maximize=True)[1]
        histories = {"whole": frame.filter(is_new)}
        if plan.layout != "table":
            histories["first quarter"] = frame.filter(is_new, pl.col("time") <= FOLLOW_UP_DAYS / 4)
        for name, new in histories.items():
            answers = pl.DataFrame(list(assign_cohort(trained.pipeline, "", [read(new).cohort]))).drop_nulls("subtype")
            truth = labels[np.searchsorted(ids, answers["patient_id"].to_numpy())]
            answers = answers.with_columns(right=meanings[answers["subtype"].to_numpy()] == truth)
            yield [f"{plan.layout}, separation {plan.separation}", name, *_scores(answers)]


def _scores(answers: pl.DataFrame) -> tuple[Any, ...]:
    """The calibration error is the mean gap between confidence and accuracy, over ten bins of confidence."""
    right = pl.col("right")
    confidence = pl.col("confidence")
    flags = pl.col("flags").cast(pl.List(pl.String)).list
    return answers.select(
        accuracy=right.mean(),
        confidence=confidence.mean(),
        error=(confidence - right).mean().over((10 * confidence).floor().clip(0, 9)).abs().mean(),
        largest=pl.col("subtype").unique_counts().max() / pl.len(),
        ambiguous=flags.contains("ambiguous").filter(right).mean(),
        unusual=flags.contains("out_of_distribution").mean(),
    ).row(0)


def main(cohorts: Annotated[Path | None, typer.Argument()] = None, seeds: int = 10) -> None:
    header = [
        "Cohort",
        "History",
        "Right",
        "Confidence",
        "Calibration error",
        "Largest subtype",
        "`ambiguous`, if right",
    ]
    print_table("New patients", [*header, "`out_of_distribution`"], calibration())
    header = ["Layout", "Half are seen", "With care, no subtypes planted", "With care", "With the planted subtypes"]
    print_table("The amount of care: ARI", header, pull_of_care())
    print_table(f"The number chosen in {seeds} seeds", ["Cohort", "Planted", "Chosen"], chosen_numbers(cohorts, seeds))


if __name__ == "__main__":
    typer.run(main)
