"""A user's own `app` or `models`, beside their notebook."""

import subprocess
import sys

import pytest

ASKING = """
import pickle, sys, phenoserve, pytest
assert not {"torch", "fastapi", "celery"} & set(sys.modules)

from models.own import ANSWER
assert ANSWER == 42

ours = sys.modules["models.model"].Model
assert pickle.loads(pickle.dumps(ours)) is ours

for statement in ("import app", "import app.server", "from app import settings"):
    with pytest.raises(ImportError, match="together with .*app.py; rename"):
        exec(statement)
for statement in ("from models import model", "from models.model import Model", "import models.net"):
    with pytest.raises(ImportError, match="together with .*model.py; rename"):
        exec(statement)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "app.py").write_text("settings = 1\n")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/own.py").write_text("ANSWER = 42\n")
    (tmp_path / "models/model.py").write_text("Model = 'theirs'\n")
    (tmp_path / "models/net.py").write_text("from .model import Model\n")
    return lambda script: subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)


def test_a_plain_folder_stays_in_reach_and_a_hidden_module_is_named(run):
    done = run(ASKING)
    assert done.returncode == 0, done.stderr


def test_the_installation_alone_hides_nothing(run):
    assert run("from models import own, model; print(own.ANSWER, model.Model)").stdout == "42 theirs\n"


@pytest.mark.parametrize(("module", "file"), [("app", "app.py"), ("models.model", "models/model.py")])
def test_a_module_that_came_first_is_named(run, tmp_path, module, file):
    assert f"together with {tmp_path / file}; rename" in run(f"import {module}, phenoserve").stderr
