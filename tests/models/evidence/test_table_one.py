"""The numbers of Table 1, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from models.evidence.statistics import compare_counts
from models.evidence.table_one import tabulate
from models.evidence.variables import Variable

RNG = np.random.default_rng(0)
LABELS = RNG.choice(3, 300, p=[0.5, 0.3, 0.2])
NORMAL = RNG.normal(0.25 * LABELS, 1)


def rows_of(kind, values, labels=LABELS, levels=()):
    return tabulate([(Variable("x", kind, "", np.asarray(values, float), levels), True)], labels, floor=1)


def groups_of(values):
    return [values[(k == LABELS) & ~np.isnan(values)] for k in range(3)]


def test_a_symmetric_number_gets_f_and_students_intervals():
    values = np.where(np.arange(300) % 7, NORMAL, np.nan)
    (row,), groups = rows_of("number", values), groups_of(values)
    f, p = stats.f_oneway(*groups)
    assert (row.test, row.p) == ("F", pytest.approx(p))
    assert row.effect == pytest.approx((2 * f / (2 * f + sum(map(len, groups)) - 3)) ** 0.5, abs=0.005)
    for cell, group, size in zip(row.subtypes, groups, np.bincount(LABELS), strict=True):
        assert (cell.mean, cell.deviation) == pytest.approx((group.mean(), stats.tstd(group)))
        assert cell.interval == pytest.approx(stats.ttest_1samp(group, 0).confidence_interval())
        assert cell.difference == pytest.approx((group.mean() - np.nanmean(values)) / np.nanstd(values), abs=0.005)
        assert cell.missing.exact == size - len(group)


def test_a_skewed_number_is_compared_by_rank():
    (row,), groups = rows_of("number", np.exp(2 * NORMAL)), groups_of(np.exp(2 * NORMAL))
    h, p = stats.kruskal(*groups)
    assert (row.test, row.p, row.effect) == ("Kruskal-Wallis", pytest.approx(p), round((h / 299) ** 0.5, 2))
    assert [cell.quartiles[1] for cell in row.subtypes] == pytest.approx([np.median(group) for group in groups])


def test_levels_get_chi_square_and_wilsons_intervals():
    values = np.digitize(NORMAL, [-0.3, 0.6])
    rows, table = rows_of("level", values, levels=("a", "b", "c")), stats.contingency.crosstab(values, LABELS).count
    assert [[cell.count.exact for cell in row.subtypes] for row in rows] == table.tolist()
    assert (rows[0].test, rows[0].p) == ("chi-square", pytest.approx(stats.chi2_contingency(table).pvalue))
    assert rows[0].effect == round(stats.contingency.association(table), 2)
    wilson = stats.binomtest(table[1, 2], table[:, 2].sum()).proportion_ci(method="wilson")
    assert rows[1].subtypes[2].interval == pytest.approx(wilson)


@pytest.mark.parametrize("n_subtypes", [2, 3])
def test_a_rare_flag_gets_fishers_test(n_subtypes):
    labels, values = LABELS % n_subtypes, np.sort(NORMAL)[-8] <= NORMAL
    (row,), table = rows_of("flag", values, labels), stats.contingency.crosstab(labels, values).count
    # Exactly: the probability of all tables with these margins that are no likelier than this one.
    spread = stats.multivariate_hypergeom(table.sum(axis=1), values.sum())
    probabilities = spread.pmf(
        [own for own in np.ndindex(*[values.sum() + 1] * n_subtypes) if sum(own) == values.sum()]
    )
    exact = probabilities[probabilities <= spread.pmf(table[:, 1]) * (1 + 1e-9)].sum()
    assert (row.test, row.p) == ("Fisher", pytest.approx(exact, abs=1e-9 if n_subtypes == 2 else 0.02))


def test_fishers_test_takes_a_large_cohort():
    assert compare_counts(np.array([[50_000, 0], [30_000, 0], [20_000, 9]])) == ("Fisher", pytest.approx(0, abs=0.001))


def test_inputs_and_outcomes_are_corrected_apart():
    noisy = [NORMAL + np.random.default_rng(i).normal(0, i, 300) for i in range(7)]
    variables = [(Variable(str(i), "number", "", values), i < 5) for i, values in enumerate(noisy)]
    rows = tabulate(variables, LABELS, floor=1, untested=3)
    p = [row.p for row in rows]
    expected = [*stats.false_discovery_control([*p[:5], 1, 1, 1])[:5], *stats.false_discovery_control(p[5:])]
    assert [row.q for row in rows] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["number", "flag"])
def test_intervals_cover_the_truth(kind):
    rng, labels = np.random.default_rng(0), np.arange(600) % 10
    draws = rng.normal(0.4, 1, (40, 600)) if kind == "number" else 1.0 * (rng.random((40, 600)) < 0.4)
    rows = tabulate([(Variable(str(j), kind, "", values), False) for j, values in enumerate(draws)], labels, 11)
    covered = [cell.interval[0] <= 0.4 <= cell.interval[1] for row in rows for cell in row.subtypes]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
