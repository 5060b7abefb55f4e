"""No input gives a 500. The runs are short and seeded."""

import subprocess
import sys
from pathlib import Path

from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients
from tests.support.service import serving

CONFIG = """
[parameters]
model = "{model}"
dataset_id = "{dataset}"
"""


def test_schemathesis_finds_no_server_error(tmp_path):
    with serving(tmp_path) as service:
        dataset = service.call("POST", "/v1/datasets", {"patients": clinic_patients(30), **CLINIC_OPTIONS})
        model = service.train(dataset, method="glrm", n_subtypes=2, params=QUICK["glrm"]).rpartition("/")[2]
        service.call("PUT", "/v1/aliases/kept", {"model_id": model})
        (tmp_path / "schemathesis.toml").write_text(CONFIG.format(model=model, dataset=dataset["id"]))
        command = [
            *(Path(sys.executable).with_name("schemathesis"), "run", str(service.base_url.join("/openapi.json"))),
            *("--header", f"Authorization: {service.headers['Authorization']}", "--checks", "not_a_server_error"),
            *("--phases", "examples,fuzzing", "--max-examples", "10", "--seed", "0", "--suppress-health-check", "all"),
            *("--exclude-operation-id-regex", "delete_(dataset|model|alias)", "--request-timeout", "120"),
        ]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-5000:] + run.stderr + service.log()[-3000:]
        assert '"exception"' not in service.log()
