"""What predicts membership of a subtype: a multinomial logistic regression."""

import numpy as np

from models.outcomes.estimation import NOT_ESTIMABLE, Fit
from models.outcomes.findings import Estimate, Membership, MembershipEffect
from models.outcomes.regression import fit_multinomial
from models.outcomes.sample import TOO_FEW, TOO_FEW_IN_REFERENCE, Sample
from models.outcomes.terms import design_of, terms_of


def model_membership(sample: Sample) -> Membership | None:
    """The sample's covariates are the predictors. None if too few patients have them all, or none varies."""
    sample = sample.take(np.flatnonzero(sample.complete))
    labels, sampling, n_subtypes = sample.labels, sample.sampling, len(sample.subtypes)
    if len(labels) < 2 * sample.floor or not (terms := terms_of(sample.covariates, sample.floor)):
        return None
    design = design_of(terms, len(labels))
    assigned = fit_multinomial(np.eye(n_subtypes)[labels], design, sampling, sampling.is_survey)
    corrected = (
        None if sample.correction is None else fit_multinomial(sample.correction[labels], design, sampling, True)
    )

    effects = []
    for column, term in enumerate(terms):
        sizes = [np.bincount(labels[group], minlength=n_subtypes) for group in term.groups or (labels >= 0,)]
        is_small = np.min(sizes, axis=0) < sample.least_shown
        for label, subtype in enumerate(sample.subtypes[1:], 1):
            withheld = TOO_FEW if is_small[label] else TOO_FEW_IN_REFERENCE if is_small[0] else None
            place = (label - 1) * (len(terms) + 1) + column
            own, third = (withheld or _odds_ratio(fit, place, term.scale) for fit in (assigned, corrected))
            effects.append(
                MembershipEffect(
                    **dict(own),
                    name=term.name,
                    level=term.level,
                    against=term.against,
                    subtype=subtype,
                    corrected=third,
                )
            )
    return Membership(patients=sample.patients, effects=effects)


def _odds_ratio(fit: Fit | None, place: int, scale: float) -> Estimate:
    return fit.estimate(np.eye(len(fit.coefficients))[place], True, scale) if fit else NOT_ESTIMABLE
