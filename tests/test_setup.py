"""`scripts/setup`, and the versions that it installs."""

import os
import shutil
import subprocess
from importlib.metadata import distributions
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("has_gpu", "failing", "sources"),
    [
        (False, "nothing", ["--no-index"]),
        (False, "--no-index", ["--no-index", "--index-url"]),
        (False, "torch", ["--no-index", "--index-url"]),
        (True, "nothing", []),
    ],
)
def test_only_a_machine_with_a_gpu_gets_cuda_unless_it_is_told(tmp_path, has_gpu, failing, sources):
    programs = {
        "bin/python3": "true",
        "bin/uname": "echo Linux",
        "bin/nvidia-smi": "true" if has_gpu else "false",
        ".venv/bin/python": "true",
        ".venv/bin/phenoserve": 'echo "$*" >>calls',
        ".venv/bin/pip": f'echo "$*" >>calls; case "$*" in *{failing}*) exit 1;; esac',
    }
    for name, script in programs.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    environment = {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    run = subprocess.run([tmp_path / "scripts/setup"], env=environment, capture_output=True, text=True, check=True)
    *for_torch, project, last = (tmp_path / "calls").read_text().splitlines()
    assert [word for call in for_torch for word in call.split() if "index" in word] == sources
    assert project.endswith("--editable .[dev]")
    assert last == "compile"
    assert ("3 GB of CUDA" in run.stderr) == (failing == "torch")


@pytest.mark.parametrize("python", ["3.11.2", "3.12.0", "3.13.0"])
def test_no_pinned_version_refuses_a_supported_python(python):
    pins = set((ROOT / "constraints.txt").read_text().split())
    pinned = [one for one in distributions() if f"{one.name}=={one.version}" in pins]
    assert len(pinned) > 100
    assert [one.name for one in pinned if python not in SpecifierSet(one.metadata.get("Requires-Python", ""))] == []
