"""One outcome's model: subtypes against the reference, and a treatment's effect within each."""

from typing import NamedTuple, Self

import numpy as np

from models.numerics.arrays import Bools, Floats, Ints
from models.outcomes.cox import Cox
from models.outcomes.estimation import NOT_ESTIMABLE, Fit
from models.outcomes.findings import (
    Estimate,
    Interaction,
    Measure,
    OutcomeModel,
    ProportionalHazards,
    SubtypeEffect,
    SubtypeGroup,
    TermEffect,
    TreatmentBySubtype,
    TreatmentEffect,
)
from models.outcomes.follow_up import FollowUp
from models.outcomes.regression import fit_glm
from models.outcomes.sample import TOO_FEW, TOO_FEW_IN_REFERENCE, Sample, combined
from models.outcomes.terms import design_of, terms_of

_EVENTS_PER_COEFFICIENT = 10


class Outcome(NamedTuple):
    name: str
    measure: Measure
    values: Floats  # (patients): the measurement, or 0 or 1 for the event; NaN if unknown
    follow_up: FollowUp | None = None

    def take(self, patients: Ints) -> "Outcome":
        return self._replace(values=self.values[patients], follow_up=self.follow_up and self.follow_up.take(patients))

    @property
    def events(self) -> Bools | None:
        return None if self.measure == "difference" else self.values > 0

    def support(self, members: Bools) -> int:
        """The count that an estimate for these patients rests on, and would give away."""
        size = int(members.sum())
        if self.events is None:
            return size
        n_events = int(self.events[members].sum())
        return n_events if self.follow_up else min(n_events, size - n_events)


class _Regression:
    """Of an outcome on the subtypes. Its columns are `within`, the subtypes but the reference, and then `beside`."""

    def __init__(
        self, outcome: Outcome, sample: Sample, beside: Floats, within: Floats | None = None, corrected: bool = False
    ) -> None:
        """Each column of `within` gets a coefficient for each subtype."""
        self._outcome, self._sample, self._beside, self._within = outcome, sample, beside, within
        self._robust = corrected or sample.sampling.is_survey or outcome.measure == "difference"
        self._cox: Cox | None = None
        self._unit = (float(outcome.values.std()) or 1) if outcome.measure == "difference" else 1
        shares = sample.correction if corrected else np.eye(len(sample.subtypes))
        self.fit = self._solve(shares) if shares is not None and outcome.support(sample.labels >= 0) else None

    def spare_small_subtypes(self) -> Self:
        """A small subtype's negative weights can leave the correction without a solution. It then goes without."""
        shares, has_events = self._sample.correction, self._outcome.support(self._sample.labels >= 0)
        if self.fit is None and shares is not None and has_events:
            supports = [self._outcome.support(self._sample.labels == label) for label in range(len(shares))]
            for label in np.argsort(supports, kind="stable")[:-2]:
                shares = shares * (np.arange(len(shares)) != label)
                if fit := self._solve(shares):
                    self.fit = fit
                    break
        return self

    def _solve(self, shares: Floats) -> Fit | None:
        """`shares` says how much a patient with each label counts for each subtype."""
        outcome, labels, sampling = self._outcome, self._sample.labels, self._sample.sampling
        patients, subtypes = np.nonzero(shares[labels])
        if not len(patients):
            return None
        weights = sampling.weights[patients] * shares[labels[patients], subtypes]
        is_in = np.eye(len(shares))[subtypes]
        crossed = [] if self._within is None else [is_in * column[patients, None] for column in self._within.T]
        design = np.hstack([*crossed, is_in[:, 1:], self._beside[patients]])
        if outcome.follow_up:
            self._cox = Cox(outcome.follow_up, design, patients, weights)
            return self._cox.fit(sampling, self._robust)
        is_binary = outcome.measure == "odds_ratio"
        values = outcome.values if is_binary else (outcome.values - outcome.values.mean()) / self._unit
        return fit_glm(values, is_binary, design, patients, weights, sampling, self._robust)

    def estimate(self, column: int, scale: float = 1) -> Estimate:
        if self.fit is None:
            return NOT_ESTIMABLE
        contrast = np.eye(len(self.fit.coefficients))[column]
        return self.fit.estimate(contrast, self._outcome.measure != "difference", scale * self._unit)

    def test_zero(self, columns: Ints) -> float | None:
        return self.fit.test(np.eye(len(self.fit.coefficients))[columns]) if self.fit else None

    def test_equal(self, columns: Ints) -> float | None:
        """That the coefficients in each row of `columns` are the same."""
        if self.fit is None:
            return None
        picked = np.eye(len(self.fit.coefficients))[columns]
        return self.fit.test(np.diff(picked, axis=1).reshape(-1, len(self.fit.coefficients)))

    def test_proportional(self, of_subtypes: Ints) -> ProportionalHazards | None:
        if self._cox is None or self.fit is None:
            return None
        subtypes_p, global_p = (
            self._cox.test_proportional(self.fit, columns, self._sample.sampling, self._robust)
            for columns in (of_subtypes, np.arange(len(self.fit.coefficients)))
        )
        return ProportionalHazards(subtypes_p=subtypes_p, global_p=global_p)


def model_outcome(outcome: Outcome, sample: Sample) -> OutcomeModel | None:
    """Among those who have the outcome and every covariate. None if they are too few."""
    known = np.flatnonzero(~np.isnan(outcome.values) & sample.complete)
    if len(known) < 2 * sample.floor:
        return None
    outcome, sample = outcome.take(known), sample.take(known)
    terms = terms_of(sample.covariates, sample.floor)
    covariates = design_of(terms, len(known))
    adjusted = _Regression(outcome, sample, covariates)
    unadjusted = _Regression(outcome, sample, covariates[:, :0]) if terms else adjusted
    corrected = _Regression(outcome, sample, covariates, corrected=True).spare_small_subtypes()
    members = [sample.labels == label for label in range(len(sample.subtypes))]

    effects = []
    for column, subtype in enumerate(sample.subtypes[1:]):
        withheld = _withheld(outcome, sample, members[column + 1], members[0])
        own, plain, third = (withheld or one.estimate(column) for one in (adjusted, unadjusted, corrected))
        effects.append(SubtypeEffect(**dict(own), subtype=subtype, unadjusted=plain, corrected=third))
    of_covariates = []
    for column, term in enumerate(terms, len(effects)):
        groups = term.groups or (sample.labels >= 0,)
        own = TOO_FEW if _withheld(outcome, sample, *groups) else adjusted.estimate(column, term.scale)
        of_covariates.append(TermEffect(**dict(own), name=term.name, level=term.level, against=term.against))
    is_shown = any(one.estimate is not None for one in effects)
    return OutcomeModel(
        outcome=outcome.name,
        measure=outcome.measure,
        patients=sample.patients,
        groups=[
            SubtypeGroup(**dict(sample.group(label, outcome.events)), subtype=subtype)
            for label, subtype in enumerate(sample.subtypes)
        ],
        effects=effects,
        p=adjusted.test_zero(np.arange(len(effects))) if is_shown else None,
        covariates=of_covariates,
        few_events=outcome.support(sample.labels >= 0) < _EVENTS_PER_COEFFICIENT * (len(effects) + len(terms)),
        proportional_hazards=adjusted.test_proportional(np.arange(len(effects))) if is_shown else None,
        treatment=_treatment_by_subtype(outcome, sample.published(outcome.events)),
    )


def _withheld(outcome: Outcome, sample: Sample, own: Bools, reference: Bools | None = None) -> Estimate | None:
    if outcome.support(own) < sample.least_shown:
        return TOO_FEW
    return TOO_FEW_IN_REFERENCE if reference is not None and outcome.support(reference) < sample.least_shown else None


def _treatment_by_subtype(outcome: Outcome, sample: Sample) -> TreatmentBySubtype | None:
    if (treatment := sample.treatment) is None:
        return None
    known = np.flatnonzero(~np.isnan(treatment.values))
    if len(known) < 2 * sample.floor:
        return None
    outcome, sample = outcome.take(known), sample.take(known)
    control, *arms = treatment.levels
    in_arm = treatment.values[known, None] == np.arange(len(treatment.levels))
    treated, n_subtypes = in_arm[:, 1:].astype(float), len(sample.subtypes)
    covariates = design_of(terms_of(sample.covariates, sample.floor), len(known))
    by_subtype = [
        _Regression(outcome, sample, covariates, treated),
        _Regression(outcome, sample, covariates, treated, corrected=True).spare_small_subtypes(),
    ]
    overall = [_Regression(outcome, sample, np.hstack([treated, covariates]), None, one) for one in (False, True)]

    members: dict[int | None, Bools] = {subtype: sample.labels == k for k, subtype in enumerate(sample.subtypes)}
    counts = {subtype: sample.arms(k, in_arm, outcome.events) for k, subtype in enumerate(members)}
    counts[None], members[None] = [combined(own) for own in zip(*counts.values(), strict=True)], sample.labels >= 0

    def effect(subtype: int | None, arm: int, fits: list[_Regression], column: int) -> TreatmentEffect:
        groups = members[subtype] & in_arm[:, arm + 1], members[subtype] & in_arm[:, 0]
        own, corrected = (TOO_FEW if _withheld(outcome, sample, *groups) else one.estimate(column) for one in fits)
        given, controls = counts[subtype][arm + 1], counts[subtype][0]
        return TreatmentEffect(
            **dict(own), subtype=subtype, arm=arms[arm], treated=given, controls=controls, corrected=corrected
        )

    columns = np.arange(len(arms) * n_subtypes).reshape(len(arms), n_subtypes)
    effects = []
    for arm in range(len(arms)):
        for label in np.argsort(sample.subtypes).tolist():
            effects.append(effect(sample.subtypes[label], arm, by_subtype, columns[arm, label]))
        effects.append(effect(None, arm, overall, n_subtypes - 1 + arm))
    finite = [k for k in range(n_subtypes) if not any(by_subtype[0].estimate(one).withheld for one in columns[:, k])]
    p, corrected_p = (one.test_equal(columns[:, finite]) for one in by_subtype)
    interaction = Interaction(p=p, corrected_p=corrected_p, subtypes=sorted(sample.subtypes[k] for k in finite))
    return TreatmentBySubtype(control=control, effects=effects, interaction=interaction)
