"""What both methods offer, so that clustering, lookup and storage are written once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

from models.data.cohort import Cohort, Timeline
from models.data.table import Column
from models.data.targets import Target
from models.numerics.arrays import Floats
from models.params import MethodParams
from models.saved import Saved

# Told the share of the work that is done, at least every second or so. It may raise, to cancel the work.
Progress = Callable[[float], None]


def part_of(progress: Progress, position: int, parts: int) -> Progress:
    return lambda done: progress((position + done) / parts)


class Encoding(NamedTuple):
    """With a covariance, each patient's embedding is a Gaussian posterior under a standard normal prior."""

    embedding: Floats  # (patients, dimensions), float64
    covariance: Floats | None = None  # (patients, dimensions, dimensions)


class Filled(NamedTuple):
    """The model's value for every cell, in the features' units. Code columns are left out."""

    records: Floats  # (patients, columns)
    visits: Floats  # (times, columns)


class Encoder(Protocol):
    """Cohorts come from `Features.transform`. A patient's results do not depend on who else is in the cohort."""

    @property
    def params(self) -> MethodParams:
        """As used: whatever the fit chose for itself is filled in."""

    @property
    def history(self) -> dict[str, Any]:
        """Loss curves and the trials behind each choice, as JSON."""

    @property
    def targets(self) -> tuple[tuple[Column, bool], ...]:
        """Each target's column, and whether it has a value at each visit."""

    @classmethod
    def fit(cls, inputs: Cohort, targets: Sequence[Target], params: Any, seed: int, progress: Progress) -> Self: ...

    def encode(self, inputs: Cohort) -> Encoding: ...

    def impute(self, inputs: Cohort, at: Timeline) -> Filled:
        """`at` may hold any times, also those between, before and after a patient's visits."""

    def predict(self, inputs: Cohort) -> list[Floats]:
        """For each target, (patients or visits, outputs): a number, the chance of a yes, or one for each level."""

    def save(self) -> Saved: ...

    @classmethod
    def load(cls, saved: Saved) -> Self: ...
