"""The rows of Table 1. Labels count the described subtypes from 0, and each has at least the floor's patients."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from models.evidence import statistics
from models.evidence.findings import Count, Interval, Row, TableCell
from models.evidence.statistics import TestResult
from models.evidence.suppression import band, suppress_parts, suppress_total
from models.evidence.variables import CohortVariables, ColumnLocation, Variable
from models.numerics.arrays import Floats, Ints

_FREQUENT_CODES, _DISTINCTIVE_CODES = 10, 5  # of each subtype
_MOST_SYSTEMS, _CODES_OF_SYSTEM = 4, 5
_SYSTEM = re.compile(r"\w+(:|//)")
_MARGIN = 0.01  # for the rounding of an effect


class VariableSummary(NamedTuple):
    """A variable among the subtypes. It has a line for each level, with the whole cohort's cell first."""

    lines: dict[str | None, list[TableCell]]
    effect: float | None
    result: TestResult
    by_rank: bool = False
    effect_range: Interval | None = None


def tabulate(variables: Iterable[tuple[Variable, bool]], labels: Ints, floor: int, untested: int = 0) -> list[Row]:
    """Each variable comes with whether the subtypes were made from it. Those are corrected apart from the others."""
    features: list[list[Row]] = []
    for variable, descriptive in variables:
        lines, effect, (test, p), by_rank, effect_range = summarise(variable, labels, floor)
        hidden = variable.kind != "number" and not all(cell.is_exact for cells in lines.values() for cell in cells)
        shared: dict[str, object] = {"feature": variable.name, "kind": variable.kind, "summary": variable.summary}
        shared |= {"effect": effect, "effect_range": effect_range, "by_rank": by_rank}
        shared |= {"test": test, "p": p, "banded": hidden, "descriptive": descriptive}
        rows = [{"level": level, "overall": cells[0], "subtypes": cells[1:]} for level, cells in lines.items()]
        if rows:
            features.append([Row.model_validate(shared | row) for row in rows])
    for descriptive, n_untested in ((True, untested), (False, 0)):
        family = [(rows, p) for rows in features if (p := rows[0].p) is not None and rows[0].descriptive == descriptive]
        q_values = statistics.adjust_p_values([p for _, p in family], n_untested)
        for (own, p), q in zip(family, q_values, strict=True):
            for row in own:
                row.p, row.q = (band(p), band(q)) if row.banded else (p, q)
    return [row for rows in features for row in rows]


def summarise(variable: Variable, labels: Ints, floor: int, test: bool = True) -> VariableSummary:
    return (_of_numbers if variable.kind == "number" else _of_levels)(variable, labels, floor, test)


def notable_codes(variables: CohortVariables, codes: list[ColumnLocation], labels: Ints) -> list[ColumnLocation]:
    """Each subtype's most frequent codes, those that it has most in excess, and each code system's commonest, lest
    routine drugs leave no room for a diagnosis."""
    if not codes:
        return []
    sizes = np.bincount(labels)
    counts = np.array([np.bincount(labels[variables.holders(code)], minlength=len(sizes)) for code in codes])
    overall = counts.sum(axis=1, keepdims=True) / len(labels)
    excess = (counts / sizes - overall) / np.sqrt(overall * (1 - overall) + 1e-9)
    frequent = np.argsort(-counts, axis=0, kind="stable")[:_FREQUENT_CODES]
    distinctive = np.argsort(-excess, axis=0, kind="stable")[:_DISTINCTIVE_CODES]
    by_system = defaultdict[str, list[int]](list)
    for i in np.argsort(-overall[:, 0], kind="stable").tolist():
        if system := _SYSTEM.match(codes[i].column.name):
            by_system[system[0]].append(i)
    largest = sorted(by_system.values(), key=len, reverse=True)[:_MOST_SYSTEMS]
    chosen = {*frequent.flat, *distinctive.flat, *(i for own in largest for i in own[:_CODES_OF_SYSTEM])}
    return [codes[i] for i in sorted(chosen)]


def _of_numbers(variable: Variable, labels: Ints, floor: int, test: bool) -> VariableSummary:
    known = ~np.isnan(variable.values)
    sizes = np.bincount(labels)
    present = np.bincount(labels[known], minlength=len(sizes))
    missing = [suppress_parts(np.array([own, size - own]), floor)[1] for own, size in zip(present, sizes, strict=True)]
    cells = [TableCell(missing=count) for count in (suppress_total(missing, int(np.sum(~known)), floor), *missing)]
    # The values of too few patients count nowhere, or the cohort's mean would give theirs away.
    shown = np.flatnonzero(present >= floor).tolist()
    if not shown:
        return VariableSummary({None: cells}, None, TestResult())
    groups = [variable.values[known & (labels == k)] for k in shown]
    by_rank = variable.graded or statistics.is_skewed(groups)
    pooled = np.concatenate(groups)
    patients = [max(sizes[k] - missing[k].at_most, floor) for k in shown]  # the fewest possible, so intervals err wide
    scores = rankdata(pooled) if by_rank else pooled
    own_scores = np.split((scores - scores.mean()) / (scores.std() or 1), np.cumsum(present[shown])[:-1])
    differences = np.array([own.mean() for own in own_scores])
    for k, group, size, difference in zip(shown, groups, patients, differences.tolist(), strict=True):
        cells[k + 1] = _number_cell(group, size, missing[k]).model_copy(update={"difference": round(difference, 2)})
    cells[0] = _number_cell(pooled, sum(patients), cells[0].missing, rough=cells[0].missing.exact is None)
    effect = round(float(np.average(differences**2, weights=present[shown])) ** 0.5, 2) if len(shown) > 1 else None
    result = statistics.compare_numbers(groups, by_rank) if test else TestResult()
    return VariableSummary({None: cells}, effect, result, by_rank)


def _number_cell(values: Floats, patients: float, missing: Count, rough: bool = False) -> TableCell:
    """`rough` rounds: with the subtypes' means, an exact one for the cohort could be solved for a hidden count."""
    mean, deviation = float(values.mean()), float(values.std(ddof=min(1, len(values) - 1)))
    if rough:
        mean, deviation = float(f"{mean:.3g}"), float(f"{deviation:.3g}")
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    interval = statistics.mean_interval(mean, deviation, patients)
    return TableCell(missing=missing, mean=mean, interval=interval, deviation=deviation, quartiles=(low, median, high))


def _of_levels(variable: Variable, labels: Ints, floor: int, test: bool) -> VariableSummary:
    is_flag = variable.kind != "level"
    sizes = np.bincount(labels)
    width = 2 if is_flag else len(variable.levels)
    places = labels * (width + 1) + np.nan_to_num(variable.values, nan=width).astype(int)
    table = np.bincount(places, minlength=len(sizes) * (width + 1)).reshape(len(sizes), -1)  # the last is unknown
    counts = [suppress_parts(own, floor, spare=0 if is_flag else None) for own in table]
    missing = [own[width] for own in counts]
    all_missing = suppress_total(missing, int(table[:, width].sum()), floor)
    patients = (sizes - np.array([count.middle for count in missing])).clip(0)
    commonest = table[:, :width].sum(axis=0).argmax() if width else None
    lines: dict[str | None, list[TableCell]] = {}
    expected, nearest, furthest = np.zeros((3, len(sizes), width))
    for level in range(width):
        having = [own[level] for own in counts]
        overall = suppress_total(having, int(table[:, level].sum()), floor, width == 2 or level == commonest)
        usual = min(overall.middle / (patients.sum() or 1), 1)
        # A hidden count is taken to be as near to the cohort's share as its range allows, and as far.
        low, high = np.array([(count.at_least, count.at_most) for count in having]).T
        expected[:, level] = usual * patients
        nearest[:, level] = np.clip(expected[:, level], low, high)
        furthest[:, level] = np.where(2 * expected[:, level] < low + high, high, low)
        differences = (nearest[:, level] / patients.clip(1) - usual) / ((usual * (1 - usual)) ** 0.5 or 1)
        if level or not is_flag:
            cells = map(_level_cell, having, sizes.tolist(), missing, differences.tolist())
            name = None if is_flag else variable.levels[level]
            lines[name] = [_level_cell(overall, len(labels), all_missing, None), *cells]
    result = statistics.compare_counts(table[:, :width]) if test else TestResult()
    effect = statistics.cramers_v(table[:, :width].astype(float))
    if effect is None:
        return VariableSummary(lines, None, result)
    if all(count.exact is not None for own in counts for count in own):
        return VariableSummary(lines, round(effect, 2), result)
    bounds = _effect_range(effect, expected, nearest, furthest)
    return VariableSummary(lines, bounds[0] if bounds and bounds[0] == bounds[1] else None, result, effect_range=bounds)


def _effect_range(effect: float, expected: Floats, nearest: Floats, furthest: Floats) -> Interval | None:
    """It comes from the published ranges alone. None in the rare case that it misses the true effect."""
    filled = expected > 0
    largest_chi_square = ((furthest - expected)[filled] ** 2 / expected[filled]).sum()
    freedom = max(min(filled.any(axis=0).sum(), filled.any(axis=1).sum()) - 1, 1)
    low = round(statistics.cramers_v(nearest) or 0, 2)
    high = round(float(largest_chi_square / expected.sum() / freedom) ** 0.5, 2)
    if low == high == round(effect, 2):
        return low, high
    low, high = max(round(low - _MARGIN, 2), 0), min(round(high + _MARGIN, 2), 1)
    return (low, high) if low <= effect <= high else None


def _level_cell(count: Count, size: int, missing: Count, difference: float | None) -> TableCell:
    most, fewest = size - missing.at_least, max(size - missing.at_most, count.at_least, 1)
    if most <= 0:
        return TableCell(missing=missing, count=count)
    return TableCell(
        missing=missing,
        count=count,
        mean=None if count.exact is None or missing.exact is None else count.exact / most,
        interval=(statistics.wilson_interval(count, most)[0], statistics.wilson_interval(count, fewest)[1]),
        difference=None if difference is None else round(difference, 2),
    )
