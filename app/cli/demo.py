"""`demo`: the whole service at work on a generated cohort, over HTTP."""

import json
import os
import shlex
import threading
import time
from contextlib import suppress
from typing import Any

import httpx
import numpy as np
import typer

from app.cli.administration import prepare
from app.cli.service import address, check_port, run_service
from app.ingest.schema.patients import Patient, Visit
from app.logs import LEVEL_VARIABLE
from app.progress import progress_bar

_PATIENTS = 300
_COURSES = ("stable", "kidney decline", "early inflammation")


def run_demo(host: str, port: int) -> None:
    check_port(host, port)
    os.environ.setdefault(LEVEL_VARIABLE, "warning")  # a line for each request would bury the results
    settings = prepare()
    # The line to copy names where the key is, so that the key stays out of terminals and their logs.
    key_source = "$PHENOSERVE_API_KEY" if settings.api_key else f"$(cat {shlex.quote(str(settings.key_file))})"
    tour = threading.Thread(target=_tour, args=(address(host, port), settings.admin_key(), key_source), daemon=True)
    tour.start()
    run_service(host, port, 1, with_worker=True)


def _tour(url: str, key: str, key_source: str) -> None:
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=300, trust_env=False) as api:

        def call(method: str, path: str, body: Any = None) -> Any:
            return api.request(method, path, json=body).raise_for_status().json()

        while not _is_ready(api):
            time.sleep(0.1)
        rng = np.random.default_rng(0)
        patients = generate_patients(_PATIENTS, rng)
        dataset = call("POST", "/v1/datasets", {"name": "demo", "patients": patients})
        typer.echo(f"Uploaded {_PATIENTS} generated patients of three kinds: {', '.join(_COURSES)}.")
        typer.echo("Unless `phenoserve compile` has run, compiling the numerical code now takes about a minute.")
        newcomer = _patient("new", _COURSES[1], rng, visits=4)
        for method in ("glrm", "tlstm"):
            job = call("POST", "/v1/jobs", {"dataset_id": dataset["id"], "method": method, "n_subtypes": 3})
            with progress_bar(method) as announce:
                while job["status"] in ("queued", "running"):
                    time.sleep(0.1)
                    job = call("GET", f"/v1/jobs/{job['id']}")
                    announce(job["stage"], job["progress"])
            if job["status"] != "succeeded":
                typer.echo(f"The {method} job ended as {job['status']}: {job['error']}", err=True)
                return
            model = f"/v1/models/{job['model_id']}"
            sizes = ", ".join(str(subtype["size"]) for subtype in call("GET", model)["subtypes"])
            answer = call("POST", f"{model}/assign", newcomer)
            typer.echo(
                f"{method}: subtypes of {sizes} patients. A new patient with {_COURSES[1]} is in subtype "
                f"{answer['subtype']}, with confidence {answer['confidence']:.2f}."
            )
    typer.echo(f"\nServing until Ctrl-C. The pages are at {url}, and the routes are described at {url}/docs.")
    typer.echo(f"To sign in, print the key with: echo {key_source}\nTo look up a patient:\n")
    headers = f"""-H "Authorization: Bearer {key_source}" -H 'Content-Type: application/json'"""
    typer.echo(f"curl {url}{model}/assign {headers} -d {shlex.quote(json.dumps(newcomer))}")


def _is_ready(api: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return api.get("/readyz").is_success
    return False


def generate_patients(count: int, rng: np.random.Generator) -> list[Patient]:
    return [_patient(f"p{number}", _COURSES[number % 3], rng) for number in range(count)]


def _patient(id_: str, course: str, rng: np.random.Generator, visits: int = 8) -> Patient:
    days = np.append(0, np.sort(rng.choice(np.arange(20, 720), visits - 1, replace=False)))
    decline = days / 720 if course == _COURSES[1] else np.zeros(visits)
    flare = np.exp(-days / 250) if course == _COURSES[2] else np.zeros(visits)
    labs = {
        "creatinine": np.exp(rng.normal(decline, 0.12)),
        "haemoglobin": rng.normal(13.5 - 3 * decline - 1.5 * flare, 0.6),
        "crp": np.exp(rng.normal(1 + 2.5 * flare, 0.4)),
    }
    return Patient(
        id=id_,
        record={"age": int(rng.normal(60, 10))},
        visits=[
            Visit(time=int(day), values={name: round(lab[i], 1) for name, lab in labs.items() if rng.random() < 0.9})
            for i, day in enumerate(days)
        ],
    )
