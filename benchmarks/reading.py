"""How fast each format is read through HTTP, and how time and memory grow: `python -m benchmarks.reading`."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.limits import MEGABYTE
from benchmarks.writers import EVENTS_EACH, WRITERS, generate
from tests.support.service import Service, serving

# At the larger size, by how a format's name begins. Slow formats get fewer, to keep the whole run short.
_PATIENTS = {"CSV events": 50_000, "xlsx": 400, "FHIR": 3000, "JSON": 8000, "S": 4000}
_OTHER_PATIENTS = 20_000
_WARM_UP_PATIENTS = 20


def main(scale: Annotated[float, typer.Option(help="Multiplies every size.")] = 1) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        uploads = {}
        seconds = {}
        for name in WRITERS:
            most = next((size for start, size in _PATIENTS.items() if name.startswith(start)), _OTHER_PATIENTS)
            tenth = max(1, round(most * scale / 10))
            uploads[name] = [(size, written(name, size, folder)) for size in (_WARM_UP_PATIENTS, tenth, 10 * tenth)]
        with serving(folder) as service:
            for upload in uploads["CSV events"][1:]:  # wakes the worker
                _time(service, *upload)
            for name, sizes in uploads.items():
                seconds[name] = [_time(service, *upload) for upload in sizes][1:]
        with ProcessPoolExecutor(2, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
            peaks = list(pool.map(_peaks, [[paths for _, paths in sizes] for sizes in uploads.values()]))
        print("| Format | Records at 10× | MB at 10× | Records a second | Seconds, 1× and 10× | Peak MB, 1× and 10× |")
        print("|---|--:|--:|--:|--:|--:|")
        for (name, sizes), (small_peak, large_peak) in zip(uploads.items(), peaks, strict=True):
            (patients, paths), (small, large) = sizes[-1], seconds[name]
            records, size = patients * (EVENTS_EACH + 1), sum(path.stat().st_size for path in paths) / MEGABYTE
            print(
                f"| {name} | {records:,} | {size:.1f} | {records / large:,.0f} | {small:.2f}, {large:.2f} "
                f"| {small_peak:.0f}, {large_peak:.0f} |"
            )
    print("\nA record is a patient or an event; in FHIR, a resource. Time runs from the request until the dataset is")
    print("stored. Memory is what reading the same files adds to a fresh process.")


def written(name: str, n_patients: int, folder: Path) -> list[Path]:
    paths = []
    for number, file in enumerate(WRITERS[name](generate(n_patients))):
        paths.append(folder / f"{name} {n_patients} {number}")
        paths[-1].write_bytes(file.content)
    return paths


def _time(service: Service, n_patients: int, paths: list[Path]) -> float:
    start = time.perf_counter()
    dataset = service.upload(*paths)
    seconds = time.perf_counter() - start
    if dataset["n_patients"] != n_patients or dataset["dropped"]:
        raise RuntimeError(f"{paths[0].name} was misread: {dataset['n_patients']} patients, {dataset['dropped']}")
    service.call("DELETE", f"/v1/datasets/{dataset['id']}")
    return seconds


def _peaks(uploads: list[list[Path]]) -> list[float]:
    """In megabytes, above the peak of the first upload, which loads the libraries."""
    peaks = []
    for paths in uploads:
        read_dataset([File(path.name, path.read_bytes()) for path in paths], DatasetOptions())
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    return [peak - peaks[0] for peak in peaks[1:]]


if __name__ == "__main__":
    typer.run(main)
