"""Asking a model about new patients. These routes read their own bodies, to keep large ones off the event loop."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from app import limits
from app.analysis.assignment import Assignment, assign_cohort, assign_each, assign_parsed
from app.analysis.assignment_table import CSV, PARQUET, tabulate_assignments, write_table
from app.analysis.imputation import impute
from app.analysis.new_files import assign_in_order, read_files
from app.analysis.prediction import predict
from app.api import examples
from app.api.dependencies import noted_answers, noted_patients, serve_model
from app.api.formats import JSON, accepted, with_tables
from app.api.openapi import example, json_body, operation_id, upload_body
from app.api.schemas import Assignments, Batch, Patients, Predictions
from app.api.serving.bodies import Body, LargeBody, read_body
from app.api.serving.caches import Served
from app.api.serving.disclosures import disclosure_for
from app.api.serving.offload import Lane
from app.api.serving.replies import Reply, offload, respond, work_on
from app.api.uploads import Upload, receive_upload
from app.ehr.observation import to_observation
from app.errors import ForbiddenError, InputError, TooLargeError
from app.ingest.options import DatasetOptions
from app.ingest.schema.input_schema import ParsedPatient
from app.ingest.schema.patients import Patient
from app.ingest.standards.fhir.bundles import read_bundle, read_usual_bundle
from app.store import datasets
from app.validation import parse_json, validate


class _DirectRoute(APIRoute):
    """These routes take the model's name and the request. Solving dependencies for that would slow each lookup."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)  # which refuses it
        response: Response = await self.endpoint(scope["path_params"]["model"], Request(scope, receive))
        return await response(scope, receive, send)


router = APIRouter(
    prefix="/v1/models/{model}", tags=["Lookups"], route_class=_DirectRoute, generate_unique_id_function=operation_id
)

_FHIR = "application/fhir+json"
_SOME_PATIENTS = {"patients": [examples.PATIENT]}
# A lookup this small takes less time than handing it to a thread.
_QUICK_BYTES = 32_768
# A short body can ask for a long answer: each `{}` is a patient to assign, or a row to fill.
_LIGHT_ROWS, _LIGHT_CELLS = 2000, 20_000


_ASSIGN_BODY, _ASSIGN_ANSWER = json_body(Patient, examples.PATIENT), example(examples.ASSIGNMENT, 200, Assignment)
_ASSIGN_BODY["requestBody"]["content"][_FHIR] = {"schema": {"type": "object"}, "example": examples.BUNDLE}
_ASSIGN_ANSWER[200]["content"][_FHIR] = {"schema": {"type": "object"}, "example": examples.OBSERVATION}


@router.post("/assign", responses=_ASSIGN_ANSWER, openapi_extra=_ASSIGN_BODY)
async def assign_patient(model: str, request: Request) -> Response:
    """The subtype whose centroid is nearest. As `application/fhir+json`, this takes one patient's Bundle, read by
    the alias's map, and gives an Observation."""
    served, body = await serve_model(model, request), await read_body(request)
    headers = dict(reversed(request.scope["headers"]))  # the first of each name, in less time than `request.headers`
    gets_fhir = _FHIR.encode() in headers.get(b"content-type", b"").lower()
    wants_fhir = _FHIR.encode() in headers.get(b"accept", b"").lower()
    if isinstance(body, LargeBody) or len(body) > _QUICK_BYTES:
        return respond(request, await work_on(request, _assign_one, served, body, gets_fhir, wants_fhir))
    assignment = await served.batcher.assign(_read_patient(served, body, gets_fhir))
    return respond(request, _show_assignment(served, assignment, wants_fhir))


@router.post(
    "/assign-batch",
    responses=with_tables(example({"assignments": [examples.ASSIGNMENT]}, 200, Assignments), examples.ASSIGNMENTS_CSV),
    openapi_extra=upload_body({}, Batch, _SOME_PATIENTS),
)
async def assign_batch(model: str, request: Request) -> Response:
    """The same answers as for each patient alone. One who cannot be read is flagged `invalid`. Files are read as the
    training files were, and are not stored. `Accept` may ask for CSV or Parquet."""
    served, media_type = await serve_model(model, request), accepted(request, JSON, CSV, PARQUET)
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        async with receive_upload(request) as upload:
            held = await run_in_threadpool(upload.in_memory)
        # In a child process however small, since a file's size does not tell what it unpacks to.
        lane: Lane = "large" if held.likely_size() > limits.OTHER_BODY_BYTES else "lookups"
        return respond(request, await offload(request, lane, _assign_files, served, held, media_type))
    body = await read_body(request)
    heavy = _has_more_rows(body, _LIGHT_ROWS) or (isinstance(body, bytes) and b"dataset_id" in body)
    may_read = request.state.caller.may("train")
    return respond(request, await work_on(request, _assign_batch, served, body, may_read, media_type, heavy=heavy))


@router.post(
    "/impute", responses=example(_SOME_PATIENTS, 200, Patients), openapi_extra=json_body(Patients, _SOME_PATIENTS)
)
async def impute_patients(model: str, request: Request) -> Response:
    """The same patients, with each missing value filled in its column's own type."""
    served, body = await serve_model(model, request), await read_body(request)
    schema = served.pipeline.schema
    n_filled = sum(column.type != "code" for column in schema.records + schema.visits)
    heavy = _has_more_rows(body, min(_LIGHT_ROWS, _LIGHT_CELLS // max(n_filled, 1)))
    work = partial(impute, disclosure=await disclosure_for(request, served))
    return respond(request, await work_on(request, _for_patients, served, body, "patients", work, heavy=heavy))


@router.post(
    "/predict",
    responses=example(examples.PREDICTIONS, 200, Predictions),
    openapi_extra=json_body(Patients, _SOME_PATIENTS),
)
async def predict_targets(model: str, request: Request) -> Response:
    """The targets of a supervised model. At a visit, only the visits up to then are used."""
    served, body = await serve_model(model, request), await read_body(request)
    heavy = _has_more_rows(body, _LIGHT_ROWS)
    work = partial(predict, disclosure=await disclosure_for(request, served))
    return respond(request, await work_on(request, _for_patients, served, body, "predictions", work, heavy=heavy))


def _has_more_rows(body: Body, most: int) -> bool:
    """It errs towards yes. A large body is not searched."""
    return isinstance(body, LargeBody) or body.count(b"{") > most


def _read_patient(served: Served, body: bytes, is_fhir: bool) -> ParsedPatient:
    if not is_fhir and (decoded := served.pipeline.decoder.decode(body)):
        return decoded
    if b"resourceType" in body and (history := read_usual_bundle(body)):
        return served.translator.translate(history).patient
    sent = parse_json(body, "The body")
    if is_fhir or (isinstance(sent, dict) and "resourceType" in sent):
        return served.translator.translate(read_bundle(sent)).patient
    return served.pipeline.reader.parse_sent(sent)


def _show_assignment(served: Served, assignment: Assignment, as_fhir: bool) -> Reply:
    answer = to_observation(assignment, served.names) if as_fhir else assignment
    return Reply(to_json(answer), noted_answers([assignment]), _FHIR if as_fhir else JSON)


def _assign_one(served: Served, body: bytes, gets_fhir: bool, wants_fhir: bool) -> Reply:
    (assignment,) = assign_parsed(served.pipeline, served.id, [_read_patient(served, body, gets_fhir)])
    return _show_assignment(served, assignment, wants_fhir)


def _assign_batch(served: Served, body: bytes, may_read_datasets: bool, media_type: str) -> Reply:
    patients, dataset_id = _read_batch(served, body)
    if patients is not None and dataset_id is None:
        assignments = list(assign_each(served.pipeline, served.id, patients))
        noted = noted_answers(one for one in assignments if one["patient_id"] or "error" not in one)
    elif patients is None and dataset_id is not None:
        if not may_read_datasets:
            raise ForbiddenError("dataset_id: reading a stored dataset needs a key of the scope train")
        assignments = _assign_stored(served, dataset_id)
        noted = noted_answers({**one, "flags": None} for one in assignments)  # these are no drift
    else:
        raise InputError("body: send either `patients` or `dataset_id`")
    return Reply(_show_batch(served, assignments, media_type), noted, media_type)


def _read_batch(served: Served, body: bytes) -> tuple[Iterable[Any] | None, str | None]:
    if (patients := served.pipeline.decoder.decode_batch(body)) is not None:
        return patients, None
    batch = validate(Batch, parse_json(body, "The body"))
    return batch.patients, batch.dataset_id


def _assign_files(served: Served, upload: Upload, media_type: str) -> Reply:
    read = read_files(upload.files(), validate(DatasetOptions, upload.options, "options"), served.pipeline)
    _check_size(len(read.order))
    assignments = list(assign_in_order(served.pipeline, served.id, read))
    content = _show_batch(served, assignments, media_type, warnings=read.warnings)
    return Reply(content, noted_answers(assignments), media_type, {"Phenoserve-Warnings": str(len(read.warnings))})


def _show_batch(served: Served, assignments: list[Assignment], media_type: str, **more: Any) -> bytes:
    if media_type == JSON:
        return to_json({"assignments": assignments} | more)
    return write_table(tabulate_assignments(assignments, len(served.names)), media_type)


def _check_size(n_patients: int) -> None:
    if n_patients > limits.BATCH_PATIENTS:
        raise TooLargeError(f"For over {limits.BATCH_PATIENTS:,} patients, start a job of the kind assign")


def _assign_stored(served: Served, dataset_id: str) -> list[Assignment]:
    _check_size(datasets.ready(served.db, dataset_id)[1].n_patients)
    return list(assign_cohort(served.pipeline, served.id, datasets.stored(served.db, dataset_id).blocks()))


def _for_patients(served: Served, body: bytes, key: str, ask: Callable[..., Any]) -> Reply:
    patients = validate(Patients, parse_json(body, "The body")).patients
    noted = noted_patients(patient.get("id") for patient in patients)
    return Reply(to_json({key: ask(served.pipeline, patients)}), noted)
