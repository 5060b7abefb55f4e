"""No lookup waits for a kernel to compile."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from unittest.mock import Mock

from fastapi.testclient import TestClient

from app.analysis.description import describe
from app.analysis.plan import Plan
from app.api import server
from app.settings import Settings
from app.store import models
from app.store.database import Database
from benchmarks.simulators import Simulation, simulate
from benchmarks.stages import Illness, plant
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients, fit, read
from tests.support.service import wait_for

# Prints the kernels that lookups needed beyond those of the warmup, and the heavy libraries that were loaded.
LOOKUPS = """
import gc, json, pathlib, sys
from numba.core.dispatcher import Dispatcher
from app.api.serving.warmup import *
from app.analysis.assignment import assign_each, assign_one
from tests.support.samples import clinic_patients, read

def kernels():
    return {f"{one} {types}" for one in gc.get_objects() if isinstance(one, Dispatcher) for types in one.signatures}

warm_up()
known, patients = kernels(), clinic_patients(140)
for file in pathlib.Path(sys.argv[1]).iterdir():
    pipeline = Pipeline.from_bytes(file.read_bytes())
    for some in (patients, patients[:1], [{}]):
        list(assign_each(pipeline, "", some)), assign_one(pipeline, "", some[0]), explain(pipeline, "", some[0])
        impute(pipeline, some), pipeline.model.encoder.targets and predict(pipeline, some)
    list(assign_cohort(pipeline, "", read(clinic_patients(140)).cohort.batches(130)))
heavy = {"torch", "sklearn", "statsmodels"} & set(sys.modules)
print(json.dumps([sorted(kernels() - known), len(known), sorted(heavy)]))
"""


def test_the_warmup_leaves_no_kernel_for_a_lookup_to_compile(tmp_path):
    sequences = read(clinic_patients(), **CLINIC_OPTIONS)
    table = read([{"id": one["id"], "record": one["record"]} for one in clinic_patients()], ignore=["name"])
    flares = read(simulate(Simulation("visits", patients=90, features=4, shares=(1, 1), separation=4)).frame)
    frame = {"zero_codes": ["I10"], "start": -99, "end": 600, "merge_within": 30, "min_age": 30, "min_values": 2}
    plans = [
        (sequences, "tlstm", {}, {"targets": ["died", "score"], "frame": frame}),
        (sequences, "tlstm", {"autoencoder": "paper", "cell": "mf2", "hidden_sizes": [8, 1]}, {"targets": ["score"]}),
        (table, "tlstm", {"embedding_size": 1, "clustering": "ward"}, {}),
        (sequences, "glrm", {"x_regularizer": "non_negative"}, {"frame": frame}),
        (table, "glrm", {"rank": 1}, {}),
        (sequences, "glrm", {"view": "swing", "spread": "own"}, {"adjust_for": ["sex", "smoker"]}),
        (flares, "glrm", {"view": "change"}, {}),
        (read(plant(Illness(), 80, seed=0).visits), "glrm", {"view": "course"}, {"stages": True}),
    ]
    for number, (dataset, method, params, plan) in enumerate(plans):
        trained = fit(dataset, method=method, n_subtypes=2, params=QUICK[method] | params, **plan)
        (tmp_path / str(number)).write_bytes(trained.content)
    output = subprocess.check_output([sys.executable, "-c", LOOKUPS, tmp_path], text=True)
    needed, n_known, heavy = json.loads(output)
    assert (needed, heavy) == ([], [])
    assert n_known > 20


def test_a_server_with_models_is_not_ready_and_imports_none_until_it_has_warmed_up(tmp_path, monkeypatch):
    may_end = threading.Event()
    monkeypatch.setattr(server, "warm_up", may_end.wait)
    monkeypatch.setattr(server, "gc", Mock())  # so that it does not tune the collector of the tests
    monkeypatch.setattr(server, "set_up_logs", lambda: None)
    monkeypatch.setenv("PHENOSERVE_DATA_DIR", str(tmp_path))
    db = Database(Settings().database)
    db.migrate()
    trained = fit(read(clinic_patients(), **CLINIC_OPTIONS), method="glrm", n_subtypes=2)
    about = describe(trained, Plan(method="glrm")).model_dump_json()
    file, key = trained.pipeline.to_bytes(about), Settings().admin_key()
    with TestClient(server.create_api()) as client:
        assert client.get("/readyz").status_code == 200
        models.import_file(db.for_project("default"), file)
        assert [client.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 503]
        with ThreadPoolExecutor() as pool:
            importing = pool.submit(client.post, "/v1/models", content=file, headers={"Authorization": f"Bearer {key}"})
            assert wait([importing], 0.5).not_done
            may_end.set()
            assert importing.result().status_code == 201
        assert wait_for(lambda: client.get("/readyz").is_success, 60)
