"""Lookups that arrive together go through the model together, which gives each the answer it would get alone."""

import asyncio

from app.analysis.assignment import Assignment, assign_parsed
from app.analysis.pipeline import Pipeline
from app.ingest.schema.input_schema import ParsedPatient

_FULL_BATCH = 32


class MicroBatcher:
    """Of the lookups for one model. There is no timer: it flushes after a turn of the event loop that brings none."""

    def __init__(self, pipeline: Pipeline, model_id: str) -> None:
        self._pipeline, self._model_id = pipeline, model_id
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[asyncio.Future[Assignment], ParsedPatient] = {}

    def assign(self, patient: ParsedPatient) -> asyncio.Future[Assignment]:
        if not self._waiting:
            self._loop.call_soon(self._flush, 0)
        future = self._loop.create_future()
        self._waiting[future] = patient
        return future

    def _flush(self, previous_size: int) -> None:
        if previous_size < len(self._waiting) < _FULL_BATCH:
            self._loop.call_soon(self._flush, len(self._waiting))
            return
        waiting, self._waiting = self._waiting, {}
        self._answer({future: patient for future, patient in waiting.items() if not future.cancelled()})

    def _answer(self, waiting: dict[asyncio.Future[Assignment], ParsedPatient]) -> None:
        try:
            answers = assign_parsed(self._pipeline, self._model_id, list(waiting.values()))
        except Exception as error:
            for future, patient in waiting.items():
                if len(waiting) == 1:
                    future.set_exception(error)
                else:  # one patient must not fail the others
                    self._answer({future: patient})
        else:
            for future, answer in zip(waiting, answers, strict=True):
                future.set_result(answer)
