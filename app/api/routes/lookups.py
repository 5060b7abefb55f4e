"""Asking a model about new patients. These routes read their own bodies, to keep large ones off the event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from functools import partial
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool

from app import limits
from app.analysis.assignment import Assignment, assign_cohort, assign_each, assign_parsed
from app.analysis.imputation import impute
from app.analysis.prediction import predict
from app.api import examples
from app.api.dependencies import database, note_answers, note_patients, serve_model
from app.api.openapi import example, json_body
from app.api.schemas import Assignments, Batch, Patients, Predictions
from app.api.serving.caches import Served
from app.ehr.observation import to_observation
from app.errors import InputError, TooLargeError
from app.ingest.schema.input_schema import ParsedPatient
from app.ingest.schema.patients import Patient
from app.ingest.standards.fhir.bundles import read_bundle
from app.store import datasets
from app.validation import parse_json, validate
from models.numerics.threads import Result


class _DirectRoute(APIRoute):
    """These routes take the model's name and the request. Solving dependencies for that would slow each lookup."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            response: Response = await self.endpoint(request.path_params["model"], request)
            return response

        return handle


router = APIRouter(prefix="/v1/models/{model}", tags=["Lookups"], route_class=_DirectRoute)

_JSON, _FHIR = "application/json", "application/fhir+json"
_SOME_PATIENTS = {"patients": [examples.PATIENT]}
# A lookup this small takes less time than handing it to a thread.
_QUICK_BYTES = 32_768
_LARGE_BODIES = asyncio.Semaphore(1)  # parsed, a body takes many times its size


_ASSIGN_BODY, _ASSIGN_ANSWER = json_body(Patient, examples.PATIENT), example(examples.ASSIGNMENT, 200, Assignment)
_ASSIGN_BODY["requestBody"]["content"][_FHIR] = {"schema": {"type": "object"}, "example": examples.BUNDLE}
_ASSIGN_ANSWER[200]["content"][_FHIR] = {"schema": {"type": "object"}, "example": examples.OBSERVATION}


@router.post("/assign", responses=_ASSIGN_ANSWER, openapi_extra=_ASSIGN_BODY)
async def assign_patient(model: str, request: Request) -> Response:
    """The subtype whose centroid is nearest. As `application/fhir+json`, this takes one patient's Bundle, read by
    the alias's map, and gives an Observation."""
    served, body = await serve_model(model, request), await request.body()
    gets_fhir, wants_fhir = (_FHIR in request.headers.get(name, "").lower() for name in ("content-type", "accept"))

    def read() -> ParsedPatient:
        sent = parse_json(body, "The body")
        if gets_fhir or (isinstance(sent, dict) and "resourceType" in sent):
            return served.translator.translate(read_bundle(sent)).patient
        return served.pipeline.reader.parse_sent(sent)

    if len(body) <= _QUICK_BYTES:
        assignment = await served.batcher.assign(read())
    else:
        (assignment,) = await _in_thread(body, lambda: assign_parsed(served.pipeline, served.id, [read()]))
    note_answers(request, [assignment])
    answer = to_observation(assignment, served.names) if wants_fhir else assignment
    return Response(to_json(answer), media_type=_FHIR if wants_fhir else _JSON)


@router.post(
    "/assign-batch",
    responses=example({"assignments": [examples.ASSIGNMENT]}, 200, Assignments),
    openapi_extra=json_body(Batch, _SOME_PATIENTS),
)
async def assign_batch(model: str, request: Request) -> Response:
    """The same answers as for each patient alone. One who cannot be read is flagged `invalid`."""

    def work(served: Served, sent: Any) -> Any:
        batch = validate(Batch, sent)
        if batch.patients is not None and batch.dataset_id is None:
            assignments = list(assign_each(served.pipeline, served.id, batch.patients))
            note_answers(request, (one for one in assignments if one["patient_id"] or "error" not in one))
        elif batch.patients is None and batch.dataset_id is not None:
            assignments = _assign_stored(request, served, batch.dataset_id)
            note_answers(request, ({**one, "flags": None} for one in assignments))  # these are no drift
        else:
            raise InputError("body: send either `patients` or `dataset_id`")
        return {"assignments": assignments}

    return await _answer(request, model, work)


@router.post(
    "/impute", responses=example(_SOME_PATIENTS, 200, Patients), openapi_extra=json_body(Patients, _SOME_PATIENTS)
)
async def impute_patients(model: str, request: Request) -> Response:
    """The same patients, with each missing value filled in its column's own type."""
    return await _answer(request, model, partial(_for_patients, request, "patients", impute))


@router.post(
    "/predict",
    responses=example(examples.PREDICTIONS, 200, Predictions),
    openapi_extra=json_body(Patients, _SOME_PATIENTS),
)
async def predict_targets(model: str, request: Request) -> Response:
    """The targets of a supervised model. At a visit, only the visits up to then are used."""
    return await _answer(request, model, partial(_for_patients, request, "predictions", predict))


def _assign_stored(request: Request, served: Served, dataset_id: str) -> list[Assignment]:
    db = database(request)
    if not request.state.caller.may("train"):
        raise HTTPException(403, "dataset_id: reading a stored dataset needs a key of the scope train")
    if datasets.ready(db, dataset_id)[1].n_patients > limits.BATCH_PATIENTS:
        raise TooLargeError(f"For over {limits.BATCH_PATIENTS:,} patients, start a job of the kind assign")
    return list(assign_cohort(served.pipeline, served.id, datasets.parts(db, dataset_id)))


def _for_patients(request: Request, key: str, ask: Callable[..., Any], served: Served, sent: Any) -> dict[str, Any]:
    patients = validate(Patients, sent).patients
    note_patients(request, (patient.get("id") for patient in patients))
    return {key: ask(served.pipeline, patients)}


async def _answer(request: Request, model: str, work: Callable[[Served, Any], Any]) -> Response:
    served, body = await serve_model(model, request), await request.body()
    answer = await _in_thread(body, lambda: to_json(work(served, parse_json(body, "The body"))))
    return Response(answer, media_type=_JSON)


async def _in_thread(body: bytes, work: Callable[[], Result]) -> Result:
    async with _LARGE_BODIES if len(body) > limits.OTHER_BODY_BYTES else nullcontext():
        return await run_in_threadpool(work)
