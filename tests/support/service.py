"""Starts phenoserve on loopback and drives it as a user's program would. Tests and benchmarks share it."""

import io
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
import polars as pl

COMMAND = str(Path(sys.executable).with_name("phenoserve"))

NO_REPORTS = {"PHENOSERVE_QUEUES": '["training", "short"]'}  # a report costs more than a test's training does
ONLY_TRAINING = {"PHENOSERVE_QUEUES": '["training"]'}

Found = TypeVar("Found")
Json = dict[str, Any]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(look: Callable[[], Found | None], seconds: float = 600) -> Found:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := look():
                return found
        time.sleep(0.05)
    raise TimeoutError(f"Nothing after {seconds} s")


@contextmanager
def launched(folder: Path, arguments: list[str], settings: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """Runs the command in `folder`, in a process group of its own, and appends its output to log.txt there.

    It is killed at the end, since a worker takes seconds to stop. A test of stopping sends its own signal.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PHENOSERVE_")}
    environment |= {"PHENOSERVE_DATA_DIR": str(folder / "data"), "TMPDIR": str(folder)} | settings
    with (folder / "log.txt").open("ab") as log:
        process = subprocess.Popen(
            [COMMAND, *arguments], cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Service(httpx.Client):
    process: subprocess.Popen[bytes]
    folder: Path
    settings: dict[str, str]

    def call(self, method: str, path: str, body: Any = None, **request: Any) -> Any:
        response = self.request(method, path, json=body, **request)
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text[:500]}")
        return response.json() if response.content and "json" in response.headers["content-type"] else response.text

    def send_files(
        self, *files: Path | pl.DataFrame | bytes, path: str = "/v1/datasets", **options: Any
    ) -> httpx.Response:
        parts = []
        for number, file in enumerate(files, 1):
            content = file.write_csv().encode() if isinstance(file, pl.DataFrame) else file
            named = (content.name, content.read_bytes()) if isinstance(content, Path) else (f"{number}.csv", content)
            parts.append(("file", (named[0], io.BytesIO(named[1]))))  # httpx copies plain bytes anew for each packet
        return self.post(path, files=parts, data={"options": json.dumps(options)})

    def upload(self, *files: Path | pl.DataFrame | bytes, **options: Any) -> Json:
        response = self.send_files(*files, **options)
        if response.is_error:
            raise RuntimeError(response.text)
        return self.ended(response.headers["Location"], "ready")

    def ended(self, path: str, expected: str, seconds: float = 1800) -> Json:
        def look() -> Json | None:
            state: Json = self.call("GET", path)
            return None if state["status"] in ("reading", "pending", "queued", "running") else state

        state = wait_for(look, seconds)
        if state["status"] != expected:
            raise RuntimeError(f"{path} is {state['status']}: {state['error']}")
        return state

    def submit(self, dataset: Json, **job: Any) -> str:
        return f"/v1/jobs/{self.call('POST', '/v1/jobs', {'dataset_id': dataset['id'], **job})['id']}"

    def train(self, dataset: Json, **job: Any) -> str:
        """Returns the model's path."""
        return f"/v1/models/{self.ended(self.submit(dataset, **job), 'succeeded')['model_id']}"

    def result(self, dataset: Json, **job: Any) -> Any:
        path = self.submit(dataset, **job)
        self.ended(path, "succeeded")
        return self.call("GET", f"{path}/result")

    def report(self, model: str) -> Json:
        answer = wait_for(lambda: None if (own := self.get(f"{model}/report")).status_code == 202 else own)
        return dict(answer.raise_for_status().json())

    def await_verdict(self, model: str) -> None:
        """From then on, nothing in the model's assignments changes."""
        wait_for(lambda: self.call("POST", f"{model}/assign", {})["verdict"])

    def patients(self, dataset: Json, most: int = sys.maxsize) -> list[Json]:
        patients: list[Json] = []
        cursor = "0"
        while cursor and len(patients) < most:
            page = {"limit": min(most - len(patients), 2000), "cursor": cursor}
            answer = self.call("GET", f"/v1/datasets/{dataset['id']}/patients", params=page)
            patients += answer["patients"]
            cursor = answer["next"]
        return patients

    def members(self, model: str) -> pl.DataFrame:
        schema = pl.Schema({"patient_id": pl.String(), "subtype": pl.Int64(), "confidence": pl.Float64()})
        text = io.StringIO(self.call("GET", f"{model}/members"))
        return pl.read_csv(text, columns=list(schema), schema_overrides=schema)

    def log(self) -> str:
        return (self.folder / "log.txt").read_text()


@contextmanager
def serving(folder: Path, *flags: str, **settings: str) -> Iterator[Service]:
    port = int(flags[flags.index("--port") + 1]) if "--port" in flags else free_port()
    settings = {"PHENOSERVE_API_KEY": secrets.token_urlsafe(32)} | settings
    headers = {"Authorization": f"Bearer {settings['PHENOSERVE_API_KEY']}"}
    service = Service(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=600, trust_env=False)
    with service, launched(folder, ["serve", "--port", str(port), *flags], settings) as process:
        service.process, service.folder, service.settings = process, folder, settings

        def ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"The server ended:\n{service.log()[-2000:]}")
            return service.get("/readyz").is_success

        wait_for(ready, 120)
        yield service
