"""Encodings whose truth is known: exact posteriors of positions seen through Gaussian noise."""

import numpy as np

from models.encoder import Encoding
from models.subtypes.model_selection import choose
from models.subtypes.subtypes import Subtypes


def observe(positions, noise, rng):
    """`noise` is a variance: one for all, or one for each patient (a column) or cell."""
    noise = np.broadcast_to(noise, positions.shape)
    seen = positions + np.sqrt(noise) * rng.normal(size=positions.shape)
    return Encoding(seen / (1 + noise), (noise / (1 + noise))[:, :, None] * np.eye(positions.shape[1]))


def whitened(positions):
    """As an encoder with a standard normal prior would place them."""
    centred = positions - positions.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(centred.T)))
    return centred @ axes / np.sqrt(variances)


def planted(patients, rng, shares=(0.5, 0.3, 0.2), traits=2):
    """Positions and labels. Traits vary as much within a subtype as in the whole cohort."""
    labels = rng.choice(len(shares), patients, p=shares)
    corners = 10 * np.eye(len(shares))[labels, 1:]
    return whitened(
        np.pad(corners, ((0, 0), (0, traits))) + rng.normal(size=(patients, len(shares) - 1 + traits))
    ), labels


def fit(encoding, n_subtypes, clustering="mixture", seed=0, earlier=None):
    n_subtypes = n_subtypes or choose(encoding, np.random.default_rng(seed), lambda _: None).n_subtypes
    return Subtypes.fit(encoding, n_subtypes, clustering, seed, lambda _: None, earlier)


def random_covariances(patients, size, rng):
    """Posteriors' covariances in random directions, from wide to narrow."""
    loadings = rng.normal(size=(patients, size, size + 2)) * rng.lognormal(0, 0.5, (patients, 1, 1))
    return np.linalg.inv(np.eye(size) + loadings @ loadings.mT)
