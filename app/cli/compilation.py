"""`compile`: small fits on generated patients, which leave the numerical code compiled on disk for real ones."""

import numpy as np
from pydantic_core import to_json

from app.analysis.new_files import read_files
from app.api.serving.warmup import warm_up
from app.cli.demo import generate_patients
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.local import LocalModel
from app.progress import progress_bar
from models.floor import COUNT_FLOOR
from models.methods import METHODS

_PATIENTS = 60


def compile_kernels() -> None:
    with progress_bar("Compiling") as announce:
        announce("lookups", 0)
        warm_up()
        sent = to_json(generate_patients(_PATIENTS, np.random.default_rng(0)))
        read = read_files([File("generated.json", sent)], DatasetOptions())
        for done, method in enumerate(METHODS):
            announce(method, 0.6 + 0.4 * done / len(METHODS))
            LocalModel.fit(read, {"method": method, "n_subtypes": 3}, [], COUNT_FLOOR, lambda *_: None)
