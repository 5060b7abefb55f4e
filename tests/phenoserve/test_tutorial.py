import re
import shutil
from pathlib import Path

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


def test_the_tutorial_runs_as_written_and_finds_what_it_says(service, shared, tmp_path, monkeypatch):
    shutil.copy(shared / "data/pbcseq/pbcseq.csv", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PHENOSERVE_URL", str(service.base_url))
    monkeypatch.setenv("PHENOSERVE_API_KEY", service.settings["PHENOSERVE_API_KEY"])
    monkeypatch.setenv("no_proxy", "*")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)), names)
    names["client"].call("DELETE", "/v1/aliases/pbc")
    names["client"].close()

    patients, report, answer = names["patients"], names["report"], names["answer"]
    assert patients["failed_criteria"][patients["subtype"].isna()].tolist() == ["min_visits"] * 27
    first_visits = names["visits"].groupby("id").first().reset_index().assign(subtype=patients["subtype"])
    means = first_visits.assign(ended=first_visits["status"] > 0).groupby("subtype")[["bili", "stage", "ended"]].mean()
    assert means.idxmax().tolist() == [answer["subtype"]] * 3
    assert report.details.survival.logrank_p < 1e-6
    assert answer["verdict"] == report.verdict != "none"
    assert "Subtype report" in (tmp_path / "pbc.html").read_text()
