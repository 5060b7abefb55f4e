"""Planted subtypes replicate, and noise does not, however alike it is cut."""

import numpy as np
import polars as pl
import pytest

from app.analysis.plan import Plan, settle
from app.report.replication import describe_replication, replicate, training_patients
from app.report.subjects import read_subjects
from models.evidence.replication import compare_derivations
from models.evidence.variables import Variable
from tests.support.samples import QUICK, fit, read

JOB = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"]}
KINDS = np.arange(300) % 3


def planted(seed):
    centres = 4 * np.tile(np.eye(3), 2)
    return pl.DataFrame(centres[KINDS] + np.random.default_rng(seed).normal(size=(300, 6)))


def noise(seed):
    return pl.DataFrame(np.random.default_rng(seed).normal(size=(300, 6)))


def replicated(first, second, **job):
    first, second, job = read(first), read(second), JOB | job
    trained, plan = fit(first, **job), settle(Plan(**job), first.summary)
    subjects = read_subjects(trained.pipeline, second, 11, lambda _: None)
    return replicate(trained.pipeline, plan, trained.members_file, second, subjects, lambda _: None)


def test_training_patients_do_not_replicate_their_own_subtypes():
    found = replicated(planted(0), planted(0))
    assert (found.verdict, found.training_patients.exact, found.agreement) == ("failed", 300, None)
    assert describe_replication(found)[0].startswith("This is no independent validation")


def test_training_patients_in_the_second_dataset_are_counted_but_not_others_with_their_ids():
    ids = pl.Series([f"p{number:03}" for number in range(300)])
    first, new = planted(0).with_columns(patient_id=ids), planted(1)
    trained = fit(read(first), **JOB)

    def counted(second, members=trained.members_file):
        pipeline, dataset = trained.pipeline, read(second)
        return training_patients(
            pipeline, members, dataset.cohort, read_subjects(pipeline, dataset, 11, lambda _: None)
        )

    mixed = pl.concat([first.head(90), new.with_columns(patient_id="n" + ids)])
    assert counted(mixed).exact == counted(mixed, trained.members).exact == 90
    assert counted(first.with_columns(pl.exclude("patient_id").round(1))).exact == 300
    assert counted(new.with_columns(patient_id=ids.shuffle(seed=0))) is None
    assert counted(new.with_columns(patient_id=ids)) is None  # each id has the same subtype in both


def test_planted_subtypes_replicate_from_the_models_own_inputs():
    """The second dataset lacks a column that the frame names, and has others with a stronger pattern."""
    others = {f"other_{j}": 9.0 * (np.arange(300) % 2) + noise(5)[:, j] for j in range(6)}
    first = planted(0).with_columns(spare=noise(2)[:, 0])
    found = replicated(first, planted(1).with_columns(**others), frame={"exclude_codes": ["spare"]})
    assert (found.verdict, found.agreement > 0.95, found.adjusted_rand_index > 0.9) == ("replicated", True, True)


def test_noise_fails():
    found = replicated(noise(0), noise(1))
    assert found.verdict == "failed"
    assert describe_replication(found)[0].startswith("Not replicated")


def test_a_dataset_that_is_too_small_fails_with_the_cause():
    found = replicated(planted(0), planted(1)[:9])
    assert (found.verdict, found.agreement) == ("failed", None)
    assert "11 eligible patients" in found.not_derived


@pytest.mark.parametrize("seed", range(5))
def test_cutting_one_of_several_lumpy_columns_alike_is_no_replication(seed):
    rng = np.random.default_rng(seed)
    columns = [Variable(str(j), "number", "", 5.0 * KINDS + rng.normal(size=300)) for j in range(4)]
    shuffled = [columns[0], *(one._replace(values=rng.permutation(one.values)) for one in columns[1:])]
    verdicts = [compare_derivations(KINDS, (KINDS + 1) % 3, 3, own, 11).verdict for own in (columns, shuffled)]
    assert verdicts == ["replicated", "failed"]


@pytest.mark.parametrize("seed", range(5))
def test_subtypes_in_one_input_replicate_only_if_clear_gaps_part_them(seed):
    rng = np.random.default_rng(seed)
    others = [Variable(str(j), "number", "", rng.lognormal(0, j / 4, 300)) for j in range(1, 6)]

    def cut_at(values):
        labels = np.searchsorted(np.quantile(values, [1 / 3, 2 / 3]), values)
        found = compare_derivations(labels, labels, 3, [*others, Variable("ferritin", "number", "", values)], 11)
        return found.verdict, found.single_input

    assert cut_at(7.0 * KINDS + rng.normal(size=300)) == ("replicated", "ferritin")
    for values in (rng.normal(size=300), rng.random(300), rng.lognormal(size=300), rng.integers(9, size=300) * 1.0):
        assert cut_at(values) == ("failed", None)


def test_one_subtype_of_three_is_a_partial_replication():
    derived = np.where(KINDS == 0, 2, np.arange(300) // 3 % 2)
    found = compare_derivations(KINDS, derived, 3, [], 11)
    # The other two each share half of their patients with their match: (2/3 - 5/9) / (1 - 5/9).
    assert (found.verdict, found.agreement, found.kappas) == ("partial", 0.67, [1, 0.25, 0.25])


def test_a_small_subtype_counts_though_its_kappa_is_withheld():
    labels = np.repeat([0, 1, 2], [50, 40, 8])
    found = compare_derivations(labels, labels, 3, [], 11)
    assert (found.verdict, found.kappas) == ("replicated", [1, 1, None])
