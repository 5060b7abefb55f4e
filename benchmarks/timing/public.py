"""Each public cohort, from its raw files and with default settings, through HTTP, Python and the command line."""

import json
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import phenoserve
from app.local import files_at
from benchmarks.timing import command_seconds, timed, usual_milliseconds
from benchmarks.writers import zipped
from tests.support.service import Json, Service

STEPS = ["Upload", "Train", "Report", "Manuscript", "Assign all", "Lookup, ms", "Explain, ms"]
STEPS += ["Python `fit`", "Python `assign`", "Command `fit`", "Command `assign`"]

_LOOKUPS, _EXPLAINED = 50, 5


class Export(NamedTuple):
    files: tuple[str, ...]  # or none, for the whole folder
    options: Json  # only what the columns are for


_SUPPORT_OUTCOMES = "death hospdead d.time slos sfdm2 charges totcst totmcst dzgroup dzclass"
_SUPPORT_PROGNOSES = "surv2m surv6m prg2m prg6m sps aps avtisst dnr dnrday"
EXPORTS = {
    "dermatology": Export(("dermatology.csv",), {"outcomes": ["Classification"]}),
    "heart_disease": Export(("heart_4sites.csv",), {"outcomes": ["num"]}),
    "thyroid0387": Export(("thyroid0387.csv",), {"ignore": ["class"]}),
    "support2": Export(
        ("support2.csv.gz",), {"outcomes": _SUPPORT_OUTCOMES.split(), "ignore": _SUPPORT_PROGNOSES.split()}
    ),
    "diabetes130": Export(
        ("diabetic_data.csv.gz",),
        {
            "patient_column": "encounter_id",
            "outcomes": ["readmitted"],
            "ignore": ["patient_nbr", "discharge_disposition_id"],
        },
    ),
    "nafld": Export(("nafld1.csv", "nafld2.csv.gz"), {"ignore": ["case.id"]}),
    "pbcseq": Export(("pbcseq.csv",), {}),
    "parkinsons_telemonitoring": Export(("parkinsons_updrs.data",), {"ignore": ["motor_UPDRS", "total_UPDRS"]}),
    "physionet2012": Export(("set-a_long.csv.gz", "Outcomes-a.txt"), {}),
    "tlstm_synthetic": Export(("visits.csv",), {}),
    "mimic_iv_demo": Export((), {}),
    "mimic_iv_demo_fhir": Export((), {}),
    "mimic_iv_demo_meds": Export((), {}),
    "mimic_iv_demo_omop": Export((), {}),
    "eunomia_synthea27_omop": Export((), {}),
    "synthea_r4_bundles": Export((), {}),
}


def measure(service: Service, folder: Path) -> list[float]:
    """In the order of `STEPS`."""
    names, options = EXPORTS[folder.name]
    paths = [folder / name for name in names] or [folder]
    uploads = paths if names else [zipped(files_at(folder))[0].content]
    return [*_over_http(service, uploads, options), *_in_python(paths, options), *_by_command(service, paths, options)]


def _over_http(service: Service, uploads: Sequence[Path | bytes], options: Json) -> list[float]:
    uploading, dataset = timed(partial(service.upload, *uploads, **options))
    training, model = timed(partial(service.train, dataset))
    reporting, _ = timed(partial(service.report, model))
    drawing, _ = timed(lambda: service.get(f"{model}/report.zip").raise_for_status())
    assigning, _ = timed(partial(service.result, dataset, kind="assign", model_id=model.rpartition("/")[2]))
    patients = service.patients(dataset, _LOOKUPS)
    lookup = usual_milliseconds(partial(service.call, "POST", f"{model}/assign"), patients)
    explanation = usual_milliseconds(partial(service.call, "POST", f"{model}/explain"), patients[:_EXPLAINED])
    return [uploading, training, reporting, drawing, assigning, lookup, explanation]


def _in_python(paths: list[Path], options: Json) -> list[float]:
    with warnings.catch_warnings(action="ignore"):  # what the reading left out
        fitting, estimator = timed(partial(phenoserve.Subtyper(options=options, verbose=False).fit, paths))
        return [fitting, timed(partial(estimator.assign, paths))[0]]


def _by_command(service: Service, paths: list[Path], options: Json) -> list[float]:
    model = service.folder / "model"
    fitting = command_seconds("fit", *paths, "--out", model, "--options", json.dumps(options))
    return [fitting, command_seconds("assign", model, *paths)]
