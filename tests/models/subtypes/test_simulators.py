"""The simulated cohorts hold what their plans say."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from benchmarks.simulators import FOLLOW_UP_DAYS, NULLS, Simulation, simulate


@pytest.mark.parametrize("layout", ["table", "visits", "events"])
def test_a_seed_repeats_and_every_patient_has_a_row(layout):
    plan = Simulation(layout, patients=200, visits=1, missing=0.5, flags=0.5)
    cohort = simulate(plan)
    assert cohort.frame.equals(simulate(plan).frame)
    assert not cohort.frame.equals(simulate(replace(plan, seed=1)).frame)
    assert cohort.frame["patient_id"].unique().sort().to_list() == cohort.ids


def test_only_relevant_columns_tell_the_labels():
    cohort = simulate(Simulation(features=40, irrelevant=0.5, shares=(0.5, 0.5)))
    columns = np.hsplit(cohort.frame.drop("patient_id").to_numpy(), 2)
    relevant, irrelevant = (cross_val_score(LogisticRegression(), half, cohort.labels).mean() for half in columns)
    assert relevant > 0.95
    assert irrelevant < 0.56


def test_shares_and_missingness_are_as_planned():
    cohort = simulate(Simulation(patients=5000, shares=(19, 1), missing=0.3))
    assert cohort.labels.mean() == pytest.approx(0.05, abs=0.01)
    assert np.isnan(cohort.frame.drop("patient_id").to_numpy()).mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(("care", "visits", "span"), [("frequent", 10, 1), ("long", 3, 3)])
def test_half_the_patients_get_more_care(care, visits, span):
    cohort = simulate(Simulation("visits", features=1, care=care))
    histories = cohort.frame.group_by("patient_id").agg(pl.len(), pl.col("time").max()).sort("patient_id")
    more, less = histories.filter(cohort.seen_more), histories.filter(~cohort.seen_more)
    assert more["len"].mean() / less["len"].mean() == pytest.approx(visits, rel=0.05)
    assert more["time"].max() == pytest.approx(span * FOLLOW_UP_DAYS, rel=0.01)


@pytest.mark.parametrize("structure", NULLS)
def test_nulls_have_one_label_and_only_noise_has_no_correlation(structure):
    cohort = simulate(Simulation(structure=structure, traits=0, separation=3))
    assert not cohort.labels.any()
    strongest = np.linalg.eigvalsh(np.corrcoef(cohort.frame.drop("patient_id").to_numpy().T))[-1]
    assert (strongest < 1.5) == (structure == "noise")
