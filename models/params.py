"""What every method's job parameters share."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from models.data.features import Scaling

Clustering = Literal["mixture", "kmeans", "ward"]
SummaryKind = Literal["level", "change", "swing", "codes"]
ViewName = Literal["encoder", SummaryKind, "course"]
Spread = Literal["shared", "own"]

# These decide the subtypes, and leave the encoder as it is.
SUBTYPE_PARAMS = ("clustering", "view", "spread")


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class MethodParams(Params):
    scaling: Scaling = Field(
        "normal_scores",
        description="How real columns are scaled: by rank to a normal curve, or `standard`, by mean and deviation.",
    )
    clustering: Clustering = Field("mixture", description="How patients are grouped once they are encoded.")
    view: ViewName | None = Field(
        None,
        description="What subtypes are sought in: the `encoder`'s embedding, the `level` of the measurements, their "
        "`change` from baseline, how much they `swing`, which `codes` a patient has, or the `course` that they are on "
        "at whatever stage. Unset, the records decide, but a job with targets, `kmeans` or `ward` takes the encoder.",
    )
    spread: Spread | None = Field(
        None,
        description="One `shared` spread for all subtypes, or for each its `own`. Unset, the records decide.",
    )

    @model_validator(mode="after")
    def _own_spreads_need_a_mixture(self) -> Self:
        if self.spread == "own" and self.clustering != "mixture":
            raise ValueError("`spread` can be `own` only where `clustering` is `mixture`")
        return self
