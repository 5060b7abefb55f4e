"""The admissions cohort from file to subtypes, and the solver alone, beside H2O's GLRM."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
from sklearn.cluster import KMeans

from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from benchmarks.quality import score, scored_case
from benchmarks.speed import Ratio
from benchmarks.speed.sequences import from_file_to_subtypes, warm
from benchmarks.timing import timed
from models.data.features import Features
from models.glrm.design_matrix import MatrixLayout
from models.glrm.params import GlrmParams
from models.glrm.solver import Factorization
from models.numerics.arrays import Bools, Floats, Ints
from models.numerics.threads import one_library_thread
from tests.support.service import Service, free_port, wait_for

_RANK = 10
# H2O's problem: no offsets, no scaling of losses and no regularizers.
_SAME_PROBLEM = {
    **{"rank": _RANK, "objective": "joint", "offsets": False, "scale_losses": False, "scaling": "standard"},
    **{"x_regularizer": "none", "y_regularizer": "none", "type_losses": {"boolean": "hinge"}, "tolerance": 0},
}


def ratios(service: Service, cohorts: Path) -> Iterator[Ratio]:
    file = cohorts / "admissions/records.csv.gz"
    case = scored_case(cohorts / "admissions")
    warm(service, case, "glrm")
    ours, our_score = from_file_to_subtypes(service, file.parent, case, case.n_subtypes)
    reading, (ids, values, flags) = timed(lambda: _standardised(file))

    def beside(peer: str, seconds: float, labels: Ints, target: int) -> Ratio:
        theirs = reading + seconds
        their_score = score(case, pl.DataFrame({"patient_id": ids, "subtype": labels}))
        return Ratio(
            "admissions, file to subtypes",
            f"{ours:.1f} s, scoring {our_score:.3f}",
            f"{peer} {theirs:.1f} s, scoring {their_score:.3f}",
            theirs / ours,
            f"{target}, no lower",
            theirs >= target * ours and our_score >= their_score,
        )

    yield beside("StepMix", *timed(lambda: _latent_classes(values, flags, case.n_subtypes)), 15)
    with _h2o(service.folder) as h2o:
        fitting, (solving, x, their_objective) = timed(lambda: _fit_h2o(h2o, values, flags, service.folder))
    clustering, labels = timed(lambda: KMeans(case.n_subtypes, n_init=10, random_state=0).fit_predict(x))
    yield beside("H2O", fitting + clustering, labels, 20)
    seconds, objective = _solve_until(file, their_objective)
    yield Ratio(
        "GLRM solver, to H2O's objective",
        f"{seconds:.1f} s to {objective:,.0f}",
        f"H2O {solving:.1f} s to {their_objective:,.0f}",
        solving / seconds,
        "100",
        solving >= 100 * seconds and objective <= their_objective,
    )


def _standardised(file: Path) -> tuple[pl.Series, Floats, Bools]:
    """Ids, values, and which columns are flags."""
    table = pl.read_csv(file, infer_schema_length=None)
    ids, table = table["patient_id"].cast(str), table.drop("patient_id").cast(pl.Float64)
    flags, values = np.array([column.drop_nulls().is_in([0.0, 1.0]).all() for column in table]), table.to_numpy()
    return ids, np.where(flags, values, (values - np.nanmean(values, 0)) / np.nanstd(values, 0).clip(1e-9)), flags


def _latent_classes(values: Floats, flags: Bools, n_subtypes: int) -> Ints:
    from stepmix.stepmix import StepMix

    kinds = {"binary_nan": flags, "gaussian_spherical_nan": ~flags}
    parts = {kind: {"model": kind, "n_columns": int(own.sum())} for kind, own in kinds.items()}
    ordered = np.hstack([values[:, own] for own in kinds.values()])
    model = StepMix(n_subtypes, measurement=parts, random_state=0, verbose=0, progress_bar=0)
    return np.asarray(model.fit(ordered).predict(ordered))


def _objective(values: Floats, flags: Bools, u: Floats) -> float:
    return float(np.nansum(np.where(flags, np.maximum(1 - (2 * values - 1) * u, 0), (values - u) ** 2)))


def _solve_until(file: Path, target: float) -> tuple[float, float]:
    """The fewest sweeps that reach the target, timed from a fresh start."""
    cohort = read_dataset([File(file.name, file.read_bytes())], DatasetOptions()).cohort
    inputs = Features.fit(cohort, "standard").transform(cohort).inputs
    flags = np.array([column.type == "boolean" for column in inputs.records.columns])
    for sweeps in (1, 2, 3, 4, 6, 8, 12, 20, 40):
        params = GlrmParams.model_validate(_SAME_PROBLEM | {"max_sweeps": sweeps})
        layout = MatrixLayout.fit(inputs, params)
        problem = Factorization(layout.matrix(inputs), layout, params, 0)
        with one_library_thread():
            few = replace(problem, matrix=problem.matrix.rows(slice(200)))
            few.solve(_RANK, 0, lambda _: None)  # loads the kernels
            seconds, fit = timed(partial(problem.solve, _RANK, 0, lambda _: None))
        u = (fit.x @ fit.loadings.y)[:, [span.start for span in layout.spans]]
        if (objective := _objective(inputs.records.dense(), flags, u)) <= target:
            break
    return seconds, objective


def _fit_h2o(h2o: Any, values: Floats, flags: Bools, folder: Path) -> tuple[float, Floats, float]:
    frame = pl.DataFrame(values).fill_nan(None)
    frame.with_columns(pl.nth(np.flatnonzero(flags).tolist()).cast(pl.Int8)).write_csv(folder / "h2o.csv")
    data = h2o.import_file(str(folder / "h2o.csv"), col_types=["enum" if flag else "real" for flag in flags])
    model = h2o.estimators.H2OGeneralizedLowRankEstimator(
        k=_RANK,
        loss_by_col=["Hinge"] * int(flags.sum()),
        loss_by_col_idx=np.flatnonzero(flags).tolist(),
        max_iterations=200,
        max_runtime_secs=120,
        seed=0,
    )
    seconds, _ = timed(lambda: model.train(training_frame=data))
    output = model._model_json["output"]
    return seconds, h2o.get_frame(output["representation_name"]).as_data_frame().to_numpy(), output["objective"]


@contextmanager
def _h2o(folder: Path) -> Iterator[Any]:
    """On loopback, with no search for other nodes and no telemetry."""
    os.environ |= {"DO_NOT_TRACK": "1", "H2O_DISABLE_STRICT_VERSION_CHECK": "1"}
    import h2o

    port = free_port()
    (folder / "nodes").write_text(f"127.0.0.1:{port}\n")
    where = ["-ip", "127.0.0.1", "-web_ip", "127.0.0.1", "-port", str(port), "-flatfile", "nodes", "-ice_root", "."]
    command = [
        "java",
        "-Xmx8g",
        "-Dsys.ai.h2o.telemetry.disabled=true",
        "-jar",
        str(Path(h2o.__file__).parent / "backend/bin/h2o.jar"),
        *where,
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/3/Cloud", trust_env=False).is_success, 120)
            h2o.connect(url=f"http://127.0.0.1:{port}", verbose=False)
            h2o.no_progress()
            yield h2o
            h2o.connection().close()
        finally:
            server.kill()
