"""A mixture is surer of itself than it should be, by as much as mixtures fitted to other patients disagree with it."""

import numpy as np

from models.subtypes.scores import Scores

_MOST_SOFTENING = 3.0


def fit_softening(pairs: list[tuple[Scores, Scores]]) -> float:
    """What deviances are divided by, so that the mean confidence is the probability that rivals give the answers.

    Each pair has the model's scores and a rival's, for patients that the rival did not see.
    """
    from scipy.optimize import brentq, linear_sum_assignment  # slow to import, and lookups do not need them

    agreed = 0.0
    for own, rival in pairs:
        shared = np.eye(own.deviances.shape[1])[own.labels].T @ rival.probabilities
        agreed += shared[linear_sum_assignment(shared, maximize=True)].sum()
    scores = Scores.concatenate([own for own, _ in pairs])

    def excess(softening: float) -> float:
        return float(scores.softened(softening).confidence.sum() - agreed)

    if excess(1) <= 0:
        return 1.0
    return _MOST_SOFTENING if excess(_MOST_SOFTENING) >= 0 else float(brentq(excess, 1, _MOST_SOFTENING))
