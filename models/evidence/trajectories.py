"""The courses over time that most set the subtypes apart."""

import numpy as np

from models.evidence.findings import TableCell, Trajectory
from models.evidence.table_one import summarise
from models.evidence.variables import CohortVariables, Variable
from models.numerics.arrays import Floats, Ints

_PERIODS = (8, 6, 4, 3)
_MOST_TRIED, _MOST_SHOWN = 100, 6


def trajectories(variables: CohortVariables, labels: Ints) -> list[Trajectory]:
    """Each patient counts once in a period, however many visits they had in it."""
    if not len(variables.edges(_PERIODS[-1])):
        return []
    tried = [variables.edges(periods) for periods in _PERIODS]
    edges = next((edges for edges in tried if _well_filled(variables, labels, edges)), tried[-1])
    timed = [one for one in variables.locations if one.timed and not (one.column.levels or one.column.period)]
    locations = variables.commonest([one for one in timed if variables.changes(one)], _MOST_TRIED)
    variations = [
        sum(_between_groups_variation(one, labels) for one in own) for own in variables.periods(locations, edges)
    ]
    best = [locations[i] for i in np.argsort(variations, kind="stable")[::-1][:_MOST_SHOWN]]
    if not labels.any():  # nothing differs within one group
        best = sorted(locations, key=lambda one: one.column.type == "code")[:_MOST_SHOWN]
    times = ((edges[:-1] + edges[1:]) / 2).tolist()
    courses = []
    for by_period in variables.periods(best, edges):
        # A period in which a number takes only two values is counted by level, and has no mean.
        lines = [summarise(one, labels, variables.floor, test=False).lines.get(None) for one in by_period]
        points = [[_point(cells[k + 1]) if cells else None for cells in lines] for k in range(labels.max() + 1)]
        if any(map(any, points)):
            share = by_period[0].kind in ("flag", "code")
            withheld = [[bool(cells and cells[k + 1].mean is None) for cells in lines] for k in range(len(points))]
            name = by_period[0].name
            courses.append(Trajectory(feature=name, share=share, times=times, subtypes=points, withheld=withheld))
    return courses


def _well_filled(variables: CohortVariables, labels: Ints, edges: Floats) -> bool:
    """Whether the subtypes have enough patients in nearly all of these periods."""
    periods = np.searchsorted(edges[1:-1], variables.times)
    firsts = (np.diff(periods, prepend=-1) != 0) | (np.diff(variables.patients, prepend=-1) != 0)
    seen = np.zeros((labels.max() + 1, len(edges) - 1), int)
    np.add.at(seen, (labels[variables.patients[firsts]], periods[firsts]), 1)
    return bool(np.mean(seen >= 2 * variables.floor) >= 0.9)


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
