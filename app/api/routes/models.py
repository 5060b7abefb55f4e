"""Describing, exporting, importing and deleting models."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request, Response
from starlette.concurrency import run_in_threadpool

from app.analysis.assignment_table import CSV, PARQUET, write_table
from app.analysis.description import describe_inputs
from app.analysis.drift import Drift, measure_drift
from app.analysis.members import with_names
from app.api import examples
from app.api.dependencies import CodeMapId, Cursor, Db, Limit, ServedModel, StoredModel, database, services
from app.api.formats import accepted, with_tables
from app.api.openapi import example
from app.api.schemas import ModelInputs, ModelResponse, Models, SubtypeName, SubtypeNames
from app.api.serving.caches import FRESH_SECONDS
from app.api.serving.disclosures import disclosure_for
from app.errors import ConflictError
from app.store import audit_entries, models, reports
from app.store.database import Database
from app.store.rows import ModelRow
from models.glrm.factors import Factors

router = APIRouter(prefix="/v1/models", tags=["Models"])

_BINARY = "application/octet-stream"
_FILE = {"schema": {"type": "string", "format": "binary"}, "example": "(a safetensors file)"}


@router.get("", responses=example({"models": [examples.MODEL], "next": None}))
def list_models(db: Db, limit: Limit = 100, cursor: Cursor = None) -> Models:
    """Newest first."""
    rows, next_cursor = db.page(ModelRow, limit, cursor)
    return Models(models=[_show(db, row) for row in rows], next=next_cursor)


@router.get("/{model}", responses=example(examples.MODEL))
def read_model(row: StoredModel, request: Request, db: Db) -> ModelResponse:
    """`model` is an id or an alias, here and below."""
    shown = _show(db, row)
    if not request.state.caller.may("train"):
        about = models.about_of(row).for_sharing(services(request).settings.count_floor)
        shown.subtypes, shown.refit = about.subtypes, about.description.refit
    return shown


@router.get("/{model}/inputs", responses=example(examples.INPUTS))
async def read_inputs(model: str, request: Request, code_map_id: CodeMapId = None) -> ModelInputs:
    """What to send in a lookup, and which inputs a FHIR Bundle cannot fill yet."""
    served = await services(request).cache.get(database(request), model, code_map_id)
    inputs, coverage = describe_inputs(served.pipeline), served.translator.sources.coverage()
    if disclosure := await disclosure_for(request, served):
        inputs, coverage = disclosure.limit_inputs(inputs), coverage.among(disclosure.levels)
    return ModelInputs(**dict(inputs), **dict(coverage))


@router.get("/{model}/history", responses=example({"training_loss": [1.9, 1.4], "held_out_loss": [2.0, 1.6]}))
def read_history(served: ServedModel) -> dict[str, Any]:
    """Loss curves, and the trials behind whatever the job chose."""
    return served.pipeline.model.encoder.history


@router.get("/{model}/drift", responses=example(examples.DRIFT))
def read_drift(row: StoredModel, request: Request, db: Db, last: Limit = 1000) -> Drift:
    """How the `last` lookups differ from the training cohort, in their subtypes and in their flags."""
    if not row.subtypes:
        raise ConflictError("This model predicts targets and has no subtypes")
    services(request).trail.flush()
    sizes = [one.size_range.middle if one.size_range else one.size or 0 for one in models.about_of(row).subtypes]
    return measure_drift(sizes, audit_entries.recent_answers(db, row.id, last))


@router.get("/{model}/factors", responses=example(examples.FACTORS))
def read_factors(served: ServedModel) -> Factors:
    """For a GLRM: the latent features and each centroid in the original columns, and Ward's tree of the features."""
    model = served.pipeline.model
    if model.subtypes is None or not (factors := model.encoder.factors(model.subtypes.centroids, model.features)):
        raise ConflictError("Only a glrm model has factors")
    return factors


@router.get(
    "/{model}/members", response_class=Response, responses=with_tables({200: {"content": {}}}, examples.MEMBERS)
)
def read_members(row: StoredModel, request: Request, db: Db) -> Response:
    """The training cohort's subtypes, with their names and each probability. A patient with no data has none."""
    media_type = accepted(request, CSV, PARQUET)
    members = with_names(models.members(db, row), models.names_of(row))
    return Response(write_table(members, media_type), media_type=media_type)


@router.delete("/{model}/members", status_code=204)
def erase_members(row: StoredModel, db: Db) -> None:
    """Erase the list of training patients. The model goes on serving."""
    models.erase_members(db, row)


@router.put("/{model}/subtypes/{subtype}", responses=example(examples.MODEL))
def rename_subtype(
    row: StoredModel, subtype: int, given: Annotated[SubtypeName, Body(examples=[{"name": "Late flare"}])], db: Db
) -> ModelResponse:
    """Give a subtype a name of your own."""
    return rename_subtypes(row, SubtypeNames(names={subtype: given.name}), db)


@router.patch("/{model}/subtypes", responses=example(examples.MODEL))
def rename_subtypes(
    row: StoredModel, given: Annotated[SubtypeNames, Body(examples=[{"names": {"0": "Mild", "1": "Severe"}}])], db: Db
) -> ModelResponse:
    """Rename several subtypes: all of them, or none."""
    renamed = models.rename_subtypes(db, row.id, given.names)
    time.sleep(FRESH_SECONDS)
    return _show(db, renamed)


@router.delete("/{model}", status_code=204)
def delete_model(row: StoredModel, db: Db, force: bool = False) -> None:
    """Remove a model that no alias points to, with its members. An alias's previous model needs `force`."""
    models.delete(db, row.id, force)
    time.sleep(FRESH_SECONDS)


@router.get("/{model}/export", response_class=Response, responses={200: {"content": {_BINARY: _FILE}}})
def export_model(row: StoredModel, request: Request, db: Db) -> Response:
    """One file with the subtypes' names and the report's verdict, and no patient's row."""
    headers = {"Content-Disposition": f'attachment; filename="{row.id}.model"'}
    return Response(
        models.export_file(db, row, services(request).settings.count_floor), headers=headers, media_type=_BINARY
    )


@router.post(
    "",
    status_code=201,
    responses=example(examples.MODEL, 201),
    openapi_extra={"requestBody": {"required": True, "content": {_BINARY: _FILE}}},
)
async def import_model(request: Request, response: Response, db: Db) -> ModelResponse:
    """Store a file from an export or from `phenoserve fit`. It has no members and no report."""
    while not services(request).warmed_up.is_set():  # the import waits, so that its lookups need not
        await asyncio.sleep(0.05)
    row = await run_in_threadpool(models.import_file, db, await request.body())
    response.headers["Location"] = f"/v1/models/{row.id}"
    return _show(db, row)


def _show(db: Database, row: ModelRow) -> ModelResponse:
    return ModelResponse.model_validate(vars(row) | row.description | {"verdict": reports.verdict(db, row)})
