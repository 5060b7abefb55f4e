"""Every loss: its formula, its options, and the columns that it suits.

A formula takes the model's value `u`, the observed value `a` and three options. It returns the loss, its gradient in
`u`, and a curvature: the second derivative or, where that would send a Newton step too far, something larger.
A subclass of `Loss` that has a name is all that declares a loss: `AnyLoss` and `evaluate` are made from those.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Union

import numpy as np
from pydantic import BeforeValidator, Field
from scipy.special import expit, logit

from models.data.table import Column, ColumnType
from models.numerics.arrays import Floats, Ints
from models.numerics.jit import in_place_kernel, inlined, scalar
from models.numerics.simd import exp, log1p
from models.params import Params

Terms = tuple[float, float, float]
Options = tuple[float, float, float]
LOSS, GRADIENT, CURVATURE = range(3)  # positions in `Terms`

_LARGEST_LOG_RATE = 50.0


@scalar
def quadratic(u: float, a: float, _: Options) -> Terms:
    return (u - a) ** 2 / 2, u - a, 1.0


@scalar
def huber(u: float, a: float, options: Options) -> Terms:
    threshold = options[0]
    gradient = min(max(u - a, -threshold), threshold)
    return gradient * (u - a - gradient / 2), gradient, threshold / max(abs(u - a), threshold)


@scalar
def pinball(u: float, a: float, options: Options) -> Terms:
    """Costs `under` for each unit below `a` and `over` for each above, with the corner rounded over `width`."""
    under, over, width = options
    loss, gradient, curvature = huber(u, a, (width, 0.0, 0.0))
    steepness, tilt = (over + under) / (2 * width), (over - under) / 2
    return steepness * (loss + width**2 / 2) + tilt * (u - a), steepness * gradient + tilt, steepness * curvature


@scalar
def binomial(u: float, a: float, options: Options) -> Terms:
    """`a` successes in some trials, at the log odds `u`."""
    trials = options[0]
    odds = exp(-abs(u))
    likelier = 1 / (1 + odds)
    chance = likelier if u > 0 else odds * likelier
    return trials * (max(u, 0.0) + log1p(odds)) - a * u, trials * chance - a, trials * odds * likelier**2


@scalar
def ramp(z: float, width: float) -> Terms:
    """max(z, 0), rounded as a logistic loss is. Along the straight part the curvature aims a step at the corner."""
    loss, gradient, curvature = binomial(z / width, 0.0, (1.0, 0.0, 0.0))
    return width * loss, gradient, max(curvature / width, gradient / (1 + abs(z)))


@scalar
def hinge(u: float, a: float, options: Options) -> Terms:
    """`yes` max(1 - u, 0) where a = 1, and `no` max(1 + u, 0) where a = 0."""
    yes_weight, no_weight, width = options
    yes, no = yes_weight * a, no_weight * (1 - a)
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


class Coding(IntEnum):
    """What the matrix holds for a column."""

    VALUE = 0
    FLAG = 1  # the value, cut off at 1
    ONE_HOT = 2  # for each level: is it this one?
    CHOICES = 3  # for each level but the last: is it this one, given that it is no earlier one?


class Dispersion(NamedTuple):
    """How a column varies around its offset."""

    scale: Floats  # one over twice its mean loss: for the quadratic loss, one over its variance
    precision: Floats  # its curvature over its squared gradient: 1 where a likelihood predicts its variance
    gain: float  # one over `least_noise`


Smoothing = Annotated[float, Field(ge=1e-3, le=1, description="About how far from a corner the loss is rounded.")]
_NUMBERS: tuple[ColumnType, ...] = ("real", "ordinal", "count", "code")
_YES_OR_NO: tuple[ColumnType, ...] = ("boolean", "epistemic", "code", "categorical")


_LOSSES: list[type["Loss"]] = []


class Loss(Params):
    name: str
    formula: ClassVar[Any]  # one of the functions above
    suits: ClassVar[tuple[ColumnType, ...]] = _NUMBERS
    flags: ClassVar[bool] = False  # takes only values from 0 to 1

    @classmethod
    def __pydantic_init_subclass__(cls, **_: Any) -> None:
        if not cls.model_fields["name"].is_required():
            _LOSSES.append(cls)

    def options(self, column: Column) -> Options:
        return 0, 0, 0

    def coding(self, column: Column) -> Coding:
        if column.type == "categorical":
            return Coding.ONE_HOT
        return Coding.FLAG if self.flags else Coding.VALUE

    def weights(self, column: Column, dispersion: Dispersion) -> tuple[Floats, Floats]:
        """Under the marginal objective: the weight at first, and what it may grow to as factors explain the column."""
        return dispersion.scale, dispersion.scale * dispersion.gain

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
    formula = quadratic
    suits = (*_NUMBERS, *_YES_OR_NO, "periodic")


class Huber(Loss):
    name: Literal["huber"] = "huber"
    threshold: float = Field(1, ge=1e-3, le=1e3, description="The error beyond which the loss grows as a line.")
    formula = huber

    def options(self, column: Column) -> Options:
        return self.threshold, 0, 0


class L1(Loss):
    name: Literal["l1"] = "l1"
    smoothing: Smoothing = 0.05
    formula = pinball

    def options(self, column: Column) -> Options:
        return 1, 1, self.smoothing


class Quantile(Loss):
    name: Literal["quantile"] = "quantile"
    quantile: float = Field(0.5, ge=0.01, le=0.99, description="The share of values that the model should lie above.")
    smoothing: Smoothing = 0.05
    formula = pinball

    def options(self, column: Column) -> Options:
        return self.quantile, 1 - self.quantile, self.smoothing


class Hinge(Loss):
    name: Literal["hinge"] = "hinge"
    smoothing: Smoothing = 0.05
    formula = hinge
    suits = _YES_OR_NO
    flags = True

    def options(self, column: Column) -> Options:
        return 1, 1, self.smoothing

    def weights(self, column: Column, dispersion: Dispersion) -> tuple[Floats, Floats]:
        weight = np.minimum(dispersion.precision, 1 / self.smoothing)
        return weight, weight

    def predict(self, u: Floats, options: Options) -> Floats:
        """A hinge gives no chance. This score is above one half where a yes would have the lesser loss."""
        yes, no, width = options
        if_yes, if_no = yes * np.logaddexp(0, (1 - u) / width), no * np.logaddexp(0, (1 + u) / width)
        return np.asarray(if_no / (if_yes + if_no))

    def link(self, a: Floats, options: Options) -> Floats:
        """Just past the corner of the answer that weighs more. A gradient of 0 there is a quadratic equation."""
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
    def weights(self, column: Column, dispersion: Dispersion) -> tuple[Floats, Floats]:
        """1, unless grades or counts vary so much more than the likelihood expects that they would rule the fit."""
        weight = np.minimum(dispersion.precision * dispersion.gain, 1)
        return weight, weight


class _Odds(_Likelihood):
    formula = binomial

    def options(self, column: Column) -> Options:
        return 1, 0, 0

    def predict(self, u: Floats, options: Options) -> Floats:
        return np.asarray(options[0] * expit(u))

    def link(self, a: Floats, options: Options) -> Floats:
        return _log_odds(a / options[0])


class Logistic(_Odds):
    name: Literal["logistic"] = "logistic"
    suits = _YES_OR_NO
    flags = True


class Categorical(_Odds):
    name: Literal["categorical"] = "categorical"
    suits = ("categorical", "ordinal")

    def coding(self, column: Column) -> Coding:
        return Coding.CHOICES

    def weights(self, column: Column, dispersion: Dispersion) -> tuple[Floats, Floats]:
        """With the whole gain, a category would come to explain itself. One of two levels is a flag, and has none."""
        weight, _ = super().weights(column, dispersion)
        return weight, weight * (math.sqrt(dispersion.gain) if len(column.levels) > 2 else 1)


class Ordinal(_Odds):
    name: Literal["ordinal"] = "ordinal"
    suits = ("ordinal",)

    def options(self, column: Column) -> Options:
        return max(len(column.levels) - 1, 1), 0, 0


class Poisson(_Likelihood):
    name: Literal["poisson"] = "poisson"
    formula = poisson
    suits = ("count", "code", "ordinal", "boolean", "epistemic")

    def predict(self, u: Floats, options: Options) -> Floats:
        return np.exp(np.minimum(u, _LARGEST_LOG_RATE))

    def link(self, a: Floats, options: Options) -> Floats:
        return np.log(np.maximum(a, 1e-6))


class Periodic(Loss):
    name: Literal["periodic"] = "periodic"
    formula = periodic
    suits = ("periodic",)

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


if TYPE_CHECKING:
    AnyLoss = Loss
else:
    AnyLoss = Annotated[Union[*_LOSSES], Field(discriminator="name"), BeforeValidator(spelled_out)]

FORMULAS = list(dict.fromkeys(loss.formula for loss in _LOSSES))


class Runs(NamedTuple):
    """Neighbouring columns of the matrix that share a formula and its options."""

    starts: Ints  # (runs + 1)
    formulas: Ints  # (runs), into `FORMULAS`
    options: Floats  # (runs, 3)


def _branches(position: int) -> Callable[..., None]:
    """An `if` for each formula from `position` on. Each has a loop of its own, so that it is vectorised."""
    if position == len(FORMULAS):
        return inlined(lambda chosen, cells, options: None)
    formula, otherwise = FORMULAS[position], _branches(position + 1)

    @inlined
    def branch(chosen: int, cells: tuple[Floats, ...], options: Options) -> None:
        if chosen == position:
            u, values, weights, scales, losses, gradients, curvatures = cells
            for j in range(len(u)):
                loss, gradient, curvature = formula(u[j], np.float64(values[j]), options)
                weight = weights[j] * scales[j]
                losses[j], gradients[j], curvatures[j] = weight * loss, weight * gradient, weight * curvature
        else:
            otherwise(chosen, cells, options)

    return branch


_apply_formula = _branches(0)


@in_place_kernel
def evaluate(runs: Runs, u: Floats, values: Floats, weights: Floats, scales: Floats, terms: tuple[Floats, ...]) -> None:
    """Fill `terms` with one row's weighted losses, gradients and curvatures."""
    for run, formula in enumerate(runs.formulas):
        j = slice(runs.starts[run], runs.starts[run + 1])
        cells = u[j], values[j], weights[j], scales[j], terms[LOSS][j], terms[GRADIENT][j], terms[CURVATURE][j]
        _apply_formula(formula, cells, (runs.options[run, 0], runs.options[run, 1], runs.options[run, 2]))
