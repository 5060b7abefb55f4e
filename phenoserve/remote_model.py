"""A model on a server."""

import io
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import polars as pl

from app.analysis.assignment import Assignment
from app.analysis.assignment_table import PARQUET, tabulate_assignments
from app.api.schemas import DatasetResponse, ModelResponse
from app.progress import progress_bar
from app.report import schemas
from app.report.explanation import Explanation
from phenoserve.connection import path_of
from phenoserve.data import Data, like
from phenoserve.display import model_html
from phenoserve.errors import warn
from phenoserve.estimator import Subtyper
from phenoserve.report import Report
from phenoserve.verbs import ModelVerbs

if TYPE_CHECKING:
    from phenoserve.client import Client

_POLL_SECONDS = 0.5


class RemoteModel(ModelVerbs):
    """It has a fitted `Subtyper`'s verbs. `name` is its id or an alias."""

    def __init__(self, client: "Client", name: str) -> None:
        self.client, self.name = client, name

    @property
    def description_(self) -> ModelResponse:
        return ModelResponse.model_validate(self.client.call("GET", self._path()))

    @property
    def n_subtypes_(self) -> int | None:
        return self.description_.n_subtypes

    def members(self) -> Any:
        """A data frame of the training patients' subtypes, ordered by id."""
        answer = self.client.connection.send("GET", self._path("members"), headers={"Accept": PARQUET})
        return like(None, pl.read_parquet(io.BytesIO(answer.content)))

    def report(self, sensitivity: bool = False) -> Report:
        """Waits until it is ready. `sensitivity` first runs that job, whose refits then stay in the report."""
        if sensitivity and (dataset_id := self.description_.dataset_id):  # an imported model has no report
            self.run("sensitivity", self.client.dataset(dataset_id))
        with progress_bar("Reporting", self.client.verbose) as announce:
            while "verdict" not in (answer := self.client.call("GET", self._path("report"))):
                announce(answer["stage"], answer["progress"])
                time.sleep(_POLL_SECONDS)
        return Report(schemas.Report.model_validate(answer))

    def lookup(self, patient: Mapping[str, Any]) -> Assignment:
        """One patient as JSON, or one FHIR Bundle, as an EHR would ask."""
        answer: Assignment = self.client.call("POST", self._path("assign"), patient, repeatable=True)
        return answer

    def explain(self, patient: Mapping[str, Any]) -> Explanation:
        return Explanation.model_validate(self.client.call("POST", self._path("explain"), patient, repeatable=True))

    def run(self, kind: str, data: Data | DatasetResponse, **job: Any) -> dict[str, Any]:
        """`Client.run` for the jobs that take a model, such as `validate`."""
        return self.client.run(kind, data, model_id=self.name, **job)

    def publish(self, alias: str, code_map: Data | None = None, **fields: Any) -> "RemoteModel":
        """Points an alias at this model, and gives the model by that name. `code_map` takes an EHR's codes to its
        columns, and `cds_hooks=True` makes it a CDS Hooks service."""
        fields |= {} if code_map is None else {"code_map_id": self.client.upload_code_map(code_map, alias).id}
        self.client.call("PUT", path_of("aliases", alias), fields | {"model_id": self.name})
        return self.client.model(alias)

    def pull(self) -> Subtyper:
        """The same model, with no server."""
        return Subtyper.from_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return self.client.connection.send("GET", self._path("export")).content

    def _assignments(self, data: Data, options: Mapping[str, Any]) -> pl.DataFrame:
        with progress_bar("Assigning", self.client.verbose) as announce:
            announce("sending", 0)
            answer = self.client.send_files(self._path("assign-batch"), data, options, repeatable=True)
        warn(answer["warnings"])
        has_subtypes = any(one["subtype"] is not None for one in answer["assignments"])
        return tabulate_assignments(answer["assignments"], 0 if has_subtypes else self.n_subtypes_ or 0)

    def _path(self, *steps: str) -> str:
        return path_of("models", self.name, *steps)

    def __repr__(self) -> str:
        return f"RemoteModel({self.name!r})"

    def _repr_html_(self) -> str:
        description = self.description_
        return model_html(description, description.subtypes)
