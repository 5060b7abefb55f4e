"""The error of /impute on hidden cells, beside scikit-learn's PCA and IterativeImputer."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from benchmarks.tables import print_table
from models.numerics.arrays import Floats
from tests.support.service import Service

_HIDDEN_SHARE = 0.1
_PCA_RANKS = (1, 2, 3, 5, 8, 12)


def imputation_errors(service: Service, cohorts: Path) -> None:
    rows = (_errors(service, cohorts / name) for name in ("dermatology", "heart", "support"))
    header = ["Cohort", "phenoserve", "PCA at its best rank", "IterativeImputer", "Column mean"]
    print_table("Hidden numeric cells: mean absolute error in standard deviations", header, rows)


def _errors(service: Service, folder: Path) -> list[Any]:
    frame = pl.read_csv(folder / "records.csv.gz", infer_schema_length=None)
    categorical = json.loads((folder / "task.json").read_text())["categorical"]
    categorical += [name for name, kind in frame.schema.items() if kind == pl.String]
    numeric = [name for name in frame.columns if name not in ("patient_id", *categorical)]
    truth = frame.select(numeric).cast(pl.Float64).to_numpy()
    hidden = (np.random.default_rng(0).random(truth.shape) < _HIDDEN_SHARE) & ~np.isnan(truth)
    seen = np.where(hidden, np.nan, truth)
    frame = frame.with_columns(pl.DataFrame(seen, numeric, orient="row").fill_nan(None))
    model = service.train(service.upload(frame, types=dict.fromkeys(categorical, "categorical")), n_subtypes=1)
    patients = [{"record": record} for record in frame.drop("patient_id").iter_rows(named=True)]
    filled = service.call("POST", f"{model}/impute", {"patients": patients})["patients"]
    ours = np.array([[patient["record"][name] for name in numeric] for patient in filled], float)
    means, deviations = np.nanmean(seen, 0), np.nanstd(seen, 0)

    def error(standard: Floats) -> float:
        return float(np.abs(standard[:, : len(numeric)] - (truth - means) / deviations)[hidden].mean())

    dummies = frame.select(categorical).to_dummies().to_numpy() if categorical else np.empty((len(frame), 0))
    standard = np.hstack([(seen - means) / deviations, dummies - dummies.mean(axis=0)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        iterative = IterativeImputer(random_state=0).fit_transform(standard)
    pca = min(error(_pca_filled(standard, rank)) for rank in _PCA_RANKS)
    return [folder.name, error((ours - means) / deviations), pca, error(iterative), error(np.zeros_like(truth))]


def _pca_filled(standard: Floats, rank: int) -> Floats:
    """Missing cells start at the mean, and are replaced by PCA's reconstruction a few times."""
    filled = np.nan_to_num(standard)
    for _ in range(5):
        pca = PCA(rank, random_state=0).fit(filled)
        filled = np.where(np.isnan(standard), pca.inverse_transform(pca.transform(filled)), standard)
    return filled
