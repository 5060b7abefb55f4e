"""A stored dataset reads as its patients would if each were sent as JSON."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from app.analysis.assignment import assign_cohort, assign_each
from app.ingest.schema.alignment import Aligner
from app.ingest.schema.export import to_patients
from tests.support.samples import fit, read

USUAL = {
    "age": lambda rng: round(rng.normal(60, 9), 1),
    "rare": lambda rng: bool(rng.random() < 0.1),
    "common": lambda rng: bool(rng.random() < 0.95),
    "ward": lambda rng: str(rng.choice(["a", "b", "c"])),
    "dx1": lambda rng: str(rng.choice(["401.9", "250.00", "428.0"])),
    "lab": lambda rng: round(rng.lognormal(), 3),
    "grade": lambda rng: int(rng.integers(4)),
    "sex": lambda _: "f",
}
OTHERWISE = [
    lambda rng: round(rng.normal(), 2),
    lambda rng: bool(rng.random() < 0.1),
    lambda rng: bool(rng.random() < 0.9),
    lambda rng: int(rng.integers(3)),
    lambda rng: str(rng.choice(["a", "B", "z", "yes", "3"])),
    lambda _: None,
]
IN_RECORD, IN_VISITS = ["age", "rare", "common", "ward", "dx1"], ["lab", "grade", "sex"]


def patients(rng, makers, in_record, in_visits, codes, dated):
    def part(names):
        values = {name: makers[name](rng) for name in names if rng.random() < 0.9}
        return values, rng.choice(codes, rng.integers(4)).tolist()

    def visit():
        days = round(rng.uniform(0, 500), 3)
        time = (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(days)).isoformat() if dated else days
        return dict(zip(("values", "codes"), part(in_visits), strict=True), time=time)

    return [
        dict(
            zip(("record", "codes"), part(in_record), strict=True),
            id=f"p{number:02}",
            visits=[visit() for _ in range(rng.integers(4))],
        )
        for number in range(40)
    ]


@pytest.fixture(scope="module", params=[False, True], ids=["numbers", "dates"])
def pipeline(request):
    sent = patients(np.random.default_rng(0), USUAL, IN_RECORD, IN_VISITS, ["A", "B", "C", "D"], request.param)
    frame = {"exclude_codes": ["D"], "required_codes": ["A", "B"], "min_values": 8}
    return fit(read(sent, types={"dx1": "code"}), method="glrm", n_subtypes=2, frame=frame).pipeline


def other_dataset(pipeline, seed):
    """Some columns change their type or their place, and some are new."""
    rng = np.random.default_rng(seed)
    makers = {name: rng.choice(OTHERWISE) if rng.random() < 0.2 else maker for name, maker in USUAL.items()}
    moved = set(rng.choice(["sex", "lab", "rare", "", "", "", ""], 1))
    in_record, in_visits = (sorted(set(names) ^ (moved - {""})) for names in (IN_RECORD, IN_VISITS))
    makers["new"], extra = rng.choice(OTHERWISE), ["new"] * (rng.random() < 0.3)
    sent = patients(rng, makers, in_record + extra, in_visits, ["A", "b", "D", "E"], pipeline.schema.conventions.dated)
    return read(sent, time_unit=str(rng.choice(["days", "hours", "years"]))).cohort


def as_json(pipeline, cohort):
    return list(to_patients(cohort.in_unit("days")))


def test_every_cell_flag_and_error_is_that_of_json(pipeline, monkeypatch):
    monkeypatch.setattr("app.ingest.schema.alignment._MOST_FLAGS", 9)
    seen = set()
    for seed in range(40):
        cohort = other_dataset(pipeline, seed)
        sent = as_json(pipeline, cohort)
        aligned, expected = Aligner(pipeline.reader, cohort).read(cohort, 0), pipeline.reader.read_each(enumerate(sent))
        assert aligned[1:] == expected[1:]
        for part in (lambda one: one.records.cells, lambda one: one.visits.cells, lambda one: one.timeline):
            np.testing.assert_equal(part(aligned.cohort), part(expected.cohort))
        answers = list(assign_cohort(pipeline, "m", cohort.batches(7)))
        assert answers == list(assign_each(pipeline, "m", sent))
        seen.update(flag for answer in answers for flag in answer["flags"])
    assert seen >= {"invalid", "unknown_features", "unknown_levels", "not_eligible"}
