"""What every method offers, so that clustering, lookup and storage are written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from models.data.cohort import Cohort, Timeline
from models.data.features import Features
from models.data.table import Column
from models.data.targets import Target
from models.numerics.arrays import Floats, Ints
from models.params import MethodParams
from models.saved import Saved

if TYPE_CHECKING:
    from models.glrm.factors import Factors

# Told the share of the work that is done, at least every second or so. It may raise, to cancel the work.
Progress = Callable[[float], None]


def part_of(progress: Progress, position: int, parts: int) -> Progress:
    return lambda done: progress((position + done) / parts)


class Encoding(NamedTuple):
    """With a covariance, each patient's embedding is a Gaussian posterior under a standard normal prior."""

    embedding: Floats  # (patients, dimensions), float64
    covariance: Floats | None = None  # (patients, dimensions, dimensions)

    @staticmethod
    def concatenate(parts: Sequence["Encoding"]) -> "Encoding":
        covariances = [part.covariance for part in parts if part.covariance is not None]
        embedding = np.concatenate([part.embedding for part in parts])
        return Encoding(embedding, np.concatenate(covariances) if covariances else None)

    def take(self, patients: Ints | slice) -> "Encoding":
        return Encoding(self.embedding[patients], None if self.covariance is None else self.covariance[patients])


class Filled(NamedTuple):
    """The model's value for every cell, in the features' units. Code columns are left out."""

    records: Floats  # (patients, columns)
    visits: Floats  # (times, columns)


class Encoder(ABC):
    """Cohorts come from `Features.transform`. A patient's results do not depend on who else is in the cohort."""

    label: ClassVar[str]  # the method's name on a page
    summary: ClassVar[str]  # for whoever chooses between methods
    params_type: ClassVar[type[MethodParams]]
    predicts_targets: ClassVar[bool] = False

    params: MethodParams  # as used: whatever the fit chose for itself is filled in
    description: str  # of what was fitted, to follow "Patients were encoded by" in the report
    history: dict[str, Any]  # as JSON; the report draws the curves under "loss", or the one under "objective"
    targets: tuple[tuple[Column, bool], ...] = ()  # each target's column, and whether it has a value at each visit

    @classmethod
    @abstractmethod
    def fit(cls, inputs: Cohort, targets: Sequence[Target], params: Any, seed: int, progress: Progress) -> Self: ...

    @classmethod
    @abstractmethod
    def untrained(cls, inputs: Cohort, targets: Sequence[Target]) -> Self:
        """For the warm-up: made at once, yet it runs every kernel that a fitted encoder would."""

    @abstractmethod
    def encode(self, inputs: Cohort) -> Encoding: ...

    @abstractmethod
    def impute(self, inputs: Cohort, at: Timeline) -> Filled:
        """`at` may hold any times, also those between, before and after a patient's visits."""

    def predict(self, inputs: Cohort) -> list[Floats]:
        """For each target, (patients or visits, outputs): a number, the chance of a yes, or one for each level."""
        return []

    def factors(self, centroids: Floats, features: Features) -> "Factors | None":
        """Where the embedding is linear: its axes and the centroids, in the original columns."""
        return None

    def errors_by_rank(self, inputs: Cohort, seed: int, progress: Progress) -> dict[str, Floats]:
        """For this model and its rivals, by name: rows of a rank and its errors on hidden and on seen cells."""
        return {}

    @abstractmethod
    def save(self) -> Saved: ...

    @classmethod
    @abstractmethod
    def load(cls, saved: Saved) -> Self: ...
