"""python -m benchmarks.speed.earlier RELEASE: beside release 0.2.0, whose source lies in that folder.

Its server runs in this environment, so first `pip install --target RELEASE beautifulsoup4 limits`.
"""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import typer

from benchmarks.speed import Ratio, print_ratios
from benchmarks.speed.lookups import Lookup, batch_seconds
from benchmarks.timing import usual_milliseconds
from benchmarks.writers import EVENTS_EACH, WRITERS, bundles, generate, one_life
from tests.support.service import Service, serving

_BATCH, _LIVES, _IN_WORKBOOK = 10_000, 125, 400


class _Figures(NamedTuple):
    lookups: float  # a second
    batch: float  # patients a second
    bundle: float  # milliseconds
    workbook: float  # records a second


def ratios(release: Path) -> Iterator[Ratio]:
    if not (release / "app/api").is_dir():
        raise typer.BadParameter(f"{release} holds no source of phenoserve")
    then, now = _measure(PYTHONPATH=str(release.resolve())), _measure()
    work, gain = f"A JSON batch of {_BATCH:,}, patients a second", now.batch / then.lookups
    beside = f"its single lookups {then.lookups:,.0f} (its batch {then.batch:,.0f})"
    yield Ratio(work, f"{now.batch:,.0f}", beside, gain, "5", gain >= 5)
    gain = then.bundle / now.bundle
    yield Ratio("A FHIR Bundle of 1,000 visits", f"{now.bundle:.1f} ms", f"{then.bundle:.1f} ms", gain, "3", gain >= 3)
    gain = now.workbook / then.workbook
    yield Ratio("xlsx, records a second", f"{now.workbook:,.0f}", f"{then.workbook:,.0f}", gain, "10", gain >= 10)


def _measure(**environment: str) -> _Figures:
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), **environment) as service:
        lookup = Lookup.prepare(service)
        model = lookup.train()
        patients = service.patients(lookup.dataset)
        batch = _BATCH / batch_seconds(service, model, {"patients": patients * (_BATCH // len(patients))})
        return _Figures(lookup.rate(f"{model}/assign"), batch, _bundle_milliseconds(service), _workbook_rate(service))


def _bundle_milliseconds(service: Service) -> float:
    model = service.train(service.upload(*generate(300)), n_subtypes=3)
    service.report(model)
    sent = map(io.BytesIO, [bundles(one_life(_LIVES))[0].content] * 9)
    return usual_milliseconds(lambda bundle: service.call("POST", f"{model}/assign", content=bundle), sent)


def _workbook_rate(service: Service) -> float:
    (book,) = WRITERS["xlsx"](generate(_IN_WORKBOOK))
    return 1000 * _IN_WORKBOOK * (EVENTS_EACH + 1) / usual_milliseconds(service.upload, [book.content] * 5)


def main(release: Path) -> None:
    print_ratios("Beside release 0.2.0", ratios(release))


if __name__ == "__main__":
    typer.run(main)
