"""The icu cohort from file to subtypes, beside PyPOTS's CRLI."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import torch

from benchmarks.quality import Case, score, scored_case
from benchmarks.speed import Ratio
from benchmarks.timing import timed
from tests.support.service import Service

_BINS = 12
_WARMING_PATIENTS = 100


def warm(service: Service, case: Case, *methods: str) -> None:
    """So that the worker has loaded its libraries and kernels."""
    few = case.files[0].filter(pl.col("patient_id").rank("dense") <= _WARMING_PATIENTS)
    dataset = service.upload(few, **case.options)
    for method in methods:
        service.call("DELETE", service.train(dataset, method=method, n_subtypes=2))


def from_file_to_subtypes(service: Service, folder: Path, case: Case, n_subtypes: int | None) -> tuple[float, float]:
    """Seconds and score, with default settings."""

    def run() -> tuple[str, pl.DataFrame]:
        model = service.train(service.upload(folder / "records.csv.gz", **case.options), n_subtypes=n_subtypes)
        return model, service.members(model)

    seconds, (model, members) = timed(run)
    service.call("DELETE", model)  # so that its report does not slow the peer
    return seconds, score(case, members)


def ratios(service: Service, cohorts: Path) -> Iterator[Ratio]:
    from pypots.clustering import CRLI

    case = scored_case(cohorts / "icu")
    warm(service, case, "tlstm")
    ours, our_score = from_file_to_subtypes(service, cohorts / "icu", case, case.n_subtypes)

    def crli() -> pl.DataFrame:
        ids, grid = _binned(pl.read_csv(cohorts / "icu/records.csv.gz", schema_overrides={"patient_id": pl.String}))
        model = CRLI(_BINS, grid.shape[2], case.n_subtypes, 1, 32, batch_size=64, epochs=30, verbose=False)
        model.fit({"X": grid})
        return pl.DataFrame({"patient_id": ids, "subtype": model.predict({"X": grid})["clustering"]})

    torch.set_num_threads(2)
    torch.manual_seed(0)
    theirs, members = timed(crli)
    their_score = score(case, members)
    yield Ratio(
        "icu, file to subtypes",
        f"{ours:.1f} s, scoring {our_score:.3f}",
        f"CRLI {theirs:.1f} s, scoring {their_score:.3f}",
        theirs / ours,
        "10, at most 0.02 lower",
        theirs >= 10 * ours and our_score >= their_score - 0.02,
    )


def _binned(events: pl.DataFrame) -> tuple[pl.Series, np.ndarray]:
    """(patients, bins, features) of clipped, standardised means."""
    value = pl.col("value").clip(pl.col("value").quantile(0.005), pl.col("value").quantile(0.995))
    cells = events.select(
        patient=pl.col("patient_id").rank("dense") - 1,
        bin=(pl.col("time") / pl.col("time").max() * _BINS).cast(int).clip(0, _BINS - 1),
        feature=pl.col("code").rank("dense") - 1,
        value=((value - value.mean()) / (value.std() + 1e-9)).over("code"),
    )
    cells = cells.group_by("patient", "bin", "feature").mean()
    places = cells.drop("value").cast(pl.Int64).to_numpy()
    grid = np.full(places.max(axis=0) + 1, np.nan, np.float32)
    grid[tuple(places.T)] = cells["value"]
    return events["patient_id"].unique().sort(), grid
