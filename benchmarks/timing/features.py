"""Each route, job and command, by the layout of the cohort."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import phenoserve
from benchmarks.simulators import FOLLOW_UP_DAYS, Simulation, simulate
from benchmarks.timing import Times, command_seconds, timed, usual_milliseconds
from tests.support.service import Service

TITLE = "By layout and number of patients"

_LOOKUPS = 200
_BATCH = 500
_ROLES = {"survival": {"time": "futime", "event": "died"}, "covariates": ["age", "treated"]}
_SHAPES = {
    "table": Simulation("table", features=100, flags=0.8, seed=7000),
    "visits": Simulation("visits", features=12, visits=25, missing=0.3, seed=7000),
    "events": Simulation("events", features=300, visits=15, seed=7000),
}


def write_cohort(folder: Path, layout: str, patients: int) -> list[Path]:
    """The records, and a file with the outcomes, a treatment and a covariate."""
    frame, ids, labels, _ = simulate(replace(_SHAPES[layout], patients=patients))
    frame.write_csv(folder / "records.csv")
    rng = np.random.default_rng(0)
    outcomes = {
        "died": (rng.random(patients) < 0.2 + 0.1 * labels).astype(int),
        "futime": FOLLOW_UP_DAYS + rng.exponential(900, patients),
    }
    background = {"treated": rng.integers(2, size=patients), "age": rng.integers(30, 90, patients)}
    pl.DataFrame({"patient_id": ids, **outcomes, **background}).write_csv(folder / "outcomes.csv")
    return [folder / "records.csv", folder / "outcomes.csv"]


def warm_up(service: Service) -> None:
    """So that no timing includes loading a library or a kernel."""
    for layout in ("table", "visits"):
        files = write_cohort(service.folder, layout, 200)
        _over_http(service, files)
        _in_python(files[0])


def measure(service: Service, *sizes: int) -> dict[str, Times]:
    columns = {}
    for layout in _SHAPES:
        for patients in sizes:
            files = write_cohort(service.folder, layout, patients)
            size = {"File, MB": files[0].stat().st_size / 1e6}
            times = _over_http(service, files) | _in_python(files[0]) | _on_the_command_line(files[0])
            columns[f"{layout}, {patients:,}"] = size | times
    return columns


def _over_http(service: Service, files: list[Path]) -> Times:
    times: Times = {}

    def step(label: str, work: Any, *arguments: Any, **options: Any) -> Any:
        times[f"{label}, s"], result = timed(partial(work, *arguments, **options))
        return result

    def each(path: str, count: int) -> float:
        return usual_milliseconds(partial(service.call, "POST", path), patients[:count])

    def together(path: str) -> float:
        return 1000 * timed(lambda: service.call("POST", path, {"patients": patients}))[0] / len(patients)

    dataset = step("Upload", service.upload, *files, **_ROLES)
    step("Preview eligibility", service.call, "POST", "/v1/eligibility", {"dataset_id": dataset["id"]})
    frame = {} if dataset["layout"] == "table" else {"end": FOLLOW_UP_DAYS}  # survival is compared from a window's end
    model = step("Train", service.train, dataset, n_subtypes=4, frame=frame)
    step("Report", service.report, model)
    step("Manuscript", lambda: service.get(f"{model}/report.zip").raise_for_status())
    of_model = partial(service.result, dataset, model_id=model.rpartition("/")[2])
    step("Outcomes", of_model, kind="outcomes", covariates=["age"], treatment="treated")
    step("Sensitivity", of_model, kind="sensitivity")
    patients = step(f"Read {_BATCH} patients back", service.patients, dataset, _BATCH)
    times["Lookup, ms"], times["Explain, ms"] = each(f"{model}/assign", _LOOKUPS), each(f"{model}/explain", 10)
    times["Batch, ms a patient"] = together(f"{model}/assign-batch")
    times["Impute, ms a patient"] = together(f"{model}/impute")
    step("Assign the dataset", service.call, "POST", f"{model}/assign-batch", {"dataset_id": dataset["id"]})
    others = service.upload(*map(_under_other_ids, files), **_ROLES)
    step("Validate on a dataset", service.result, others, **of_model.keywords, kind="validate")
    step("Members", service.members, model)
    step("Drift", service.call, "GET", f"{model}/drift")
    step(
        "Export and import", lambda: service.call("POST", "/v1/models", content=service.get(f"{model}/export").content)
    )
    service.call("DELETE", step("Another number", service.train, dataset, n_subtypes=3, frame=frame))
    service.call("DELETE", step("Choose the number", service.train, dataset, frame=frame))
    service.call("DELETE", step("Train net of age", service.train, dataset, n_subtypes=4, adjust_for=["age"]))
    if dataset["layout"] == "visits":
        service.call("DELETE", step("Train with stages", service.train, dataset, n_subtypes=4, stages=True))
    if dataset["layout"] == "table":
        step("Factors", service.call, "GET", f"{model}/factors")
        step("Cross-validate", service.result, dataset, kind="cross_validate")
    else:
        predictor = step("Train a predictor", service.train, dataset, targets=["died"])
        times["Predict, ms a patient"] = together(f"{predictor}/predict")
        step(
            "Compare cells, two splits",
            service.result,
            dataset,
            kind="compare",
            targets=["died"],
            params={"repeats": 2},
        )
    step("Erase a patient", service.call, "POST", "/v1/erasures", {"patient_ids": [patients[0]["id"]]})
    step("Delete the dataset", service.call, "DELETE", f"/v1/datasets/{dataset['id']}")
    return times


def _under_other_ids(file: Path) -> pl.DataFrame:
    """A validation that finds the training patients derives no subtypes, and would be quicker than a real one."""
    return pl.read_csv(file, infer_schema=False).with_columns(patient_id="other-" + pl.col("patient_id"))


def _in_python(file: Path) -> Times:
    frame = pl.read_csv(file)
    fitting, estimator = timed(partial(phenoserve.Subtyper(n_subtypes=4, verbose=False).fit, frame))
    return {
        "`Subtyper.fit`, s": fitting,
        "`Subtyper.assign`, s": timed(partial(estimator.assign, frame))[0],
        "`Subtyper.report`, s": timed(estimator.report)[0],
    }


def _on_the_command_line(file: Path) -> Times:
    model = file.with_name("model")
    return {
        "`fit`, s": command_seconds("fit", file, "--out", model, "--n-subtypes", "4"),
        "`assign`, s": command_seconds("assign", model, file),
    }
