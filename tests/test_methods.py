"""One line in the registry takes a new encoder through the whole product."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

# In a process of its own, since the API's and the commands' choices are settled as they are imported.
WITH_PCA = """
from models.methods import METHODS
METHODS["pca"] = "tests.support.pca:Pca"

import json, pathlib, sys
from app.cli import cli
heavy = {"help": sorted({"numba", "torch"} & set(sys.modules))}

from fastapi.testclient import TestClient
from app.api.server import create_api
from app.api.serving.warmup import warm_up
warm_up()
client = TestClient(create_api())
schemas, pages = client.get("/openapi.json").json()["components"]["schemas"], client.get("/static/methods.js").text
heavy["api"] = sorted({"torch"} & set(sys.modules))

from app.analysis.assignment import assign_each
from app.analysis.pipeline import Pipeline, read_about
from app.analysis.plan import Plan
from app.report.assembly import build_report
from tests.support.samples import patients_in, read
table, out = sys.argv[1:]
cli(["fit", table, "--out", out, "--method", "pca", "--n-subtypes", "3", "--params",
     '{"components": 3, "view": "encoder"}'], standalone_mode=False)
content, upload = pathlib.Path(out).read_bytes(), pathlib.Path(table).read_text()
pipeline = Pipeline.from_bytes(content)
subtypes = [answer["subtype"] for answer in assign_each(pipeline, "m", patients_in(upload))]
report = build_report(pipeline, "m", read(upload), Plan(method="pca", n_subtypes=3), 1, lambda *_: None)
print(json.dumps([heavy, schemas, pages, read_about(content)["description"], subtypes, report.methods.text]))
"""


def test_a_third_encoder_needs_one_line(tmp_path, monkeypatch):
    kinds = np.arange(90) % 3
    values = 8 * np.eye(3, 4)[kinds] + np.random.default_rng(0).normal(size=(90, 4))
    table = pl.DataFrame(values.round(2), list("abcd")).with_columns(
        patient_id=pl.Series([f"p{n:02}" for n in range(90)])
    )
    table.write_csv(tmp_path / "table.csv")
    monkeypatch.setenv("PHENOSERVE_DATA_DIR", str(tmp_path))
    command = [sys.executable, "-c", WITH_PCA, tmp_path / "table.csv", tmp_path / "pca.model"]
    *printed, result = subprocess.check_output(command, text=True).splitlines()
    heavy, schemas, pages, description, subtypes, paragraph = json.loads(result)

    assert heavy == {"help": [], "api": []}
    assert "PCA warms up" in printed
    job = schemas["JobRequest"]["properties"]
    assert job["method"]["anyOf"][0]["enum"] == ["tlstm", "glrm", "pca"]
    assert {"$ref": "#/components/schemas/PcaParams"} in job["params"]["anyOf"]
    assert "components" in schemas["PcaParams"]["properties"]
    assert '"pca": {"label": "PCA", "summary": "Principal components of the record.", "params": "PcaParams"}' in pages
    assert (description["method"], description["params"]["components"]) == ("pca", 3)
    assert adjusted_rand_score(kinds, subtypes) > 0.9
    assert "encoded in 3 dimensions by principal component analysis, and divided" in paragraph
