"""The patients of an analysis, and what may be shown of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.evidence.findings import Count
from models.evidence.suppression import (
    count_range,
    remainder,
    suppress_nested,
    suppress_total,
    suppress_within,
    total,
)
from models.evidence.variables import Variable
from models.numerics.arrays import Bools, Floats, Ints
from models.outcomes.findings import Estimate, Group
from models.outcomes.sampling import Sampling

TOO_FEW, TOO_FEW_IN_REFERENCE = Estimate(withheld="too few"), Estimate(withheld="too few in the reference")


class Enclosing(NamedTuple):
    """Published counts of the groups that a subtype's patients here are a part of, the largest first."""

    patients: tuple[int, ...] = ()
    events: tuple[int, ...] = ()  # in the last of those groups
    arms: tuple[int, ...] = ()  # the treatment's, in the whole subtype

    @property
    def spared(self) -> list[int]:
        """Those of each group who had no event."""
        sizes = self.patients[len(self.patients) - len(self.events) :]
        return [size - n_events for size, n_events in zip(sizes, self.events, strict=True)]


class Sample(NamedTuple):
    subtypes: list[int]  # their numbers, the reference's first
    labels: Ints  # (patients): a place in `subtypes`
    correction: Floats | None  # the three-step method's weights for each label
    sampling: Sampling
    covariates: Sequence[Variable] = ()
    treatment: Variable | None = None  # the control is its first level
    floor: int = 1  # the fewest patients of a covariate's level
    least_shown: int = 1  # the fewest patients or events behind a figure
    enclosing: Sequence[Enclosing] = ()  # for each label
    counted: Bools | None = None  # those who had a competing event whose number is published

    def take(self, patients: Ints) -> "Sample":
        def taken(variable: Variable) -> Variable:
            return variable._replace(values=variable.values[patients])

        return self._replace(
            labels=self.labels[patients],
            sampling=self.sampling.take(patients),
            covariates=[taken(one) for one in self.covariates],
            treatment=self.treatment and taken(self.treatment),
            counted=None if self.counted is None else self.counted[patients],
        )

    @property
    def complete(self) -> Bools:
        """Those who have every covariate."""
        return np.asarray(~np.isnan(sum((one.values for one in self.covariates), np.zeros(len(self.labels)))))

    @property
    def patients(self) -> Count:
        sizes = [self.group(label, None).patients for label in range(len(self.subtypes))]
        return suppress_total(sizes, len(self.labels), self.least_shown)

    def around(self, label: int) -> Enclosing:
        return self.enclosing[label] if self.enclosing else Enclosing()

    def published(self, events: Bools | None) -> "Sample":
        """For a part of these patients, once their own counts are shown."""
        enclosing = []
        for label in range(len(self.subtypes)):
            members, (sizes, n_events, arms) = self.labels == label, self.around(label)
            more = () if events is None else (int(events[members].sum()),)
            enclosing.append(Enclosing((*sizes, int(members.sum())), (*n_events, *more), arms))
        return self._replace(enclosing=enclosing)

    def group(self, label: int, events: Bools | None) -> Group:
        members, around = self.labels == label, self.around(label)
        size = int(members.sum())
        patients = self._nested(around.patients, size)
        shown = None if events is None else self._events(members, patients, events)
        if events is None or shown is None or shown.exact is None:
            return Group(patients=patients, events=shown)
        with_event, without = self._nested(around.events, shown.exact), self._nested(around.spared, size - shown.exact)
        if with_event.exact is None:
            # A range would tell the enclosing count, which may be hidden where everybody here had the event.
            return Group(patients=patients, events=None if shown.exact == size else with_event)
        if without.exact is None and patients.exact:
            return Group(patients=patients, events=remainder(size, without) if shown.exact else None)
        return Group(patients=patients, events=shown)

    def arms(self, label: int, in_arm: Bools, events: Bools | None) -> list[Group]:
        """They add up to their subtype's totals, so the largest hides what any other count does."""
        members, whole = self.labels == label, self.group(label, events)
        counts, before = in_arm[members].sum(axis=0).tolist(), self.around(label).arms
        sizes = [self._nested(before[arm : arm + 1], count) for arm, count in enumerate(counts)]
        exact = [arm for arm, size in enumerate(sizes) if size.exact]
        if exact:
            cover = max(exact, key=counts.__getitem__)
            others = total(sizes[:cover] + sizes[cover + 1 :])
            fewest, most = whole.patients.at_least - others.at_most, whole.patients.at_most - others.at_least
            sizes[cover] = count_range(max(fewest, 1), most)
        n_events = [
            None if events is None else self._events(members & own, shown, events)
            for own, shown in zip(in_arm.T, sizes, strict=True)
        ]
        is_shown = all(one and one.exact is not None for one in (whole.events, *n_events))
        return [
            Group(patients=shown, events=one if is_shown else None) for shown, one in zip(sizes, n_events, strict=True)
        ]

    def _nested(self, enclosing: Sequence[int], count: int) -> Count:
        return suppress_nested([*enclosing, count], self.least_shown)[-1]

    def _events(self, members: Bools, patients: Count, events: Bools) -> Count | None:
        """None if the patients are few, or those who had neither this event nor the one that is `counted`."""
        others = members if self.counted is None else members & ~events & ~self.counted
        if any(0 < group.sum() < self.least_shown for group in (members, others)):
            return None
        return suppress_within(events[members], patients, self.least_shown)


def combined(groups: Sequence[Group]) -> Group:
    events = [one.events for one in groups if one.events]
    return Group(
        patients=total(one.patients for one in groups), events=total(events) if len(events) == len(groups) else None
    )
