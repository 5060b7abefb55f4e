import io

import httpx
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from app.analysis.assignment_table import CSV, PARQUET
from phenoserve import Client, DataWarning, ServerError, Subtyper, connection
from tests.support.samples import CLINIC_OPTIONS, QUICK, clinic_patients

VARYING = ["model_id", "verdict"]


@pytest.fixture(scope="module")
def client(service):
    with Client(str(service.base_url), service.settings["PHENOSERVE_API_KEY"], trust_env=False) as opened:
        yield opened


@pytest.fixture(scope="module")
def remote(client, table, settings):
    return client.fit(table, **settings)


def test_a_server_finds_the_estimators_subtypes_to_the_last_bit(remote, fitted, table):
    new = table[::-1].drop(columns="id")
    assert remote.assign(new).drop(columns=VARYING).equals(fitted.assign(new).drop(columns=VARYING))
    members = remote.members().set_index("patient_id")["subtype"]
    assert members[fitted.patient_ids_].tolist() == fitted.labels_.tolist()
    assert remote.name in remote.client.models()["id"].tolist()


def test_a_server_writes_the_estimators_report(remote, fitted, table):
    here = clone(fitted).fit(table)
    report = here.report()
    of_the_server = {"model_id", "dataset_name"}  # where a dataset without a name goes by its id
    assert report.details.model_dump(exclude=of_the_server) == remote.report().details.model_dump(exclude=of_the_server)
    assert report.table.loc[0, "all: count"] == "90"
    assert report._repr_html_().count("<") == 2
    assert remote.client.push(here).description_.verdict == report.verdict


def test_eligibility_is_previewed(client, table):
    preview = client.eligibility(client.upload(table.assign(age=20 + 15 * table["kind"])), frame={"min_age": 30})
    assert (preview.n_patients, preview.included.exact) == (90, 60)


def test_a_model_moves_both_ways(client, remote, fitted, table):
    expected = fitted.predict_proba(table)
    assert (client.push(fitted).predict_proba(table) == expected).all()
    assert (remote.pull().predict_proba(table) == expected).all()


def test_what_the_reading_changed_is_a_warning(remote, table):
    with pytest.warns(DataWarning, match="a bound"):
        remote.predict(table[:2].assign(bili=["<1.5", "2.5"]))


def test_a_refusal_and_a_failed_job_give_the_servers_words(client, table):
    with pytest.raises(ServerError, match="no such model") as refusal:
        client.model("..?").predict(table)
    assert refusal.value.status == 404
    with pytest.raises(ServerError, match="91 subtypes cannot be found"):
        client.fit(table, 91)


def test_batch_answers_come_as_csv_and_parquet(service, remote):
    patients = [{"id": "=1+1", "record": {"bili": 6.1}}, {"id": "bad", "record": {"bili": "high"}}]
    path = f"/v1/models/{remote.name}/assign-batch"
    first, second = service.call("POST", path, {"patients": patients})["assignments"]
    for media_type, read, id_ in ((CSV, pl.read_csv, "'=1+1"), (PARQUET, pl.read_parquet, "=1+1")):
        answer = service.post(
            path, json={"patients": patients}, headers={"Accept": f"application/json;q=0.5, {media_type}"}
        )
        assert answer.headers["content-type"].startswith(media_type)
        rows = read(io.BytesIO(answer.content))
        assert rows["patient_id"].to_list() == [id_, "bad"]
        assert list(rows.select("^probability_.*$").row(0)) == first["probabilities"]
        assert rows.select("subtype", "flags", "error").row(1) == (None, "invalid", second["error"])


def test_a_jobs_assignments_come_as_a_table(service, remote):
    job = service.submit({"id": remote.description_.dataset_id}, kind="assign", model_id=remote.name)
    service.ended(job, "succeeded")
    rows = pd.read_parquet(io.BytesIO(service.get(f"{job}/result", headers={"Accept": PARQUET}).content))
    assert rows["subtype"].tolist() == remote.members()["subtype"].tolist()


class LosingAnswers(httpx.HTTPTransport):
    """The server gets every request, but its first answer to a POST is lost."""

    lost = False

    def handle_request(self, request):
        response = super().handle_request(request)
        if request.method == "POST":
            self.lost = not self.lost
            if self.lost:
                response.close()
                raise httpx.ReadError("lost")
        return response


def test_a_lost_answer_does_nothing_twice(client, service, table, settings, fitted):
    key = service.settings["PHENOSERVE_API_KEY"]
    before = len(client.datasets()), len(client.jobs()), len(client.models())
    with Client(str(service.base_url), key, transport=LosingAnswers()) as unlucky:
        assert unlucky.fit(table, **settings).n_subtypes_ == 3
        with pytest.raises(ServerError, match="No answer came"):
            unlucky.push(fitted)
    assert (len(client.datasets()), len(client.jobs()), len(client.models())) == (
        before[0] + 1,
        before[1] + 1,
        before[2] + 2,
    )


@pytest.mark.parametrize(
    ("method", "status", "n_sent"), [("GET", 503, 3), ("POST", 503, 1), ("POST", 429, 3), ("GET", 500, 1)]
)
def test_only_passing_failures_are_retried_and_after_the_time_asked(monkeypatch, method, status, n_sent):
    pauses, sent = [], []
    monkeypatch.setattr(connection.time, "sleep", pauses.append)
    answering = httpx.MockTransport(
        lambda one: sent.append(one) or httpx.Response(status, headers={"Retry-After": "7"})
    )
    with pytest.raises(ServerError, match=str(status)):
        Client("http://server.test", "key", retries=2, transport=answering).call(method, "/v1/keys")
    assert (len(sent), pauses) == (n_sent, [7] * (n_sent - 1))


def test_a_server_finds_the_same_subtypes_in_visits_with_a_code_map(client):
    patients, groups = clinic_patients(45)[::-1], pd.DataFrame({"code": ["K74.3", "I10"], "group": ["liver", "heart"]})
    settings = {"n_subtypes": 3, "params": QUICK["tlstm"], "options": CLINIC_OPTIONS, "code_map": groups}
    here, there = Subtyper(**settings).fit(patients), client.fit(patients, **settings)
    assert here.patient_ids_.tolist() == [patient["id"] for patient in patients]
    assert here.description_.code_map is not None
    assert (here.transform(patients) == there.transform(patients)).all()
    assert here.labels_.tolist() == there.predict(patients).tolist()


def test_a_cohort_in_parts_gives_the_model_of_one_upload(client, remote, table, settings):
    parts = [client.upload(part, **settings["options"]) for part in (table[:50], table[50:])]
    with pytest.raises(ServerError, match="Parts 1 and 3 share patients"):
        client.combine([*parts, parts[0]])
    cohort = client.combine(parts, "whole")
    client.delete(*parts)
    assert (cohort.name, cohort.n_patients, cohort.parts) == ("whole", 90, [part.id for part in parts])
    model = client.fit(cohort, settings["n_subtypes"], params=settings["params"])
    assert model.members().equals(remote.members())
    assert len(client.run("assign", cohort, model_id=model.name)["assignments"]) == 90
