"""The rows of Table 1. Labels count the described subtypes from 0, and each has at least the floor's patients."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from models.evidence import statistics
from models.evidence.findings import Count, Row, TableCell
from models.evidence.statistics import TestResult
from models.evidence.suppression import band, suppress_parts, total
from models.evidence.variables import CohortVariables, ColumnLocation, Variable
from models.numerics.arrays import Floats, Ints

_FREQUENT_CODES, _DISTINCTIVE_CODES = 10, 5  # of each subtype
_MOST_SYSTEMS, _CODES_OF_SYSTEM = 4, 5
_SYSTEM = re.compile(r"\w+(:|//)")


class VariableSummary(NamedTuple):
    """A variable among the subtypes. It has a line for each level, with the whole cohort's cell first."""

    lines: dict[str | None, list[TableCell]]
    effect: float | None
    result: TestResult
    by_rank: bool = False


def tabulate(variables: Iterable[tuple[Variable, bool]], labels: Ints, floor: int, untested: int = 0) -> list[Row]:
    """Each variable comes with whether the subtypes were made from it. Those are corrected apart from the others."""
    features: list[list[Row]] = []
    for variable, descriptive in variables:
        lines, effect, (test, p), by_rank = summarise(variable, labels, floor)
        counts = [count for cells in lines.values() for count in (cells[0].count, cells[0].missing) if count]
        hidden = variable.kind != "number" and any(count.exact is None for count in counts)
        shared = {"feature": variable.name, "kind": variable.kind, "summary": variable.summary, "effect": effect}
        shared |= {"test": test, "p": p, "banded": hidden, "descriptive": descriptive, "by_rank": by_rank}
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
    cells = [TableCell(missing=count) for count in (total(missing), *missing)]
    # The values of too few patients count nowhere, or the cohort's mean would give theirs away.
    shown = np.flatnonzero(present >= floor).tolist()
    if not shown:
        return VariableSummary({None: cells}, None, TestResult())
    groups = [variable.values[known & (labels == k)] for k in shown]
    by_rank = variable.graded or statistics.is_skewed(groups)
    pooled = np.concatenate(groups)
    patients = [sizes[k] - missing[k].middle for k in shown]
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
    patients = (sizes - np.array([count.middle for count in missing])).clip(0)
    lines: dict[str | None, list[TableCell]] = {}
    nearest = np.zeros((len(sizes), width))
    for level in range(width):
        having = [own[level] for own in counts]
        usual = min(total(having).middle / (patients.sum() or 1), 1)
        # A hidden count is taken to be as near to the cohort's share as its range allows.
        nearest[:, level] = np.clip(usual * patients, [c.at_least for c in having], [c.at_most for c in having])
        differences = (nearest[:, level] / patients.clip(1) - usual) / ((usual * (1 - usual)) ** 0.5 or 1)
        if level or not is_flag:
            cells = map(_level_cell, having, patients.tolist(), missing, differences.tolist())
            overall = _level_cell(total(having), float(patients.sum()), total(missing), None)
            lines[None if is_flag else variable.levels[level]] = [overall, *cells]
    effect = statistics.cramers_v(nearest)
    result = statistics.compare_counts(table[:, :width]) if test else TestResult()
    return VariableSummary(lines, None if effect is None else round(effect, 2), result)


def _level_cell(count: Count, patients: float, missing: Count, difference: float | None) -> TableCell:
    if not patients:
        return TableCell(missing=missing, count=count)
    return TableCell(
        missing=missing,
        count=count,
        mean=None if count.exact is None else min(count.exact / patients, 1),
        interval=statistics.wilson_interval(count, patients),
        difference=None if difference is None else round(difference, 2),
    )
