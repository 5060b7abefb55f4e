"""Penalties and constraints on a patient's row of X, or on a column of Y."""

import math
from enum import IntEnum
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from models.glrm.losses import spelled_out
from models.numerics.arrays import Floats
from models.numerics.jit import in_place_kernel, vector_kernel
from models.params import Params

_DEGREES_OF_FREEDOM = 1.0  # of the `student` prior


class Kind(IntEnum):
    NONE, QUADRATIC, L1, NON_NEGATIVE, K_SPARSE, ONE_HOT, SIMPLEX, STUDENT = range(8)


class Penalty(NamedTuple):
    """A regularizer as kernels take it."""

    kind: int
    weight: float
    k: int


class Regularizer(Params):
    name: Literal["none", "quadratic", "l1", "non_negative", "k_sparse", "one_hot", "simplex", "student"]
    weight: float | None = Field(None, gt=0, le=1e9, description="In place of `penalty`; not for a constraint.")
    k: int | None = Field(None, ge=1, le=256, description="For `k_sparse`: how many entries may differ from zero.")

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.weight is not None and not self.weighted:
            raise ValueError("only the `quadratic`, `l1` and `student` regularizers take a `weight`")
        if (self.k is None) == (self.name == "k_sparse"):
            raise ValueError("the `k_sparse` regularizer needs `k`, and no other takes it")
        return self

    @property
    def weighted(self) -> bool:
        return self.name in ("quadratic", "l1", "student")

    def at(self, penalty: float) -> Penalty:
        weight = float(self.weight or penalty) if self.weighted else 0.0
        kind = Kind.NONE if self.weighted and not weight else Kind[self.name.upper()]
        return Penalty(int(kind), weight, self.k or 0)


AnyRegularizer = Annotated[Regularizer, BeforeValidator(spelled_out)]


@in_place_kernel
def penalty_value(penalty: Penalty, x: Floats) -> float:
    """A constraint costs nothing, as `prox` has already met it."""
    total = 0.0
    for entry in x:
        total += abs(entry) if penalty.kind == Kind.L1 else entry * entry / 2
    if penalty.kind == Kind.STUDENT:
        tails = len(x) + _DEGREES_OF_FREEDOM
        return tails / 2 * math.log1p(2 * penalty.weight * total / tails)
    return penalty.weight * total


@in_place_kernel
def ridge_weight(penalty: Penalty, x: Floats) -> float:
    """The weight of the quadratic penalty that touches this one at `x` and lies nowhere below it.

    Student's prior holds a small `x` firmly and a large one loosely, which silences the columns that are only noise.
    """
    if penalty.kind != Kind.STUDENT:
        return penalty.weight
    squares = 0.0
    for entry in x:
        squares += entry * entry
    return penalty.weight / (1 + penalty.weight * squares / (len(x) + _DEGREES_OF_FREEDOM))


@vector_kernel
def prox(penalty: Penalty, x: Floats, step: float) -> None:
    """Move `x` to the z that minimises step r(z) + |z - x|² / 2. `student` takes Newton steps, and has none."""
    shrinkage = step * penalty.weight
    threshold = _simplex_threshold(x) if penalty.kind == Kind.SIMPLEX else 0.0
    largest = x.argmax() if penalty.kind == Kind.ONE_HOT else 0
    for a in range(len(x)):
        if penalty.kind == Kind.QUADRATIC:
            x[a] /= 1 + shrinkage
        elif penalty.kind == Kind.L1:
            x[a] -= min(max(x[a], -shrinkage), shrinkage)
        elif penalty.kind == Kind.NON_NEGATIVE or penalty.kind == Kind.SIMPLEX:
            x[a] = max(x[a] - threshold, 0.0)
        elif penalty.kind == Kind.ONE_HOT:
            x[a] = 1.0 if a == largest else 0.0
    if penalty.kind == Kind.K_SPARSE:
        _keep_largest(x, penalty.k)


@in_place_kernel
def _keep_largest(x: Floats, k: int) -> None:
    for a in range(len(x)):
        larger = 0
        for b in range(len(x)):
            if abs(x[b]) > abs(x[a]) or (abs(x[b]) == abs(x[a]) and b < a):
                larger += 1
        if larger >= k:
            x[a] = 0.0


@in_place_kernel
def _simplex_threshold(x: Floats) -> float:
    """The level above which the entries add up to 1. Each round drops those that lie below the last round's level."""
    threshold = -np.inf
    while True:
        total, count = -1.0, 0
        for entry in x:
            if entry > threshold:
                total += entry
                count += 1
        if count == 0 or not total / count > threshold:
            return threshold
        threshold = total / count
