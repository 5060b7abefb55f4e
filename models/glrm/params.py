"""A low rank model's job parameters."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from models.data.table import ColumnType
from models.glrm.losses import AnyLoss
from models.glrm.regularizers import AnyRegularizer, Regularizer
from models.params import MethodParams

Rank = Annotated[int, Field(ge=1, le=64)]
Weight = Annotated[float, Field(ge=0, le=1e9)]
Start = Literal["svd", "kmeans++", "random"]


class GlrmParams(MethodParams):
    rank: Rank | None = Field(None, description="The number of latent features. Unset, it is chosen on held-out cells.")
    penalty: Weight | None = Field(
        None, description="The weight of the regularizers. Unset, it is chosen on held-out cells."
    )
    losses: dict[str, AnyLoss] = Field({}, description="A loss for a column, by name. It overrides `type_losses`.")
    type_losses: dict[ColumnType, AnyLoss] = Field({}, description="A loss for every column of a type.")
    x_regularizer: AnyRegularizer = Field(Regularizer(name="quadratic"), description="On each patient's row of X.")
    y_regularizer: AnyRegularizer | None = Field(
        None, description="On each column of Y. Unset, it is `student` under `marginal`, otherwise `quadratic`."
    )
    objective: Literal["marginal", "joint"] | None = Field(
        None,
        description="`joint` minimises over X and Y, as the paper does. `marginal` integrates X out under a standard "
        "normal prior and learns each column's noise. Unset, it is `marginal` where the regularizers allow that.",
    )
    start: Start | None = Field(
        None, description="The first guess at X. Unset, it is `kmeans++` for a one-hot or simplex X, otherwise `svd`."
    )
    offsets: bool = Field(True, description="Give each column an offset, outside the rank and the penalty.")
    scale_losses: bool = Field(True, description="Weigh each column's loss by its spread. Otherwise all weigh 1.")
    least_noise: float = Field(
        0.5,
        ge=0.01,
        le=1,
        description="Under `marginal`, the least share of a column's spread that counts as noise. "
        "Less imputes closely related columns better, but lets them rule the subtypes.",
    )
    max_sweeps: int = Field(100, ge=1, le=10_000, description="The most times that X and Y are each updated.")
    tolerance: float = Field(
        2e-5, ge=0, le=1, description="Stop when a sweep moves the objective by this share of the loss without factors."
    )
    time_bins: int | None = Field(
        None, ge=1, le=200, description="How many bins visits fall in, from time zero on. The last has no end."
    )
    bin_width: float | None = Field(
        None, gt=0, le=1e15, description="In the dataset's time unit. Unset, the bins span nearly all visits."
    )
    code_counts: Literal["per_visit", "per_bin"] = Field(
        "per_visit",
        description="`per_visit` models a code's rate at the visits that took place. `per_bin` models its plain count "
        "in each bin, as the paper does, and so also sees how much care a patient had, and when.",
    )
    max_codes: int = Field(2000, ge=1, le=100_000, description="Only this many of the commonest codes are used.")
    max_binned_codes: int = Field(
        300, ge=0, le=100_000, description="This many of the commonest codes get time bins; the rest get one count."
    )
    max_cells: int = Field(
        60_000_000,
        ge=1000,
        le=500_000_000,
        description="Y is fitted on a random sample of patients if their matrix would have more cells than this.",
    )

    @field_validator("losses")
    @classmethod
    def _check_names(cls, losses: dict[str, AnyLoss]) -> dict[str, AnyLoss]:
        if len({name.strip().casefold() for name in losses}) < len(losses):
            raise ValueError("two names differ only in case or outer spaces")
        return losses

    @model_validator(mode="after")
    def _check_choices(self) -> Self:
        if self.objective == "marginal" and not self._has_normal_prior:
            raise ValueError(
                "the `marginal` objective needs a `quadratic` regularizer on X with no weight of its own, "
                "and `student`, `quadratic` or `none` on Y"
            )
        for column_type, loss in self.type_losses.items():
            if column_type not in loss.suits:
                raise ValueError(f"the {loss.name} loss does not suit {column_type} columns")
        if self.x_regularizer.name == "student":
            raise ValueError("the `student` regularizer is for Y only")
        if self.penalty and not self.penalised:
            raise ValueError("`penalty` has no effect, as no regularizer takes its weight from it")
        return self

    @property
    def _has_normal_prior(self) -> bool:
        smooth_y = self.y_regularizer is None or self.y_regularizer.name in ("student", "quadratic", "none")
        return self.x_regularizer.name == "quadratic" and self.x_regularizer.weight is None and smooth_y

    @property
    def marginal(self) -> bool:
        """A penalty of 0 asks for a model without regularizers, which the prior on X would be."""
        return self.objective == "marginal" if self.objective else self._has_normal_prior and self.penalty != 0

    @property
    def on_y(self) -> Regularizer:
        return self.y_regularizer or Regularizer(name="student" if self.marginal else "quadratic")

    @property
    def penalised(self) -> bool:
        regularizers = [self.on_y] if self.marginal else [self.x_regularizer, self.on_y]
        return any(regularizer.weighted and regularizer.weight is None for regularizer in regularizers)


class CrossValidationParams(GlrmParams):
    ranks: tuple[Rank, ...] = Field((2, 4, 8, 16), min_length=1, max_length=64, description="The ranks to try.")
    penalties: tuple[Weight, ...] | None = Field(
        None, min_length=1, max_length=32, description="The penalties to try at each rank. Unset, 1, 8 and 64."
    )
    folds: int = Field(5, ge=2, le=20, description="Each observed cell is hidden in one of this many folds.")

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.rank is not None or self.penalty is not None:
            raise ValueError("cross-validation takes `ranks` and `penalties`, not `rank` or `penalty`")
        if any(self.penalties or ()) and not self.penalised:
            raise ValueError("`penalties` have no effect, as no regularizer takes its weight from them")
        return self
