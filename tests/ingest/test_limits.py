"""Past a limit comes a refusal, under a cap on memory and processor time. No damage gives anything but a refusal."""

import gzip
import io
import subprocess
import sys
import zipfile

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app import limits
from app.errors import UserError
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from benchmarks.writers import WRITERS, generate

CAPPED_READER = """
import resource, sys
from pathlib import Path
import psutil
from app.errors import UserError
from app.ingest.dataset import DatasetOptions, File, read_dataset

read_dataset([File("small", b"x,y\\n1,2\\n")], DatasetOptions())
room = psutil.Process().memory_info().data + (1 << 30)
resource.setrlimit(resource.RLIMIT_DATA, (room, room))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for path in sorted(Path().iterdir()):
    try:
        read_dataset([File(path.name, path.read_bytes())], DatasetOptions())
    except UserError as error:
        print(error)
"""


def archive(name, content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        packed.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_too_much_is_refused_within_a_gigabyte(tmp_path):
    megabyte_of_zeros = gzip.compress(bytes(limits.MEGABYTE))
    too_many = range(limits.COLUMNS + 1)
    (tmp_path / "1").write_bytes(megabyte_of_zeros * (limits.UNPACKED_BYTES // limits.MEGABYTE + 1))
    (tmp_path / "2").write_text(",".join(f"c{j}" for j in too_many) + "\n" + ",".join("1" for _ in too_many))
    (tmp_path / "3").write_text('{"patients": ' + "[" * 1_000_000)
    (tmp_path / "4").write_text("patient_id,code\n" + "".join(f"1,c{j}\n" for j in range(limits.CODES + 1)))
    (tmp_path / "5").write_bytes(archive("inner.zip", archive("a.csv", "x,y\n1,2\n")))
    pl.DataFrame({"x" * (limits.NAME_LENGTH + 1): [1], "y": [2]}).write_parquet(tmp_path / "6")
    run = subprocess.run([sys.executable, "-c", CAPPED_READER], cwd=tmp_path, capture_output=True, text=True)
    causes = ("unpacks to more than", "columns", "recursion limit", "different codes", "inside a zip", "too long")
    assert [cause in line for cause, line in zip(causes, run.stdout.splitlines(), strict=True)] == [True] * 6, run


def test_a_path_in_an_archive_is_only_a_name(tmp_path, monkeypatch):
    (tmp_path / "inside").mkdir()
    monkeypatch.chdir(tmp_path / "inside")
    dataset = read_dataset([File("a.zip", archive("../outside.csv", "x,y\n1,2\n"))], DatasetOptions())
    assert (len(dataset.cohort), [path.name for path in tmp_path.rglob("*")]) == (1, ["inside"])


SAMPLES = {name: WRITERS[name](generate(2)) for name in ("CSV events", "CSV visits", "JSON", "FHIR NDJSON", "OMOP")}
PIECES = [b"", b",", b"\n", b'"', b"\0", b"\xff", b"null", b"[]", b"{}", b"-1e999", b"9" * 30, b"0000-00-00", b"true"]


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(name, data):
    files = list(SAMPLES[name])
    which = data.draw(st.integers(0, len(files) - 1))
    content = files[which].content
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        content = (
            content[:start] + data.draw(st.sampled_from(PIECES)) + content[start + data.draw(st.integers(0, 12)) :]
        )
    files[which] = File(files[which].name, content)
    try:
        outcome = read_dataset(files, DatasetOptions()).summary.model_dump_json()
    except UserError as error:
        outcome = str(error)
    assert outcome
