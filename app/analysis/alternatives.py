"""A model's other good subtypings, as jobs that train them."""

from typing import Any

from pydantic import BaseModel, Field

from app.analysis.pipeline import Pipeline
from app.analysis.plan import Plan
from models.params import ViewName
from models.subtypes.alternatives import Alternative

# To follow "Patients are grouped".
GROUPED_BY: dict[ViewName, str] = {
    "encoder": "by their whole record, as the encoder sees it",
    "level": "by the level of their measurements",
    "change": "by how their measurements change from baseline",
    "swing": "by how much their measurements swing from visit to visit",
    "codes": "by which codes they ever have, whenever and however often",
    "course": "by the course that their markers take, at whatever stage",
}


class Offer(BaseModel):
    job: dict[str, Any] = Field(description="Post it to `/v1/jobs` to train this subtyping.")
    summary: str = Field(description="What sets it apart.")
    n_subtypes: int
    agreement: float = Field(description="The adjusted Rand index with this model's subtypes: 0 by chance, at most 1.")


def offers(pipeline: Pipeline, plan: Plan, dataset_id: str | None) -> list[Offer]:
    job = plan.model_dump(mode="json", exclude_defaults=True, exclude={"earlier_model"})
    job |= {"dataset_id": dataset_id} if dataset_id else {}
    job |= {"adjust_for": adjusted_for} if (adjusted_for := pipeline.model.features.adjusted_for) else {}
    return [
        Offer(
            job=job | {"n_subtypes": one.n_subtypes, "params": plan.params | {"view": one.view, "spread": one.spread}},
            summary=_summary(one, pipeline),
            n_subtypes=one.n_subtypes,
            agreement=one.agreement,
        )
        for one in pipeline.model.alternatives
    ]


def _summary(alternative: Alternative, pipeline: Pipeline) -> str:
    own = pipeline.model.view_name
    columns = ", ".join(pipeline.schema.labels.get(name, name) for name in alternative.columns)
    above_all = f" (above all {columns})" if columns else ""
    spreads = {"own": "but each subtype has a spread of its own", "shared": "but all subtypes share one spread"}
    contrast = spreads[alternative.spread] if alternative.view == own else f"and not {GROUPED_BY[own]}"
    return f"Patients are grouped {GROUPED_BY[alternative.view]}{above_all}, {contrast}."
