"""What a job is asked to do."""

from typing import Annotated, Any, Literal

from pydantic import Field, GetPydanticSchema, StrictBool, StrictInt
from pydantic_core.core_schema import literal_schema

from app.analysis.outcomes_plan import OutcomesPlan, settled_outcomes
from app.errors import InputError
from app.ingest.codes.hierarchy import RollUp
from app.ingest.codes.icd import CodeKind
from app.ingest.dataset import Summary
from app.ingest.options import Name
from app.ingest.values.spelling import name_key
from app.validation import validate
from models.data.study_frame import AGE, Duration, Frame
from models.glrm.params import CrossValidationParams
from models.methods import METHODS, Method, encoder_class
from models.params import Params
from models.tlstm.params import CompareParams

JobKind = Literal["train", "compare", "cross_validate", "validate", "assign", "outcomes", "sensitivity"]
KnownMethod = Annotated[Method, GetPydanticSchema(lambda *_: literal_schema(list(METHODS)))]

_FIXED_METHODS: dict[JobKind, Method] = {"compare": "tlstm", "cross_validate": "glrm"}
_OWN_PARAMS: dict[JobKind, type[Params]] = {"compare": CompareParams, "cross_validate": CrossValidationParams}
_FITTING = {"method", "params", "frame", "code_map_id", "code_kind", "roll_up"}
_FIELDS: dict[JobKind, set[str]] = {
    "train": _FITTING | {"n_subtypes", "targets", "earlier_model", "adjust_for", "stages"},
    "compare": _FITTING | {"n_subtypes", "targets", "labels"},
    "cross_validate": _FITTING,
    "validate": {"model_id"},
    "assign": {"model_id"},
    "outcomes": {"model_id", *OutcomesPlan.model_fields},
    "sensitivity": {"model_id", "windows"},
}


class Plan(OutcomesPlan):
    kind: JobKind = "train"
    method: KnownMethod | None = Field(None, description="By default tlstm for visits or targets, and else glrm.")
    n_subtypes: Annotated[StrictInt, Field(ge=1, le=2**31)] | None = Field(
        None, description="Chosen by the job if absent; 1 then means that it found no subtypes."
    )
    seed: StrictInt = Field(0, ge=0, lt=2**32)
    params: dict[str, Any] = Field({}, description="Those of the method or kind of job. An unknown one is refused.")
    frame: Frame = Frame()
    targets: list[Name] = Field([], max_length=1000, description="Outcome columns to predict.")
    adjust_for: list[Name] | None = Field(
        None,
        max_length=20,
        description="Inputs, covariates or the site that subtypes are to be net of. If absent, the job looks past "
        "whichever its first subtypes only repeat; an empty list forbids that.",
    )
    stages: StrictBool = Field(
        False, description="Time zero is arbitrary: learn each subtype's course, and give each patient a `stage` on it."
    )
    labels: Name | None = Field(None, description="compare: the outcome column of true subtypes, for the Rand index.")
    code_map_id: Name | None = Field(None, description="Groups the codes. The model keeps it, and takes raw codes.")
    code_kind: CodeKind | None = Field(None, description="What codes without dx: or pr: before them are, for the map.")
    roll_up: RollUp | None = Field(None, description="Gathers ICD and ATC codes by their own hierarchy, with no map.")
    earlier_model: Name | None = Field(None, description="train: a model whose subtype numbers and names to keep.")
    model_id: Name | None = Field(None, description="For a job on a trained model: that model, or its alias.")
    windows: list[Duration] = Field(
        [], max_length=5, description="sensitivity: other values of `frame.end`. By default the job chooses them."
    )

    def typed_params(self) -> Any:
        shape = _OWN_PARAMS.get(self.kind) or encoder_class(self.method or "tlstm").params_type
        return validate(shape, self.params, "params")


def params_types() -> list[type[Params]]:
    return [*(encoder_class(method).params_type for method in METHODS), *_OWN_PARAMS.values()]


def settle(plan: Plan, dataset: Summary) -> Plan:
    """Check a plan against its dataset, choose the method, and spell columns as the dataset does."""
    for name in plan.model_dump(exclude_defaults=True).keys() - _FIELDS[plan.kind] - {"kind", "seed"}:
        raise InputError(f"{name}: a job of the kind {plan.kind} has no use for it")
    if "model_id" in _FIELDS[plan.kind]:
        if plan.model_id is None:
            raise InputError(f"model_id: a job of the kind {plan.kind} needs it")
        return plan.model_copy(update=settled_outcomes(plan, dataset)) if plan.kind == "outcomes" else plan
    has_visits = any(column.part == "visits" and column.role == "input" for column in dataset.columns)
    method = _FIXED_METHODS.get(plan.kind) or plan.method or ("tlstm" if has_visits or plan.targets else "glrm")
    if plan.method not in (None, method):
        raise InputError(f"method: a job of the kind {plan.kind} is for {method}")
    if plan.targets and not encoder_class(method).predicts_targets:
        able = " or ".join(name for name in METHODS if encoder_class(name).predicts_targets)
        raise InputError(f"targets: only the method {able} predicts targets")
    if plan.stages and not has_visits:
        raise InputError("stages: the dataset has no inputs at visits, and only repeated visits show a course")
    if plan.kind == "compare" and not (plan.targets or plan.labels):
        raise InputError("targets: a comparison needs `targets` to predict, or true `labels`")
    if plan.code_kind and not (plan.code_map_id or plan.roll_up):
        raise InputError("code_kind: has no use without `code_map_id` or `roll_up`")
    outcomes = {name_key(column.name): column.name for column in dataset.columns if column.role == "outcome"}

    def outcome(field: str, name: str) -> str:
        if name_key(name) not in outcomes:
            raise InputError(f"{field}: '{name}' is no outcome of the dataset; list it under `outcomes` at upload")
        return outcomes[name_key(name)]

    targets = list(dict.fromkeys(outcome("targets", name) for name in plan.targets))
    labels = plan.labels and outcome("labels", plan.labels)
    spellings = {name_key(column.name): column.name for column in dataset.columns}
    zero = plan.frame.zero_column
    frame = plan.frame.model_copy(update={"zero_column": zero and spellings.get(name_key(zero), zero)})
    if unknown := [name for name in plan.adjust_for or () if name_key(name) not in {*spellings, AGE}]:
        raise InputError(f"adjust_for: the dataset has no column '{unknown[0]}'")
    adjust_for = plan.adjust_for and sorted({spellings.get(name_key(name), AGE) for name in plan.adjust_for})
    settled = plan.model_copy(
        update={"method": method, "frame": frame, "targets": targets, "labels": labels, "adjust_for": adjust_for}
    )
    settled.typed_params()
    return settled
