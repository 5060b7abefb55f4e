"""Filling cells: the decoder's value plus, in a real column, what lasts of the nearest observed departures from it."""

from collections.abc import Iterator

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.numerics.arrays import Floats, owners
from models.tlstm.feature_encoding import NUMBER, PRESENCE
from models.tlstm.network import Network
from models.tlstm.time_basis import latest_steps

_LIFETIMES = 2.0 ** np.arange(-1, 11)  # tried, in median gaps
_STRONGEST = 0.95
_MOST_CELLS, _MOST_PATIENTS = 10**7, 500  # decoded to fit the persistence


def decoded(network: Network, table: str, z: Floats, at: Timeline | None) -> Floats:
    """(rows, columns but the codes): values of each column's own type."""
    slots = network.design.slots[table]
    wanted = np.flatnonzero(slots.kinds != PRESENCE)
    if not len(wanted):
        return np.empty((len(z if at is None else at.times), 0))
    outputs = network.decode(table, z, at, np.flatnonzero(np.isin(slots.columns, wanted)))
    return slots.select(wanted).likeliest(outputs)


def fit_persistence(network: Network, inputs: Cohort) -> Floats:
    """(real columns, 2): the a and τ with which two residuals Δ apart correlate as a exp(-Δ/τ), by least squares."""
    if NUMBER not in network.design.slots["visits"].kinds:
        return np.empty((0, 2))
    fitting = np.searchsorted(inputs.timeline.starts[1:] * network.design.slots["visits"].size, _MOST_CELLS)
    inputs = inputs.take(np.arange(np.clip(fitting, 1, _MOST_PATIENTS)))
    z = network.encode(network.design.steps(inputs)).z
    fitted = []
    for _, seen, residuals in _residuals(network, inputs, z):
        paired = np.diff(owners(seen.starts)) == 0
        gaps = np.diff(network.design.time_scale.in_gaps(seen.times))[paired]
        carried = np.exp(-gaps / _LIFETIMES[:, None]) * residuals[:-1][paired]
        products, squares = (carried * residuals[1:][paired]).sum(axis=1), (carried**2).sum(axis=1)
        strengths = np.clip(products / (squares + 1), 0, _STRONGEST)
        best = np.argmax(strengths * (2 * products - strengths * squares))
        fitted.append((strengths[best], _LIFETIMES[best]))
    return np.array(fitted, float).reshape(-1, 2)


def fill_visits(network: Network, persistence: Floats, inputs: Cohort, z: Floats, at: Timeline) -> Floats:
    """Kriging from the residual before each time and the one after it."""
    filled = decoded(network, "visits", z, at)
    patients, time_scale = owners(at.starts), network.design.time_scale
    columns = _residuals(network, inputs, z)
    for (position, seen, residuals), (strength, lifetime) in zip(columns, persistence, strict=True):
        if not strength or not len(residuals):
            continue
        after = latest_steps(seen, at)[0] - patients
        sides = np.stack([after - 1, after])
        own = (sides >= seen.starts[patients]) & (sides < seen.starts[patients + 1])
        sides = sides.clip(0, len(residuals) - 1)
        gaps = np.abs(time_scale.in_gaps(seen.times[sides]) - time_scale.in_gaps(at.times))
        near = own * strength * np.exp(-gaps / lifetime)
        mutual = near[0] * near[1] / strength
        filled[:, position] += ((near - mutual * near[::-1]) * residuals[sides]).sum(axis=0) / (1 - mutual**2)
    return filled


def _residuals(network: Network, inputs: Cohort, z: Floats) -> Iterator[tuple[int, Timeline, Floats]]:
    """For each real column: its place among the filled ones, when it was observed, and how far from the decoder."""
    slots = network.design.slots["visits"]
    starts, times = inputs.timeline
    expected = decoded(network, "visits", z, inputs.timeline)
    for position, column in enumerate(np.flatnonzero(slots.kinds != PRESENCE).tolist()):
        if slots.kinds[column] == NUMBER and not slots.sparse[column]:
            rows, values = inputs.visits.stored(column)
            yield position, Timeline(np.searchsorted(rows, starts), times[rows]), values - expected[rows, position]
