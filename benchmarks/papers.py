"""Both papers' experiments on public stand-ins, through the API alone.

python -m benchmarks.papers COHORTS DATA
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import typer
from scipy.stats import kruskal
from sklearn.metrics import adjusted_rand_score

from benchmarks import public_data
from benchmarks.imputation import imputation_errors
from benchmarks.tables import print_table
from tests.support.service import Json, Service, serving

PAPER_AUTOENCODER = {"autoencoder": "paper", "scaling": "standard"}
PAPER_GLRM = {"objective": "joint", "scaling": "standard"}
UPDRS = ["motor_UPDRS", "total_UPDRS"]


def spread(score: Json) -> str:
    return f"{score['mean']:.3f} ± {score['std']:.3f}"


def synthetic(service: Service, data: Path) -> None:
    labels = public_data.read(data / "tlstm_synthetic/labels.csv").drop("batch")
    dataset = service.upload(data / "tlstm_synthetic/visits.csv", labels, outcomes=["cluster"])
    results = [
        service.result(dataset, kind="compare", labels="cluster", params={"training": training, "repeats": 5})
        for training in (PAPER_AUTOENCODER | {"hidden_sizes": [2]}, {})
    ]
    pairs = zip(*(result["methods"] for result in results), strict=True)
    rows = ([paper["method"], spread(paper["rand"]), spread(ours["rand"])] for paper, ours in pairs)
    print_table("Synthetic clusters: Rand index", ["Cell", "Paper's autoencoder", "Default autoencoder"], rows)


def mortality(service: Service, cohorts: Path) -> None:
    files = cohorts / "icu/records.csv.gz", cohorts / "icu/truth.csv"
    dataset = service.upload(*files, outcomes=["label"], time_unit="hours")
    comparisons = {"repeats": 3}, {"repeats": 3, "cells": ["tlstm"], "training": {"networks": 3}}
    methods, (averaged, _) = (
        service.result(dataset, kind="compare", targets=["label"], params=params)["methods"] for params in comparisons
    )
    methods.insert(0, averaged | {"method": "tlstm, three networks (the default for targets)"})
    print_table("Death in intensive care", ["Cell", "AUROC"], ([one["method"], spread(one["auc"])] for one in methods))


def parkinsons(service: Service, data: Path) -> None:
    voices = public_data.parkinsons(data)
    dataset = service.upload(voices, outcomes=UPDRS)
    methods = service.result(dataset, kind="compare", targets=UPDRS, params={"repeats": 3})["methods"]
    rows = ([one["method"], *(spread(one["targets"][name]) for name in UPDRS)] for one in methods)
    print_table("Parkinson's scores at each visit: MSE", ["Cell", *UPDRS], rows)
    severity = voices.group_by("patient_id").agg(pl.col("total_UPDRS").cast(float).mean())

    def subtypes(name: str, **job: Any) -> list[Any]:
        members = service.members(service.train(dataset, n_subtypes=2, **job)).join(severity, "patient_id")
        groups = [part["total_UPDRS"].to_numpy() for part in members.sort("subtype").partition_by("subtype")]
        return [name, ", ".join(f"{group.mean():.0f} (n = {len(group)})" for group in groups), kruskal(*groups).pvalue]

    guided = [
        subtypes("Paper's, guided", targets=UPDRS, params=PAPER_AUTOENCODER | {"target_use": "guide"}),
        subtypes("Default, guided", targets=UPDRS, params={"target_use": "guide"}),
        subtypes("Default, unguided"),
    ]
    print_table("Parkinson's subtypes", ["Autoencoder", "Mean total UPDRS", "Kruskal-Wallis p"], guided)


def cross_validation(service: Service, dataset: Json, title: str, params: Json, **job: Any) -> None:
    grid = {"ranks": [2, 5, 10], "penalties": [8], "max_sweeps": 30}
    scores = service.result(dataset, kind="cross_validate", params=params | grid, **job)["scores"]
    errors = {(one["method"], one["rank"]): (one["train_error"], one["test_error"]) for one in scores}
    rows = ([rank, *errors["glrm", rank], *errors["pca", rank]] for rank in (2, 5, 10))
    print_table(f"{title}: normalised error", ["Rank", "GLRM, seen", "GLRM, hidden", "PCA, seen", "PCA, hidden"], rows)


def hospital_stays(service: Service, data: Path) -> None:
    ccs = service.send_files(*sorted(data.glob("ahrq_ccs/*/*")), path="/v1/code-maps").json()["id"]
    stays = public_data.first_stays(data)
    sample = service.upload(stays.sample(4000, seed=0), outcomes=["readmitted"])
    cross_validation(service, sample, "4,000 hospital stays", PAPER_GLRM, code_map_id=ccs)
    params = PAPER_GLRM | {"rank": 10, "penalty": 8, "clustering": "ward", "max_sweeps": 30}
    model = service.train(service.upload(stays, outcomes=["readmitted"]), n_subtypes=8, code_map_id=ccs, params=params)
    members = service.members(model).join(stays, "patient_id")
    profiles = service.call("GET", f"{model}/factors")["centroids"]
    groups = [one for one in profiles if one["column"].startswith("CCS")]
    probabilities = np.array([one["values"] for one in groups])

    def rows() -> Iterator[list[Any]]:
        for subtype, own in enumerate(members.sort("subtype").partition_by("subtype")):
            distinctive = np.argsort(probabilities.mean(axis=1) - probabilities[:, subtype])[:2]
            names = " / ".join(groups[j]["column"].partition(": ")[2] for j in distinctive)
            yield [
                subtype,
                len(own),
                own["time_in_hospital"].cast(float).mean(),
                own["readmitted"].mean(),
                names,
            ]

    print_table("Eight phenotypes", ["Subtype", "Stays", "Days", "Readmitted", "Most raised diagnoses"], rows())
    print(f"\nCodes: {service.call('GET', model)['code_map']}")


def binned_counts(service: Service, cohorts: Path) -> None:
    events, truth = (pl.read_csv(cohorts / "codes" / name) for name in ("records.csv.gz", "truth.csv"))
    dataset = service.upload(events)
    bins = {"bin_width": 182}
    paper = PAPER_GLRM | bins | {"code_counts": "per_bin"}
    cross_validation(service, dataset, "Counts in six-month bins", paper | {"max_cells": 1_000_000})
    care = events.group_by("patient_id").agg(quarter=pl.col("time").n_unique()).join(truth, "patient_id")
    care = care.with_columns(pl.col("patient_id").cast(str), pl.col("quarter").rank("min") * 4 // (len(care) + 1))

    def agreement(name: str, params: Json) -> list[Any]:
        found = service.members(service.train(dataset, method="glrm", n_subtypes=4, params=params)).join(
            care, "patient_id"
        )
        return [name, *(float(adjusted_rand_score(found[column], found["subtype"])) for column in ("label", "quarter"))]

    rows = [
        agreement("Paper's: counts, k-means", paper | {"rank": 10, "penalty": 8, "clustering": "kmeans"}),
        agreement("Default: rates at visits", bins),
    ]
    print_table(
        "Subtypes of binned codes: ARI", ["Model", "With the planted subtypes", "With the number of visits"], rows
    )


def main(cohorts: Path, data: Path, only: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        experiments = {
            synthetic: data,
            mortality: cohorts,
            parkinsons: data,
            hospital_stays: data,
            binned_counts: cohorts,
            imputation_errors: cohorts,
        }
        for experiment, source in experiments.items():
            if not only or experiment.__name__ in only.split(","):
                experiment(service, source)
                for model in service.call("GET", "/v1/models")["models"]:
                    service.call("DELETE", f"/v1/models/{model['id']}")  # which also stops its report


if __name__ == "__main__":
    typer.run(main)
