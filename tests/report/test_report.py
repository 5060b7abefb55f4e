"""What a report says of a cohort whose truth is known."""

import csv
import io
import json
from base64 import b64decode
from datetime import date, timedelta
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from lifelines.statistics import multivariate_logrank_test

from app.analysis.plan import Plan, settle
from app.errors import InputError
from app.report.assembly import build_report
from app.report.methods import data_checksum
from app.report.page import report_page
from app.report.profile import profile_cohort, table_at
from app.report.spreadsheet import table_csv
from app.report.subjects import read_subjects
from app.report.validation import compare
from models.evidence.findings import Replication
from models.evidence.rule import bedside_rule
from models.evidence.variables import Variable
from tests.support.samples import QUICK, fit, followed_patients, read

JOB = {"method": "glrm", "n_subtypes": 3, "frame": {"end": 700}}
MARKUP, FORMULA, MATHS = "<script>alert(1)</script>", '=HYPERLINK("x")', "$\\frac{$ 血\x01</text>"


def quietly(*_):
    pass


def report_on(dataset, floor=11, **job):
    job = {"params": QUICK[job["method"]]} | job
    trained = fit(dataset, floor=1, **job)
    report = build_report(trained.pipeline, "m", dataset, settle(Plan(**job), dataset.summary), floor, quietly)
    report.names = [f"Subtype {subtype}" for subtype in range(len(report.sizes))]
    return trained, report


def profile_of(dataset, **job):
    trained = fit(dataset, **JOB | job)
    return trained, profile_cohort(read_subjects(trained.pipeline, dataset, 11, quietly), quietly)


def row_of(rows, feature, level=None):
    return next(row for row in rows if (row.feature, row.level) == (feature, level))


@pytest.fixture(scope="module")
def clinic():
    patients, options = followed_patients()
    dataset = read(patients, **options)
    trained, report = report_on(dataset, **JOB)
    return patients, dataset, trained, report


def test_table_1_describes_the_members(clinic):
    patients, _, trained, report = clinic
    subtypes = trained.members["subtype"].to_numpy()
    bili = np.array([np.mean([visit["values"]["bili"] for visit in one["visits"]]) for one in patients])
    coded = np.array([any("I10" in visit["codes"] for visit in one["visits"]) for one in patients])
    assert [size.exact for size in report.sizes] == np.bincount(subtypes).tolist()
    for k in range(3):
        assert row_of(report.table, "bili").subtypes[k].mean == pytest.approx(bili[subtypes == k].mean())
        count = row_of(report.table, "I10").subtypes[k].count
        assert count.at_least <= coded[subtypes == k].sum() <= count.at_most
    assert report.codes[subtypes[2]].distinctive[0] == "K74.3"
    assert {row.feature for row in report.table if not row.descriptive} == {"centre"}
    assert {row.feature for row in report.outcomes if not row.descriptive} == {"died", "score"}
    assert row_of(report.outcomes, "died").subtypes[subtypes[2]].mean == 1


def test_the_report_has_every_part_and_no_patient(clinic):
    _, dataset, trained, report = clinic
    assert (report.verdict, report.artefacts) == ("supported", [])
    assert [figure.name for figure in report.pictures] == [
        *("flow", "heat_map", "trajectories", "survival", "embedding", "choice"),
        *("consensus", "transitions", "recognition", "loss", "latent_features", "dendrogram", "error_by_rank"),
    ]
    assert "low albumin" in report.suggested_names[trained.members["subtype"][1]]
    assert 3 <= len({condition.feature for condition in report.rule.conditions}) <= 6
    assert report.rule.agreement > 0.9
    assert report.methods.data_checksum in report.methods.text
    published = json.loads(report.model_dump_json())
    for figure in published["pictures"]:
        figure["svg"] = " ".join(ElementTree.fromstring(figure["svg"]).itertext())
    assert not any(id_ in json.dumps(published) for id_ in [*dataset.cohort.ids, "name-1"])


def test_the_checksum_follows_the_values_and_not_their_order():
    patients, options = followed_patients(20)
    first, backwards = (data_checksum(read(own, **options).cohort) for own in (patients, patients[::-1]))
    patients[3]["visits"][0]["values"]["bili"] += 0.01
    assert first == backwards != data_checksum(read(patients, **options).cohort)


def test_the_rule_is_scored_on_patients_that_it_never_saw():
    rng = np.random.default_rng(0)
    variables = [Variable(str(j), "number", "", rng.normal(size=150)) for j in range(200)]
    assert bedside_rule(variables, rng.integers(2, size=150), 11).agreement < 0.65


def test_a_table_at_a_time_has_the_last_values_of_those_followed_until_then(clinic):
    patients, dataset, trained, _ = clinic
    table = table_at(read_subjects(trained.pipeline, dataset, 11, quietly), 500)
    last = [
        [visit["values"] for visit in one["visits"] if visit["time"] <= 500][-1]
        for one in patients
        if one["visits"][-1]["time"] >= 500
    ]
    assert table.n_patients == len(last) < len(patients)
    for name, descriptive in (("bili", True), ("score", False)):
        row = row_of(table.table, name)
        assert (row.overall.mean, row.descriptive) == (pytest.approx(np.mean([one[name] for one in last])), descriptive)
    assert table_at(read_subjects(trained.pipeline, dataset, 11, quietly), 1e6).table == []


@pytest.mark.parametrize("case", ["window", "dates", "offsets", "inputs_end", "table"])
def test_survival_counts_from_the_end_of_the_inputs(case):
    (patients, options), landmark = followed_patients(), 700 if case in ("window", "dates", "offsets") else 0
    days, ended = (np.array([one["record"][name] for one in patients]) for name in ("days", "event"))
    for number, patient in enumerate(patients if case == "dates" else ()):
        start = date(2020, 1, 1) + timedelta(number * 5 % 91)
        patient["record"]["days"] = str(start + timedelta(patient["record"]["days"]))
        patient["visits"] = [visit | {"time": str(start + timedelta(visit["time"]))} for visit in patient["visits"]]
    for number, patient in enumerate(patients if case == "offsets" else ()):  # as eICU's, whose first is negative
        patient["record"]["follow_up_end"] = patient["record"].pop("days") - number
        patient["visits"] = [visit | {"time": visit["time"] - number} for visit in patient["visits"]]
        options |= {"relational": True, "survival": {"time": "follow_up_end", "event": "event"}}
    if case == "inputs_end":
        options["survival"]["origin"] = case
    if case == "table":
        patients = [{"id": one["id"], "record": one["record"] | one["visits"][0]["values"]} for one in patients]
    trained, profile = profile_of(read(patients, **options), frame={"end": 700} if landmark else {})
    kept, subtypes = days > landmark, trained.members["subtype"].to_numpy()
    expected = multivariate_logrank_test(days[kept] - landmark, subtypes[kept], ended[kept]).p_value
    assert (profile.survival.logrank_p, profile.survival.landmark) == (pytest.approx(expected), landmark)


def test_without_a_window_survival_is_not_compared(clinic):
    survival = profile_of(clinic[1], frame={})[1].survival
    assert (survival.logrank_p, survival.subtypes) == (None, [])
    assert "No input window" in survival.not_compared


def test_a_target_is_not_passed_off_as_an_unseen_outcome(clinic):
    _, profile = profile_of(clinic[1], method="tlstm", targets=["died", "event"], params={"epochs": 2})
    assert {row.feature: row.descriptive for row in profile.outcomes} == {"died": True, "score": False}
    assert "trained to predict" in profile.survival.not_compared


def test_validation_finds_a_shift_a_lost_column_and_other_shares(clinic):
    _, _, trained, report = clinic

    def validated(patients, **options):
        subjects = read_subjects(trained.pipeline, read(patients, **options), 11, quietly)
        replication = Replication(verdict="failed", not_derived="Not tried")
        return compare("m", "d", None, report, profile_cohort(subjects, quietly), replication)

    patients, options = followed_patients(180, seed=1)
    alike = validated(patients, **options)
    assert [one.feature for one in alike.drift if one.drifted] == []
    assert min(one.correlation for one in alike.subtypes) > 0.9
    assert alike.second.survival.logrank_p < 0.001
    fewer = validated([one for number, one in enumerate(patients) if number % 3 or number < 15], **options)
    assert [one.second is None for one in fewer.subtypes] == [k == trained.members["subtype"][0] for k in range(3)]
    for patient in patients:
        patient["record"]["age"] += 8
        del patient["record"]["sex"]
    moved = validated(patients, **options)
    assert {one.feature for one in moved.drift if one.drifted} == {"age", "sex"}
    assert "These inputs drifted: age" in report_page(report.model_copy(update={"validations": [moved, fewer]}))
    with pytest.raises(InputError, match="No patient of this dataset gets a subtype"):
        validated("shoe\n41.5\n44\n")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.addresses = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_and_levels_stay_text_in_the_page_the_pictures_and_the_csv():
    rng = np.random.default_rng(0)
    patients = [
        {
            "record": {FORMULA: (MARKUP, "@SUM(A1)")[i % 2], MARKUP: rng.normal(5 * (i % 2))},
            "visits": [{"time": t, "values": {MATHS: rng.normal(t * (i % 2))}} for t in range(3)],
        }
        for i in range(60)
    ]
    _, report = report_on(read(patients), method="glrm", n_subtypes=2)
    report.names = ["<b onclick='x'>", "+1"]
    page = Page(report_page(report))
    assert not page.tags & {"script", "b", "link", "a"}
    assert all(text in page.text for text in (MARKUP, FORMULA, report.names[0]))
    assert all(address.startswith("data:image/svg+xml;base64,") for address in page.addresses)
    figures = [ElementTree.fromstring(b64decode(address.split(",")[1])) for address in page.addresses]
    assert {MARKUP, MATHS.replace("\x01", " ")} <= {text for figure in figures for text in figure.itertext()}
    cells = [cell for row in csv.reader(io.StringIO(table_csv(report, report.names))) for cell in row]
    assert {f"'{FORMULA}", "'@SUM(A1)", "1 +1: count"} <= set(cells)
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


@pytest.mark.parametrize(
    ("upload", "job", "described"),
    [
        ("a,b\n1.5,2\n2.5,1\n3.5,9\n7.5,3\n", {"method": "glrm", "n_subtypes": 2}, []),
        ("a\n" + "".join(f"{i / 50 + 90 * (i > 36)}\n" for i in range(40)), {"method": "glrm", "n_subtypes": 1}, [0]),
        (
            "a,b,c,d\n" + "".join(f"{i % 2 * 1e300 + i},7,same,{'1.5' if i == 0 else ''}\n" for i in range(30)),
            {"method": "glrm", "n_subtypes": 2, "params": {"clustering": "ward"}},
            [0, 1],
        ),
        (
            "patient_id,time,code\n" + "".join(f"{i},0,C{int(i > 34)}\n" for i in range(40)),
            {"method": "tlstm", "n_subtypes": 2, "params": {"autoencoder": "paper", "epochs": 2}},
            [0],
        ),
    ],
    ids=["four patients", "one subtype", "constant and huge", "a subtype under the floor"],
)
def test_any_model_gets_a_report(upload, job, described):
    _, report = report_on(read(upload), **job)
    assert report.described == described
    assert report.n_patients == sum(report.sizes[subtype].exact for subtype in described)
    assert "Methods" in report_page(type(report).model_validate_json(report.model_dump_json()))
    assert table_csv(report, report.names).startswith("feature,level")


def test_an_input_that_gives_an_outcome_away_is_named():
    rng = np.random.default_rng(0)
    rows = [f"{i},{rng.normal():.2f},{rng.normal(6 * (i % 3 == 0)):.2f},{int(i % 3 == 0)}\n" for i in range(90)]
    _, report = report_on(read("id,sodium,last_lactate,died\n" + "".join(rows)), method="glrm", n_subtypes=2)
    assert [(one.input, one.outcome) for one in report.giveaways] == [("last_lactate", "died")]
    assert "The outcome died is nearly given away" in report.reasons[-1]


def test_an_undivided_cohort_is_described_as_a_whole():
    rng = np.random.default_rng(0)
    alt = rng.lognormal(3, 1, 61).round(1)
    labs = [f"{i},0,alt,{alt[i]},U/L" for i in range(61)] + [f"{i},0,albumin,{3 + i / 50},g/dL" for i in range(30)]
    codes = [f"{i},0,drug:{j},," for i in range(61) for j in range(20)] + [f"{i},0,icd10cm:I10,," for i in range(25)]
    dataset = read("\n".join(["id,time,code,value,unit", *labs, *codes]))
    _, report = report_on(dataset, method="glrm", n_subtypes=1)
    page = report_page(report)
    assert (report.units, row_of(report.table, "alt").by_rank) == ({"alt": "U/L", "albumin": "g/dL"}, True)
    assert f"{np.median(alt):.3g} [" in page
    assert row_of(report.table, "icd10cm:I10").overall.count.exact == 25
    assert page.index("<small>U/L") < page.index("<small>g/dL")
    assert "were not divided" in page
    untrue = ("Stability", "Not checked", "Artefacts were", "bedside rule", "Effect", "were compared", "divided into 1")
    assert not [words for words in untrue if words in page]
    assert "`n_subtypes`" in report.next_steps[0]
