import json
import os
import subprocess
import sys

import polars as pl
import pytest

from app.cli.offline import assign_files, fit_files
from tests.support.samples import QUICK, fit, read
from tests.support.service import COMMAND, free_port, launched, wait_for

ROWS = [f"p{i:02},{i % 2 * 5 + i / 50},{('a', 'b', 'c')[i % 3]},{i % 4},{i % 2}\n" for i in range(48)]
TABLE = "who,x,kind,grade,died\n" + "".join(ROWS)
OPTIONS = {"patient_column": "who", "outcomes": ["died"], "types": {"grade": "categorical"}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for name in ("app.py", "models.py"):
        (folder / name).write_text("raise SystemExit('the wrong module')\n")

    settings = os.environ | {"PHENOSERVE_DATA_DIR": str(folder / "data")}

    def command(*arguments, **files):
        for name, text in files.items():
            (folder / f"{name}.csv").write_text(text)
        return subprocess.run([COMMAND, *arguments], cwd=folder, env=settings, capture_output=True, text=True)

    flags = ["--n-subtypes", "2", "--options", json.dumps(OPTIONS), "--params", json.dumps(QUICK["glrm"])]
    flags += ["--job", '{"adjust_for": []}']
    fitted = command("fit", "all.csv", "--out", "model", *flags, all=TABLE)
    assert (fitted.returncode, fitted.stdout) == (0, ""), fitted.stderr
    return command


def test_assign_prints_the_members_also_for_one_patient_with_fewer_columns(run):
    members = fit(read(TABLE, **OPTIONS), method="glrm", n_subtypes=2, adjust_for=[]).members
    assert run("assign", "model", "all.csv").stdout == members.write_csv()
    alone = run("assign", "model", "one.csv", one="who,x,kind,grade\n" + ROWS[1][:-3])
    assert alone.stdout == members[1].write_csv()


def test_fit_writes_a_report_and_assign_a_table_with_its_verdict(tmp_path):
    table, model, report, out = (tmp_path / name for name in ("all.csv", "model", "report.html", "out.parquet"))
    table.write_text("who,x,kind,grade,died\n" + "".join(ROWS[::-1]))
    fit_files([table], model, {"n_subtypes": 2, "params": QUICK["glrm"]}, json.dumps(OPTIONS), [], report)
    assign_files(model, [table], "{}", out)
    rows = pl.read_parquet(out)
    assert rows["patient_id"].to_list() == [row[:3] for row in ROWS[::-1]]
    assert rows["verdict"][0] in report.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["assign", "all.csv", "all.csv"], "Error: all.csv is not a phenoserve model"),
        (["backup", "copy"], "holds no database"),
        (["fit", "all.csv", "--out", "all.csv"], "Error: --out: the model would overwrite"),
        (["fit", "all.csv", "--out", "other", "--report", "other"], "Error: --report: the report would overwrite"),
        (["fit", "all.csv", "--out", "other", "--n-subtypes", "49"], "Error: 49 subtypes cannot be found"),
    ],
)
def test_a_mistake_gets_one_plain_line(run, arguments, message):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_help_loads_no_heavy_library():
    script = "import sys, app.cli; print(sorted({'numpy', 'pydantic', 'sqlalchemy'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_demo_prints_a_curl_line_that_works_with_a_key_of_its_own(tmp_path, need):
    need("curl")
    with launched(tmp_path, ["demo", "--port", str(free_port())], {}):
        lines = wait_for(lambda: [line for line in (tmp_path / "log.txt").read_text().splitlines() if "curl " in line])
        answer = subprocess.check_output(lines[0], shell=True, env=os.environ | {"no_proxy": "*"})
    assert json.loads(answer)["subtype"] in (0, 1, 2)
    assert '"level"' not in (tmp_path / "log.txt").read_text()
    key = tmp_path / "data" / "api-key"
    assert key.stat().st_mode & 0o777 == 0o600
    assert key.read_text().strip() not in (tmp_path / "log.txt").read_text()
