"""How good the default subtypes are, on scored cohorts and on cohorts that no design was tuned on.

python -m benchmarks.quality COHORTS [DATA]
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl
import typer
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from benchmarks import baselines, public_data
from benchmarks.simulators import SET_ASIDE, simulate
from benchmarks.tables import print_table
from tests.support.service import Service, serving

HEADER = ("Cohort", "Patients", "Metric", "phenoserve", "Best other", "Its score", "Target")


class Case(NamedTuple):
    name: str
    files: list[pl.DataFrame]
    options: dict[str, Any]
    n_subtypes: int
    metric: str
    truth: pl.DataFrame  # patient_id, and label or else followup and event
    peers: dict[str, float] | None = None
    target: float | None = None


def score(case: Case, members: pl.DataFrame) -> float:
    """Patients without a subtype form a group of their own."""
    truth = case.truth.with_columns(pl.col("patient_id").cast(str)).join(members, "patient_id", "left")
    truth = truth.with_columns(pl.col("subtype").fill_null(-1))

    def by_subtype(value: pl.Expr) -> Any:
        return truth.select(value.over("subtype")).to_series().to_numpy()

    if case.metric == "ari":
        return float(adjusted_rand_score(truth["label"], truth["subtype"]))
    if case.metric == "auroc":
        return float(roc_auc_score(truth["label"], by_subtype(pl.col("label").mean())))
    if case.metric == "variance explained":
        return float(by_subtype(pl.col("label").mean()).var() / truth["label"].to_numpy().var())
    hazard, time = by_subtype(pl.col("event").sum() / pl.col("followup").sum()), truth["followup"].to_numpy()
    orders = [np.sign(hazard[one] - hazard[time > time[one]]) for one in np.flatnonzero(truth["event"].to_numpy())]
    return float(np.concatenate(orders).mean() + 1) / 2


def scored_case(folder: Path) -> Case:
    task = json.loads((folder / "task.json").read_text())
    types, best = dict.fromkeys(task.get("categorical", ()), "categorical"), max(task["peers"].values())
    return Case(
        name=folder.name,
        files=[pl.read_csv(folder / "records.csv.gz", infer_schema=False)],
        options={"types": types, "time_unit": task.get("time_unit", "days")},
        n_subtypes=task["n_subtypes"],
        metric=task["metric"],
        truth=pl.read_csv(folder / "truth.csv"),
        peers=task["peers"],
        target=min((1 + best) / 2, 0.95) if task["goal"] == "halve" else best - 0.05,
    )


def scored_cases(folder: Path) -> Iterator[Case]:
    return (scored_case(path.parent) for path in sorted(folder.glob("*/task.json")))


def simulated_cases() -> Iterator[Case]:
    for name, plan in SET_ASIDE.items():
        frame, ids, labels, _ = simulate(plan)
        yield Case(name, [frame], {}, len(plan.shares), "ari", pl.DataFrame({"patient_id": ids, "label": labels}))


def public_cases(folder: Path) -> Iterator[Case]:
    thyroid, classes = public_data.thyroid(folder)
    yield Case("thyroid0387", [thyroid], {}, 6, "ari", thyroid.select("patient_id", label=classes))
    static, tests = public_data.nafld_history(folder)
    truth = static.select(patient_id="id", followup=pl.col("futime").cast(int), event=pl.col("status").cast(int))
    yield Case("nafld", [static.drop("futime", "status"), tests], {}, 4, "concordance", truth)
    voices = public_data.parkinsons(folder)
    truth = voices.group_by("patient_id").agg(label=pl.col("total_UPDRS").cast(float).mean())
    yield Case("parkinsons", [voices.drop("motor_UPDRS", "total_UPDRS")], {}, 3, "variance explained", truth)
    stays = public_data.first_stays(folder)
    yield Case(
        "diabetes130", [stays.drop("readmitted")], {}, 8, "auroc", stays.select("patient_id", label="readmitted")
    )


def baseline_scores(case: Case, seeds: int) -> dict[str, float]:
    files = [File("file", frame.write_csv().encode()) for frame in case.files]
    cohort = read_dataset(files, DatasetOptions(**case.options)).cohort.inputs()
    recipes: dict[str, Callable[..., Any]] = {"summaries": baselines.summaries, "grid_kmeans": baselines.grid}
    scores = {}
    for name, recipe in (recipes if len(cohort.visits) else {"pca_kmeans": baselines.summaries}).items():
        matrix = recipe(cohort)
        found = (baselines.pca_kmeans(matrix, case.n_subtypes, seed) for seed in range(seeds))
        scores[name] = median(score(case, pl.DataFrame({"patient_id": cohort.ids, "subtype": one})) for one in found)
    return scores


def measure(service: Service, case: Case, seeds: int) -> tuple[Any, ...]:
    dataset = service.upload(*case.files, **case.options)
    scores = []
    for seed in range(seeds):
        model = service.train(dataset, n_subtypes=case.n_subtypes, seed=seed)
        scores.append(score(case, service.members(model)))
        service.call("DELETE", model)  # which also stops its report
    best = max((case.peers or baseline_scores(case, seeds)).items(), key=lambda entry: entry[1])
    return case.name, dataset["n_patients"], case.metric, median(scores), *best, case.target


def main(
    cohorts: Path,
    data: Annotated[Path | None, typer.Argument(help="Public data sets. Given, set-aside cohorts are scored.")] = None,
    seeds: int = 3,
    scored: bool = True,
) -> None:
    cases = [*(scored_cases(cohorts) if scored else ()), *((*public_cases(data), *simulated_cases()) if data else ())]
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        print_table(f"Median of {seeds} seeds", HEADER, (measure(service, case, seeds) for case in cases))


if __name__ == "__main__":
    typer.run(main)
