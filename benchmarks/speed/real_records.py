"""Training on each MIMIC-IV demo, beside training on icu, which has more events."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from app.local import files_at
from benchmarks.quality import scored_case
from benchmarks.speed import Ratio
from benchmarks.speed.sequences import warm
from benchmarks.timing import timed
from benchmarks.writers import zipped
from tests.support.service import Json, Service

_DEMOS = ("mimic_iv_demo_meds", "mimic_iv_demo_fhir", "mimic_iv_demo_omop", "mimic_iv_demo")


def ratios(service: Service, cohorts: Path, data: Path) -> Iterator[Ratio]:
    case = scored_case(cohorts / "icu")
    warm(service, case, "tlstm")
    icu = _training_seconds(service, service.upload(cohorts / "icu/records.csv.gz", **case.options))
    for name in _DEMOS:
        seconds = _training_seconds(service, service.upload(zipped(files_at(data / name))[0].content))
        yield Ratio(f"Training on {name}", f"{seconds:.1f} s", f"icu {icu:.1f} s", seconds / icu, "≤ 1", seconds <= icu)


def _training_seconds(service: Service, dataset: Json) -> float:
    seconds, model = timed(partial(service.train, dataset))
    service.call("DELETE", model)  # which also stops its report
    return seconds
