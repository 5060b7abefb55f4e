"""The same work on a server."""

import io
import os
import time
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import httpx
import pandas as pd

from app.analysis.eligibility import Eligibility
from app.api.schemas import CodeMapResponse, DatasetResponse, Job
from app.ingest.dataset import notes_of
from app.local import write_whole
from app.progress import progress_bar
from app.settings import Settings
from phenoserve.connection import Connection, path_of
from phenoserve.data import Data, as_json, to_files
from phenoserve.errors import DataError, ServerError, warn
from phenoserve.remote_model import RemoteModel
from phenoserve.verbs import ModelVerbs

_LOCAL_URL = "http://127.0.0.1:8000"
_POLL_SECONDS = 0.25


class Client:
    """`url` and `key` default to PHENOSERVE_URL and PHENOSERVE_API_KEY, and then to those of `phenoserve serve` on
    this machine. `http` goes to `httpx.Client`, as `verify` for a hospital's own certificates."""

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        retries: int = 5,
        timeout: float = 600,
        verbose: bool = True,
        **http: Any,
    ) -> None:
        url, key = url or os.environ.get("PHENOSERVE_URL"), key or os.environ.get("PHENOSERVE_API_KEY")
        if not url:  # the key that this machine's server made goes to no other
            url, key_file = _LOCAL_URL, Settings().key_file
            key = key or (key_file.read_text() if key_file.exists() else None)
            http.setdefault("trust_env", False)  # nor to a proxy
        key = (key or "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise DataError("key: give the server's key, on one line, or set PHENOSERVE_API_KEY")
        if not url.startswith(("http://", "https://")):
            raise DataError("url: must start with http:// or https://")
        headers = {**http.pop("headers", {}), "Authorization": f"Bearer {key}"}
        self.connection = Connection(httpx.Client(base_url=url, headers=headers, timeout=timeout, **http), retries)
        self.verbose = verbose

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.http.close()

    def call(self, method: str, path: str, body: Any = None, *, repeatable: bool = False, **headers: str) -> Any:
        """Any route that takes and gives JSON, as `call("GET", "/v1/aliases")`."""
        content = None if body is None else as_json(body)
        headers = {"Content-Type": "application/json"} | headers
        response = self.connection.send(method.upper(), path, repeatable, content=content, headers=headers)
        return response.json() if response.content else None

    def upload(self, data: Data, **options: Any) -> DatasetResponse:
        """Stores a cohort, and waits until it is read."""
        with progress_bar("Uploading", self.verbose) as announce:
            announce("sending", 0)
            sent = self.send_files(path_of("datasets"), data, options, repeatable=True, **_idempotency_key())
            announce("reading", 0.5)
            dataset = self._once_read(sent)
        warn(notes_of(dataset.warnings, dataset.dropped))
        return dataset

    def combine(self, parts: Iterable[DatasetResponse], name: str | None = None) -> DatasetResponse:
        """One dataset from uploads that each hold other patients. The parts stay until you `delete` them."""
        asked = {"dataset_ids": [part.id for part in parts], "name": name}
        with progress_bar("Combining", self.verbose) as announce:
            announce("reading", 0.5)
            sent = self.call("POST", path_of("datasets", "combine"), asked, repeatable=True, **_idempotency_key())
            dataset = self._once_read(sent)
        warn(notes_of(dataset.warnings, dataset.dropped))
        return dataset

    def delete(self, *datasets: DatasetResponse) -> None:
        """Their patients leave the server, but for copies in other datasets. Their models go on serving."""
        for dataset in datasets:
            self.call("DELETE", path_of("datasets", dataset.id))

    def upload_code_map(self, data: Data, name: str | None = None) -> CodeMapResponse:
        """A map of codes to groups, for `fit`, or of an EHR's codes to columns, for `RemoteModel.publish`."""
        return CodeMapResponse.model_validate(self.send_files(path_of("code-maps"), data, {"name": name}))

    def eligibility(self, dataset: DatasetResponse, *, code_map: Data | None = None, **job: Any) -> Eligibility:
        """Whom `fit` would train on with these fields, such as `frame`, and why it would leave the others out."""
        job |= {} if code_map is None else {"code_map_id": self.upload_code_map(code_map).id}
        answer = self.call("POST", path_of("eligibility"), job | {"dataset_id": dataset.id}, repeatable=True)
        return Eligibility.model_validate(answer)

    def fit(
        self,
        data: Data | DatasetResponse,
        n_subtypes: int | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        code_map: Data | None = None,
        **job: Any,
    ) -> RemoteModel:
        """Uploads the data with `options`, and trains on it. `job` holds any other fields of a training job."""
        dataset = self._stored(data, options)
        job |= {} if code_map is None else {"code_map_id": self.upload_code_map(code_map).id}
        ended = self._run_job(job | {"dataset_id": dataset.id, "n_subtypes": n_subtypes})
        return self.model(str(ended.model_id))

    def run(
        self,
        kind: str,
        data: Data | DatasetResponse,
        *,
        options: Mapping[str, Any] | None = None,
        save: str | PathLike[str] | None = None,
        **job: Any,
    ) -> dict[str, Any]:
        """The result of a job of any other kind than `train`. For `outcomes` and `validate`, `save` also writes it
        as a page or, if the name ends in .zip, as the files for a manuscript."""
        ended = self._run_job(job | {"kind": kind, "dataset_id": self._stored(data, options).id})
        if save:
            path = Path(save).expanduser()
            result = "result.zip" if path.suffix.lower() == ".zip" else "result.html"
            write_whole(path, self.connection.send("GET", path_of("jobs", ended.id, result)).content)
        return dict(self.call("GET", path_of("jobs", ended.id, "result")))

    def push(self, model: ModelVerbs | str | PathLike[str]) -> RemoteModel:
        """Imports a fitted `Subtyper`, another server's model or a model's file. It needs an admin key."""
        content = model.to_bytes() if isinstance(model, ModelVerbs) else Path(model).expanduser().read_bytes()
        headers = {"Content-Type": "application/octet-stream"}
        return self.model(
            self.connection.send("POST", path_of("models"), content=content, headers=headers).json()["id"]
        )

    def model(self, name: str) -> RemoteModel:
        """By its id, or by an alias, which it follows when that moves."""
        return RemoteModel(self, name)

    def dataset(self, dataset_id: str) -> DatasetResponse:
        return DatasetResponse.model_validate(self.call("GET", path_of("datasets", dataset_id)))

    def datasets(self) -> pd.DataFrame:
        return self._listed("datasets", ["name", "status", "layout", "n_patients", "n_visits"])

    def jobs(self) -> pd.DataFrame:
        return self._listed("jobs", ["kind", "status", "dataset_id", "model_id", "error"])

    def models(self) -> pd.DataFrame:
        return self._listed("models", ["method", "n_subtypes", "n_patients", "verdict", "dataset_id"])

    def send_files(
        self, path: str, data: Data, options: Mapping[str, Any], repeatable: bool = False, **headers: str
    ) -> Any:
        parts = [("file", (name, io.BytesIO(content))) for name, content in to_files(data)]
        form = {"options": as_json(options).decode()}
        return self.connection.send("POST", path, repeatable, files=parts, data=form, headers=headers).json()

    def _once_read(self, answer: Any) -> DatasetResponse:
        dataset = DatasetResponse.model_validate(answer)
        while dataset.status == "reading":
            time.sleep(_POLL_SECONDS)
            dataset = self.dataset(dataset.id)
        if dataset.status == "failed":
            raise ServerError(dataset.error or "The upload could not be read")
        return dataset

    def _stored(self, data: Data | DatasetResponse, options: Mapping[str, Any] | None) -> DatasetResponse:
        if not isinstance(data, DatasetResponse):
            return self.upload(data, **(options or {}))
        if options:
            raise DataError("options: a stored dataset has been read already; give them to `upload`")
        return data

    def _run_job(self, request: dict[str, Any]) -> Job:
        job = Job.model_validate(self.call("POST", path_of("jobs"), request, repeatable=True, **_idempotency_key()))
        try:
            with progress_bar(job.kind.capitalize(), self.verbose) as announce:
                while job.status in ("queued", "running"):
                    announce(job.stage, job.progress)
                    time.sleep(_POLL_SECONDS)
                    job = Job.model_validate(self.call("GET", path_of("jobs", job.id)))
        except KeyboardInterrupt:  # a notebook's stop button stops the work, as it would with no server
            with suppress(ServerError):
                self.call("POST", path_of("jobs", job.id, "cancel"))
            raise
        if job.status != "succeeded":
            raise ServerError(job.error or f"The job was {job.status}")
        return job

    def _listed(self, kind: str, fields: list[str]) -> pd.DataFrame:
        pages = [self.call("GET", path_of(kind))]
        while cursor := pages[-1]["next"]:
            pages.append(self.connection.send("GET", path_of(kind), params={"cursor": cursor}).json())
        return pd.DataFrame([row for page in pages for row in page[kind]], columns=["id", "created_at", *fields])


def _idempotency_key() -> dict[str, str]:
    return {"Idempotency-Key": uuid.uuid4().hex}
