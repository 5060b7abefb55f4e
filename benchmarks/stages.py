"""How well stages follow a planted clock, and how often their 95% intervals cover it.

    python -m benchmarks.stages [--patients 600] [--seeds 3] [--orders 30]

Each model is fitted with defaults, and judged on new patients. The order of markers is judged where it is hard to
tell: on one course, whose markers all turn within two years.
"""

import argparse
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import rankdata, spearmanr
from sklearn.metrics import adjusted_rand_score

from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from benchmarks.tables import print_table
from models.data.cohort import Cohort
from models.data.features import Features
from models.numerics.arrays import Floats, Ints
from models.stages.fitting import THOROUGH, fit_course
from models.stages.markers import Markers
from models.stages.turns import places_in_order, resampled_places
from phenoserve import Subtyper

FLOOR = 11

_YEAR = 365.25
_ENTRY_YEARS, _MARKERS = 12, 6


@dataclass(frozen=True)
class Illness:
    """Subtypes differ in when each marker turns, or in how far it goes. Half of the markers fall."""

    n_subtypes: int = 2
    differ_in: Literal["order", "reach"] = "order"
    turning: tuple[float, float] = (1, 14)  # the years in which the first and the last marker turn
    peaks: int = 0  # markers that rise and then fall
    missing: float = 0.15
    single_visits: float = 0  # the share of patients who are seen once
    pace_spread: float = 0  # of the logarithm of a patient's pace
    noise: float = 0.15  # of a marker's whole change
    progresses: bool = True  # or else each patient stays where they entered


class Planted(NamedTuple):
    visits: pl.DataFrame
    subtypes: Ints
    stages: Floats  # at the last visit, in days
    turns: Floats  # (subtypes, markers): when each is halfway or at its peak, in years


ILLNESSES = {
    "markers turn in another order": Illness(n_subtypes=3),
    "markers go further": Illness(differ_in="reach"),
    "half of the markers peak": Illness(peaks=3),
    "60% of values missing": Illness(missing=0.6),
    "half are seen once": Illness(single_visits=0.5),
    "paces differ": Illness(pace_spread=0.5),
    "twice the noise": Illness(noise=0.3),
    "one course": Illness(n_subtypes=1),
    "no progression": Illness(progresses=False),
}


def plant(illness: Illness, n_patients: int, seed: int, sample: int = 0) -> Planted:
    """Another `sample` holds other patients with the same courses."""
    rng = np.random.default_rng(seed)
    turns = np.array([rng.permutation(np.linspace(*illness.turning, _MARKERS)) for _ in range(illness.n_subtypes)])
    reaches = np.ones_like(turns)
    if illness.differ_in == "reach":
        turns[:], reaches = turns[0], np.array([rng.permutation(np.linspace(0.3, 1.7, _MARKERS)) for _ in turns])
    rng = np.random.default_rng([seed, sample])
    subtypes, entries = rng.integers(illness.n_subtypes, size=n_patients), rng.beta(1.3, 1.6, n_patients) * _ENTRY_YEARS
    paces = rng.lognormal(0, illness.pace_spread, n_patients) * illness.progresses
    n_visits = np.where(rng.random(n_patients) < illness.single_visits, 1, rng.integers(2, 8, n_patients))
    patients = np.repeat(np.arange(n_patients), n_visits)
    days = np.concatenate([np.cumsum([0, *rng.integers(90, 400, n - 1)]) for n in n_visits])
    stages = entries[patients] + paces[patients] * days / _YEAR
    past = stages[:, None] - turns[subtypes[patients]]
    shapes = np.where(np.arange(_MARKERS) < illness.peaks, np.exp(-((past / 3) ** 2) / 2), expit(past / 1.8))
    levels = rng.normal(0, 0.1, (n_patients, _MARKERS))[patients]
    values = shapes * reaches[subtypes[patients]] + levels + rng.normal(0, illness.noise, shapes.shape)
    values = np.where(
        rng.random(values.shape) < illness.missing, np.nan, 50 + 20 * values * (-1) ** np.arange(_MARKERS)
    )
    columns = {f"marker_{j}": values[:, j].round(2) for j in range(_MARKERS)}
    visits = pl.DataFrame({"patient_id": patients, "time": days, **columns}).fill_nan(None)
    return Planted(visits, subtypes, stages[n_visits.cumsum() - 1] * _YEAR, turns)


def read(visits: pl.DataFrame) -> tuple[Markers, Cohort, Ints]:
    """The markers, the scaled inputs, and each patient's number in the simulation."""
    inputs = read_dataset([File("v.csv", visits.write_csv().encode())], DatasetOptions()).cohort.inputs()
    features = Features.fit(inputs, "normal_scores", FLOOR)
    scaled = features.transform(inputs).inputs
    return Markers.fit(scaled, features.visits, FLOOR), scaled, np.array(inputs.ids, int)


def judge(answers: pl.DataFrame, planted: Planted) -> dict[str, Any]:
    """Nothing tells when an illness began, so the clocks are first set to the same mean."""
    stage, low, high = answers.select("stage", "stage_low", "stage_high").to_numpy().T
    staged = ~np.isnan(stage)
    scores = {"ari": adjusted_rand_score(planted.subtypes, answers["subtype"].fill_null(-1)), "staged": staged.mean()}
    if not staged.any():
        return scores
    truth = (planted.stages + np.mean((stage - planted.stages)[staged]))[staged]
    return scores | {
        "rank correlation": spearmanr(stage[staged], truth).statistic,
        "coverage": np.mean((low[staged] <= truth) & (truth <= high[staged])),
        "width in years": np.mean((high - low)[staged]) / _YEAR,
    }


def _study(illness: Illness, n_patients: int, seed: int) -> dict[str, Any]:
    model = Subtyper(illness.n_subtypes, stages=True, verbose=False).fit(plant(illness, n_patients, seed).visits)
    new = plant(illness, 1000, seed, sample=1)
    return judge(model.assign(new.visits), new)


def _judge_order(n_patients: int, seed: int) -> Floats:
    """(markers, 3): whether its place is right, whether its range holds the true place, and the places in that."""
    planted, rng = plant(Illness(n_subtypes=1, turning=(6, 8)), n_patients, seed), np.random.default_rng(seed)
    markers, inputs, _ = read(planted.visits)
    histories = markers.histories(inputs)
    course = fit_course(histories, THOROUGH, FLOOR, rng, lambda: None)
    earliest, latest = resampled_places(course, histories, FLOOR, rng, lambda: None).T
    truth = rankdata(planted.turns[0, course.moving])
    covered = (earliest <= truth) & (truth <= latest)
    return np.column_stack([places_in_order(course) == truth, covered, latest - earliest + 1.0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--orders", type=int, default=30, help="studies of the order of markers, at each size")
    arguments = parser.parse_args()
    header = "ari", "staged", "rank correlation", "coverage", "width in years"

    def row(name: str) -> list[Any]:
        studies = pl.DataFrame([_study(ILLNESSES[name], arguments.patients, seed) for seed in range(arguments.seeds)])
        return [name, *map(studies.mean().row(0, named=True).get, header)]

    print_table("Stages of new patients", ["illness", *header], map(row, ILLNESSES))

    def order_row(n_patients: int) -> list[Any]:
        judged = np.vstack([_judge_order(n_patients, seed) for seed in range(arguments.orders)])
        return [n_patients, *judged.mean(axis=0)]

    print_table("Order of markers", ["patients", "right", "coverage", "places in a range"], map(order_row, (60, 200)))


if __name__ == "__main__":
    main()
