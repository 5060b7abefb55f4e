"""A report names nothing that only a few patients have, whichever floor its model was trained under."""

import json
from xml.etree import ElementTree

import pytest

from app.analysis.plan import Plan, settle
from app.report.assembly import build_report
from app.report.older_models import limit_report
from tests.support.markers import OPTIONS, marked_patients, markers_in
from tests.support.samples import QUICK, fit, read

JOB = {"method": "glrm", "n_subtypes": 3, "params": QUICK["glrm"], "frame": {"end": 700}}
OWN_TIME = 1234.567


@pytest.mark.parametrize("trained_under", [11, 1])
def test_no_marker_is_in_a_report_or_its_pictures(trained_under):
    patients = marked_patients(1)
    for number, patient in enumerate(patients):
        patient["record"] |= {"days": 800 + 10 * number if number else OWN_TIME, "event": True}
    dataset = read(patients, **OPTIONS, survival={"time": "days", "event": "event"})
    pipeline = fit(dataset, floor=trained_under, **JOB).pipeline
    built = build_report(pipeline, "m", dataset, settle(Plan(**JOB), dataset.summary), 11, lambda *_: None)
    report = limit_report(built, pipeline.schema)
    drawn = " ".join(text for one in report.pictures for text in ElementTree.fromstring(one.svg).itertext())
    written = json.dumps(report.model_dump(mode="json", exclude={"pictures"}))
    assert [one for one in markers_in(written + drawn) if not one[0].isdigit()] == []
    assert "4821350" not in written
    assert all(OWN_TIME - 700 not in group.curve.times for group in report.survival.subtypes)
    assert ("dendrogram" in [one.name for one in report.pictures]) == (trained_under == 11)
    # A level that the model does not know is still no missing value.
    occupations = {row.level: row.overall.missing.exact for row in report.table if row.feature == "occupation"}
    assert occupations == {"farmer": 0, "nurse": 0, "(other)": 0}
