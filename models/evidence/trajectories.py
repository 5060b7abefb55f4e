"""The courses over time that most set the subtypes apart."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from models.evidence.findings import TableCell, Trajectory
from models.evidence.table_one import summarise
from models.evidence.variables import CohortVariables, Variable
from models.numerics.arrays import Bools, Floats, Ints

_STEPS = (8, 6, 4, 3)  # after the baseline
_MOST_TRIED, _MOST_SHOWN = 100, 6
_LEAST_SEEN = 0.1  # of the patients, for a period to be drawn


class _Periods(NamedTuple):
    edges: Floats
    drawn: Bools
    times: list[float]  # the mean time of the visits in each that is drawn
    well_filled: bool  # whether the subtypes have enough patients in nearly all of those


def trajectories(variables: CohortVariables, labels: Ints) -> list[Trajectory]:
    """Each patient counts once in a period, however many visits they had in it."""
    if not len(variables.edges(_STEPS[-1])):
        return []
    tried = [_periods(variables, labels, variables.edges(steps)) for steps in _STEPS]
    edges, drawn, times, _ = next((one for one in tried if one.well_filled), tried[-1])
    if len(times) < 2:
        return []
    timed = [one for one in variables.locations if one.timed and not (one.column.levels or one.column.period)]
    locations = variables.commonest([one for one in timed if variables.changes(one)], _MOST_TRIED)
    variations = [
        sum(_between_groups_variation(one, labels) for one in own) for own in variables.periods(locations, edges)
    ]
    best = [locations[i] for i in np.argsort(variations, kind="stable")[::-1][:_MOST_SHOWN]]
    if not labels.any():  # nothing differs within one group
        best = sorted(locations, key=lambda one: one.column.type == "code")[:_MOST_SHOWN]
    courses = []
    for by_period in variables.periods(best, edges):
        # A period in which a number takes only two values is counted by level, and has no mean.
        lines = [
            summarise(one, labels, variables.floor, test=False).lines.get(None) for one in compress(by_period, drawn)
        ]
        points = [[_point(cells[k + 1]) if cells else None for cells in lines] for k in range(labels.max() + 1)]
        if any(map(any, points)):
            share = by_period[0].kind in ("flag", "code")
            withheld = [[bool(cells and cells[k + 1].mean is None) for cells in lines] for k in range(len(points))]
            name = by_period[0].name
            courses.append(Trajectory(feature=name, share=share, times=times, subtypes=points, withheld=withheld))
    return courses


def _periods(variables: CohortVariables, labels: Ints, grid: Floats) -> _Periods:
    """Each lies around a time of `grid`, as a trial's visit windows do. The baseline stands alone if most have one."""
    edges = np.concatenate([grid[:1], (grid[:-1] + grid[1:]) / 2, grid[-1:]])
    if 2 * len(np.unique(variables.patients[variables.times <= grid[0]])) >= len(labels):
        edges = np.append(grid[0], edges)
    inside = variables.times <= grid[-1]
    times, patients = variables.times[inside], variables.patients[inside]
    periods = np.searchsorted(edges[1:-1], times)
    firsts = (np.diff(periods, prepend=-1) != 0) | (np.diff(patients, prepend=-1) != 0)
    seen = np.zeros((labels.max() + 1, len(edges) - 1), int)
    np.add.at(seen, (labels[patients[firsts]], periods[firsts]), 1)
    drawn = seen.sum(axis=0) >= max(variables.floor, _LEAST_SEEN * len(labels))
    digits = 2 - int(np.floor(np.log10(grid[-1] - grid[0])))
    means = [round(float(times[periods == period].mean()), digits) for period in np.flatnonzero(drawn)]
    return _Periods(edges, drawn, means, bool(drawn.any() and np.mean(seen[:, drawn] >= 1.5 * variables.floor) >= 0.9))


def _between_groups_variation(variable: Variable, labels: Ints) -> float:
    """The variation between subtypes, in units of one patient's variance."""
    known = ~np.isnan(variable.values)
    values, own = variable.values[known], labels[known]
    if not len(values) or values.std() == 0:
        return 0
    return float((np.bincount(own, (values - values.mean()) / values.std()) ** 2 / np.bincount(own).clip(1)).sum())


def _point(cell: TableCell) -> tuple[float, float, float] | None:
    if cell.interval is None:
        return None
    low, high = cell.interval
    return (low + high) / 2 if cell.mean is None else cell.mean, low, high
