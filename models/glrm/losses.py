"""Every loss: its formula, its options, and the columns that it suits.

A formula takes the model's value `u`, the observed value `a` and three options. It returns the loss, its slope in `u`,
and a curvature: the second derivative or, where that would send a Newton step too far, something larger.
To add a loss, write its formula, give it a branch in `evaluate`, describe it in a class and list that in `AnyLoss`.
"""

import math
from enum import IntEnum
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import expit, logit

from models.data.table import Column, ColumnType
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import inlined, scalar, vector_kernel
from models.numerics.series import exp, log1p
from models.params import Params

Terms = tuple[float, float, float]
Options = tuple[float, float, float]

_LARGEST_LOG_RATE = 50.0


@scalar
def quadratic(u: float, a: float, _: Options) -> Terms:
    return (u - a) ** 2 / 2, u - a, 1.0


@scalar
def huber(u: float, a: float, options: Options) -> Terms:
    threshold = options[0]
    slope = min(max(u - a, -threshold), threshold)
    return slope * (u - a - slope / 2), slope, threshold / max(abs(u - a), threshold)


@scalar
def pinball(u: float, a: float, options: Options) -> Terms:
    """Costs `under` for each unit below `a` and `over` for each above, with the corner rounded over `width`."""
    under, over, width = options
    loss, slope, curvature = huber(u, a, (width, 0.0, 0.0))
    steepness, tilt = (over + under) / (2 * width), (over - under) / 2
    return steepness * (loss + width**2 / 2) + tilt * (u - a), steepness * slope + tilt, steepness * curvature


@scalar
def binomial(u: float, a: float, options: Options) -> Terms:
    """`a` successes in some trials, at the log odds `u`."""
    trials, odds = options[0], exp(-abs(u))
    likelier = 1 / (1 + odds)
    chance = likelier if u > 0 else odds * likelier
    return trials * (max(u, 0.0) + log1p(odds)) - a * u, trials * chance - a, trials * odds * likelier**2


@scalar
def ramp(z: float, width: float) -> Terms:
    """max(z, 0), rounded as a logistic loss is. Along the straight part the curvature aims a step at the corner."""
    loss, slope, curvature = binomial(z / width, 0.0, (1.0, 0.0, 0.0))
    return width * loss, slope, max(curvature / width, slope / (1 + abs(z)))


@scalar
def hinge(u: float, a: float, options: Options) -> Terms:
    """`yes` max(1 - u, 0) where a = 1, and `no` max(1 + u, 0) where a = 0."""
    yes, no, width = options[0] * a, options[1] * (1 - a), options[2]
    low, high = ramp(1 - u, width), ramp(1 + u, width)
    return yes * low[0] + no * high[0], no * high[1] - yes * low[1], yes * low[2] + no * high[2]


@scalar
def poisson(u: float, a: float, _: Options) -> Terms:
    """A count `a` at the log rate `u`. Far beyond any real count the rate goes on as a line, and so stays finite."""
    rate = exp(min(u, _LARGEST_LOG_RATE))
    return rate * (1 + max(u - _LARGEST_LOG_RATE, 0.0)) - a * u, rate - a, rate


@scalar
def periodic(u: float, a: float, _: Options) -> Terms:
    """`u` is in radians and `a` in turns."""
    angle = (u - 2 * math.pi * a + math.pi) % (2 * math.pi) - math.pi
    return 1 - math.cos(angle), math.sin(angle), math.sin(angle) / angle if angle else 1.0


class Formula(IntEnum):
    QUADRATIC, HUBER, PINBALL, HINGE, BINOMIAL, POISSON, PERIODIC = range(7)


class Runs(NamedTuple):
    """Neighbouring columns of the matrix that share a formula and its options."""

    starts: Ints  # (runs + 1)
    formulas: Ints  # (runs)
    options: Floats  # (runs, 3)


@inlined
def _apply(formula, cells, options) -> None:  # type: ignore[no-untyped-def]
    u, values, weights, scales, losses, slopes, curvatures = cells
    for j in range(len(u)):
        loss, slope, curvature = formula(u[j], np.float64(values[j]), options)
        weight = weights[j] * scales[j]
        losses[j], slopes[j], curvatures[j] = weight * loss, weight * slope, weight * curvature


@vector_kernel
def evaluate(runs: Runs, u: Floats, values: Floats, weights: Floats, scales: Floats, terms: tuple[Floats, ...]) -> None:
    """Fill `terms` with one row's weighted losses, slopes and curvatures."""
    for run, formula in enumerate(runs.formulas):
        j = slice(runs.starts[run], runs.starts[run + 1])
        cells = u[j], values[j], weights[j], scales[j], terms[0][j], terms[1][j], terms[2][j]
        options = runs.options[run, 0], runs.options[run, 1], runs.options[run, 2]
        if formula == Formula.QUADRATIC:
            _apply(quadratic, cells, options)
        elif formula == Formula.HUBER:
            _apply(huber, cells, options)
        elif formula == Formula.PINBALL:
            _apply(pinball, cells, options)
        elif formula == Formula.HINGE:
            _apply(hinge, cells, options)
        elif formula == Formula.BINOMIAL:
            _apply(binomial, cells, options)
        elif formula == Formula.POISSON:
            _apply(poisson, cells, options)
        elif formula == Formula.PERIODIC:
            _apply(periodic, cells, options)


class Coding(IntEnum):
    """What the matrix holds for a column."""

    VALUE = 0
    FLAG = 1  # the value, cut off at 1
    ONE_HOT = 2  # for each level: is it this one?
    CHOICES = 3  # for each level but the last: is it this one, given that it is no earlier one?


class Dispersion(NamedTuple):
    """How a column varies around its offset."""

    scale: Floats  # one over twice its mean loss: for the quadratic loss, one over its variance
    precision: Floats  # its curvature over its squared slope: 1 where a likelihood predicts its variance
    gain: float  # one over `least_noise`


Smoothing = Annotated[float, Field(ge=1e-3, le=1, description="About how far from a corner the loss is rounded.")]
_NUMBERS: tuple[ColumnType, ...] = ("real", "ordinal", "count", "code")
_YES_OR_NO: tuple[ColumnType, ...] = ("boolean", "epistemic", "code", "categorical")


class Loss(Params):
    formula: ClassVar[Formula]
    suits: ClassVar[tuple[ColumnType, ...]] = _NUMBERS
    flags: ClassVar[bool] = False  # takes only values from 0 to 1

    def options(self, column: Column) -> Options:
        return 0, 0, 0

    def coding(self, column: Column) -> Coding:
        if column.type == "categorical":
            return Coding.ONE_HOT
        return Coding.FLAG if self.flags else Coding.VALUE

    def weights(self, column: Column, spread: Dispersion) -> tuple[Floats, Floats]:
        """Under the marginal objective: the weight at first, and what it may grow to as factors explain the column."""
        return spread.scale, spread.scale * spread.gain

    def predict(self, u: Floats, options: Options) -> Floats:
        """The value, rate or chance that `u` stands for."""
        return u

    def link(self, a: Floats, options: Options) -> Floats:
        """The `u` that fits `a` best."""
        return a

    def average(self, a: Floats, weights: Floats) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", a, weights, dtype=float) / weights.sum(0, float).clip(1e-12))


class Quadratic(Loss):
    name: Literal["quadratic"] = "quadratic"
    formula, suits = Formula.QUADRATIC, (*_NUMBERS, *_YES_OR_NO, "periodic")


class Huber(Loss):
    name: Literal["huber"] = "huber"
    threshold: float = Field(1, ge=1e-3, le=1e3, description="The error beyond which the loss grows as a line.")
    formula = Formula.HUBER

    def options(self, column: Column) -> Options:
        return self.threshold, 0, 0


class L1(Loss):
    name: Literal["l1"] = "l1"
    smoothing: Smoothing = 0.05
    formula = Formula.PINBALL

    def options(self, column: Column) -> Options:
        return 1, 1, self.smoothing


class Quantile(Loss):
    name: Literal["quantile"] = "quantile"
    quantile: float = Field(0.5, ge=0.01, le=0.99, description="The share of values that the model should lie above.")
    smoothing: Smoothing = 0.05
    formula = Formula.PINBALL

    def options(self, column: Column) -> Options:
        return self.quantile, 1 - self.quantile, self.smoothing


class Hinge(Loss):
    name: Literal["hinge"] = "hinge"
    smoothing: Smoothing = 0.05
    formula, suits, flags = Formula.HINGE, _YES_OR_NO, True

    def options(self, column: Column) -> Options:
        return 1, 1, self.smoothing

    def weights(self, column: Column, spread: Dispersion) -> tuple[Floats, Floats]:
        weight = np.minimum(spread.precision, 1 / self.smoothing)
        return weight, weight

    def predict(self, u: Floats, options: Options) -> Floats:
        """A hinge gives no chance. This score is above one half where a yes would have the lesser loss."""
        yes, no, width = options
        if_yes, if_no = yes * np.logaddexp(0, (1 - u) / width), no * np.logaddexp(0, (1 + u) / width)
        return np.asarray(if_no / (if_yes + if_no))

    def link(self, a: Floats, options: Options) -> Floats:
        """Just past the corner of the answer that weighs more. Setting the slope to 0 gives a quadratic equation."""
        yes, no, width = options
        log_odds = _log_odds(a) + math.log(yes / no)
        lead = np.expm1(np.abs(log_odds))
        root = (lead + np.sqrt(lead**2 + 4 * (lead + 1) * math.exp(-2 / width))) / 2
        return np.asarray(np.sign(log_odds) * (1 + width * np.log(root + 1e-300)))


class Epistemic(Hinge):
    name: Literal["epistemic"] = "epistemic"  # type: ignore[assignment]
    yes_weight: float = Field(4, ge=1e-3, le=1e3, description="The cost of missing a recorded yes.")
    no_weight: float = Field(1, ge=1e-3, le=1e3, description="The cost of contradicting a no, which is less certain.")

    def options(self, column: Column) -> Options:
        return self.yes_weight, self.no_weight, self.smoothing


class _Likelihood(Loss):
    def weights(self, column: Column, spread: Dispersion) -> tuple[Floats, Floats]:
        """1, unless grades or counts vary so much more than the likelihood expects that they would rule the fit."""
        weight = np.minimum(spread.precision * spread.gain, 1)
        return weight, weight


class _Odds(_Likelihood):
    formula = Formula.BINOMIAL

    def options(self, column: Column) -> Options:
        return 1, 0, 0

    def predict(self, u: Floats, options: Options) -> Floats:
        return np.asarray(options[0] * expit(u))

    def link(self, a: Floats, options: Options) -> Floats:
        return _log_odds(a / options[0])


class Logistic(_Odds):
    name: Literal["logistic"] = "logistic"
    suits, flags = _YES_OR_NO, True


class Categorical(_Odds):
    name: Literal["categorical"] = "categorical"
    suits = ("categorical", "ordinal")

    def coding(self, column: Column) -> Coding:
        return Coding.CHOICES

    def weights(self, column: Column, spread: Dispersion) -> tuple[Floats, Floats]:
        """With the whole gain, a category would come to explain itself. One of two levels is a flag, and has none."""
        weight, _ = super().weights(column, spread)
        return weight, weight * (math.sqrt(spread.gain) if len(column.levels) > 2 else 1)


class Ordinal(_Odds):
    name: Literal["ordinal"] = "ordinal"
    suits = ("ordinal",)

    def options(self, column: Column) -> Options:
        return max(len(column.levels) - 1, 1), 0, 0


class Poisson(_Likelihood):
    name: Literal["poisson"] = "poisson"
    formula, suits = Formula.POISSON, ("count", "code", "ordinal", "boolean", "epistemic")

    def predict(self, u: Floats, options: Options) -> Floats:
        return np.exp(np.minimum(u, _LARGEST_LOG_RATE))

    def link(self, a: Floats, options: Options) -> Floats:
        return np.log(np.maximum(a, 1e-6))


class Periodic(Loss):
    name: Literal["periodic"] = "periodic"
    formula, suits = Formula.PERIODIC, ("periodic",)

    def predict(self, u: Floats, options: Options) -> Floats:
        return u / (2 * math.pi)

    def link(self, a: Floats, options: Options) -> Floats:
        return 2 * math.pi * a

    def average(self, a: Floats, weights: Floats) -> Floats:
        return np.asarray(np.angle((weights * np.exp(2j * math.pi * a)).sum(0, complex)) / (2 * math.pi))


def _log_odds(share: Floats) -> Floats:
    return np.asarray(logit(np.clip(share, 1e-6, 1 - 1e-6)))


def spelled_out(choice: object) -> object:
    """A bare name stands for that choice with its default options."""
    return {"name": choice} if isinstance(choice, str) else choice


AnyLoss = Annotated[
    Quadratic | Huber | L1 | Quantile | Hinge | Epistemic | Logistic | Categorical | Ordinal | Poisson | Periodic,
    Field(discriminator="name"),
    BeforeValidator(spelled_out),
]
