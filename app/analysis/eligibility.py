"""Whom a job would train on, and why it would leave the others out."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from app.analysis.covariates import covariate_places
from app.analysis.grouping import map_for_job
from app.analysis.plan import Plan
from app.analysis.study import Grouping, frame_dataset, narrow_study
from app.ingest.codes.maps import CodeMap
from app.ingest.codes.rules import CodeRules
from models.data.cohort import Cohort
from models.data.features import has_data
from models.data.study_frame import CRITERIA, Criterion, Frame
from models.errors import ModelError
from models.evidence.findings import Count
from models.evidence.suppression import suppress_parts
from models.numerics.arrays import Bools

Reason = Criterion | Literal["no_data"]
REASONS: tuple[Reason, ...] = (*CRITERIA, "no_data")


class Exclusion(BaseModel):
    reason: Reason = Field(description="A criterion of the frame, or `no_data`: eligible, but with no input to read.")
    text: str = Field(description="The same in words.")
    patients: Count


class Eligibility(BaseModel):
    n_patients: int = Field(description="In the dataset, or in the sample of it that training takes.")
    sampled_from: int | None = Field(default=None, description="For such a sample, all patients of the dataset.")
    included: Count = Field(description="Eligible, and with data.")
    excluded: list[Exclusion] = Field(description="Each patient counts once, under the first reason that holds.")
    n_inputs: int | None = Field(None, description="The columns and codes that are common enough to be used.")
    code_map: Grouping | None = None
    obstacle: str | None = Field(None, description="Why no model can be trained on these patients.")


def count_eligible(dataset: Cohort, plan: Plan, code_map: CodeMap | None, floor: int) -> Eligibility:
    """By the steps that training takes, so that it arrives at the same patients."""
    rules, adjust_for = CodeRules(map_for_job(code_map, plan, dataset), plan.frame), plan.adjust_for or []
    whole = frame_dataset(dataset, rules, adjust_for)
    try:
        study = narrow_study(dataset, whole, rules, floor, adjust_for)
        covariates = covariate_places(study.framed.inputs.records, adjust_for)
    except ModelError as error:
        flow = _flow(whole.framed.failed, np.ones(len(dataset), bool), plan.frame, floor)
        return flow.model_copy(update={"obstacle": str(error)})
    inputs = study.framed.inputs
    n_inputs = sum(column.role == "input" for column in inputs.records.columns + inputs.visits.columns)
    flow = _flow(study.framed.failed, _has_data_besides(inputs, covariates), plan.frame, floor)
    return flow.model_copy(update={"n_inputs": n_inputs, "code_map": study.grouping})


def _has_data_besides(inputs: Cohort, covariates: list[int]) -> Bools:
    """No encoder sees a covariate."""
    others = [place for place in range(len(inputs.records.columns)) if place not in covariates]
    return has_data(replace(inputs, records=inputs.records.select(others)) if covariates else inputs)


def _flow(failed: Bools, with_data: Bools, frame: Frame, floor: int) -> Eligibility:
    applies = np.column_stack([failed, ~with_data, np.ones(len(failed), bool)])
    counts = np.bincount(applies.argmax(axis=1), minlength=applies.shape[1])
    # A model tells how many it was trained on, so another exclusion hides a small one better than that count would.
    *excluded, included = suppress_parts(counts, floor, spare=int(counts[:-1].argmax()))
    return Eligibility(
        n_patients=len(failed),
        included=included,
        excluded=[
            Exclusion(reason=reason, text=describe_reason(reason, frame), patients=patients)
            for reason, patients in zip(REASONS, excluded, strict=True)
            if patients.at_most
        ],
    )


def describe_reason(reason: Reason, frame: Frame) -> str:
    times = f" {frame.min_required_codes} times" if frame.min_required_codes > 1 else ""
    return {
        "time_zero": "No time zero",
        "min_age": f"Younger than {frame.min_age or 0:g}, or of unknown age",
        "max_age": f"Older than {frame.max_age or 0:g}, or of unknown age",
        "required_codes": f"Required codes not recorded{times}",
        "min_visits": f"Fewer than {frame.min_visits} visits in the window",
        "min_values": f"Fewer than {frame.min_values} values in the window",
        "no_data": "No input that the model could read",
    }[reason]
