"""What every method's job parameters share."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from models.data.features import Scaling

Clustering = Literal["mixture", "kmeans", "ward"]


class Params(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class MethodParams(Params):
    scaling: Scaling = Field(
        "normal_scores",
        description="How real columns are scaled: by rank to a normal curve, or `standard`, by mean and deviation.",
    )
    clustering: Clustering = Field("mixture", description="How patients are grouped once they are encoded.")
