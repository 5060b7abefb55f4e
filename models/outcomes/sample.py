"""The patients of an analysis, and what may be shown of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.evidence.suppression import suppress_count, suppress_flags, suppress_parts, total
from models.evidence.variables import Variable
from models.numerics.arrays import Bools, Floats, Ints
from models.outcomes.findings import Estimate, Group
from models.outcomes.sampling import Sampling

TOO_FEW, TOO_FEW_IN_REFERENCE = Estimate(withheld="too few"), Estimate(withheld="too few in the reference")


class Sample(NamedTuple):
    subtypes: list[int]  # their numbers, the reference's first
    labels: Ints  # (patients): a place in `subtypes`
    correction: Floats | None  # the three-step method's weights for each label
    sampling: Sampling
    covariates: Sequence[Variable] = ()
    treatment: Variable | None = None  # the control is its first level
    floor: int = 1  # the fewest patients of a covariate's level
    least_shown: int = 1  # the fewest patients or events behind a figure

    def take(self, patients: Ints) -> "Sample":
        def taken(variable: Variable) -> Variable:
            return variable._replace(values=variable.values[patients])

        return self._replace(
            labels=self.labels[patients],
            sampling=self.sampling.take(patients),
            covariates=[taken(one) for one in self.covariates],
            treatment=self.treatment and taken(self.treatment),
        )

    @property
    def complete(self) -> Bools:
        """Those who have every covariate."""
        return np.asarray(~np.isnan(sum((one.values for one in self.covariates), np.zeros(len(self.labels)))))

    def group(self, members: Bools, events: Bools | None) -> Group:
        size, least = int(members.sum()), self.least_shown
        shown = suppress_flags(events[members], least) if events is not None and not 0 < size < least else None
        return Group(patients=suppress_count(size, least), events=shown)

    def arms(self, members: Bools, in_arm: Bools, events: Bools | None) -> list[Group]:
        """A subtype's totals are published, so one arm's counts would give away another's."""
        sizes = suppress_parts(in_arm[members].sum(axis=0), self.least_shown)
        groups = [self.group(members & own, events) for own in in_arm.T]
        is_shown = all(one.events and one.events.exact is not None for one in groups)
        return [
            Group(patients=size, events=one.events if is_shown else None)
            for size, one in zip(sizes, groups, strict=True)
        ]


def combined(groups: Sequence[Group]) -> Group:
    events = [one.events for one in groups if one.events]
    return Group(
        patients=total(one.patients for one in groups), events=total(events) if len(events) == len(groups) else None
    )
