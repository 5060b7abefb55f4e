"""A user's own `app` or `models`, beside their notebook."""

import subprocess
import sys

import pytest

ASKING = """
import sys, phenoserve, pytest
assert not {"torch", "fastapi", "celery"} & set(sys.modules)

from models.own import ANSWER
assert ANSWER == 42

for statement in ("from app import server", "import app.server", "import app; app.server"):
    with pytest.raises((ImportError, AttributeError), match="together with .*app.py; rename"):
        exec(statement)
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "app.py").write_text("server = 1\n")
    (tmp_path / "models").mkdir()
    (tmp_path / "models/own.py").write_text("ANSWER = 42\n")
    return lambda script: subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)


def test_a_plain_folder_stays_in_reach_and_a_hidden_module_is_named(run):
    done = run(ASKING)
    assert done.returncode == 0, done.stderr


def test_a_plain_folder_is_not_hidden_by_the_installation_alone(run):
    assert run("from models.own import ANSWER; print(ANSWER)").stdout == "42\n"


def test_a_module_that_came_first_is_named(run, tmp_path):
    assert f"together with {tmp_path / 'app.py'}; rename" in run("import app, phenoserve").stderr
