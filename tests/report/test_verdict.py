"""A few of the runs of benchmarks/verdicts.py."""

from typing import get_args

import numpy as np
import pytest

from benchmarks.verdicts import judge_artefact, judge_clean
from models.evidence.artefacts import restated_columns
from models.evidence.findings import Artefact, ArtefactCheck, NullTest
from models.evidence.variables import Variable
from models.evidence.verdict import decide


@pytest.mark.parametrize(
    ("name", "verdict"),
    [("planted, table", "supported"), ("planted, visits", "supported"), ("noise, table", "none")],
)
def test_only_planted_subtypes_are_supported_and_clean_cohorts_raise_nothing(name, verdict):
    judged = judge_clean(name, seed=0)
    assert (judged.verdict, judged.artefacts, len(judged.stability)) == (verdict, [], 3)


@pytest.mark.parametrize("kind", get_args(Artefact))
def test_an_artefact_is_named_first_and_lowers_the_verdict(kind):
    judged = judge_artefact(kind, seed=0)
    assert (judged.verdict, judged.artefacts) == ("weak", [kind])
    assert "alone tells subtype 0 from subtype 1" in judged.reasons[0]


@pytest.mark.parametrize(
    ("stabilities", "gap", "overlap", "found", "verdict"),
    [
        ([0.9, 0.8], 5, 0.5, False, "supported"),
        ([0.9, 0.7], 5, 0.5, False, "weak"),
        ([0.9, 0.8], 2.5, 0.5, False, "weak"),
        ([0.9, 0.8], 5, 2, False, "weak"),
        ([0.9, 0.7], 5, 0.5, True, "none"),
        ([0.4, 0.3], 5, 0.5, False, "none"),
        ([1, 1], 1, 1, False, "none"),
    ],
)
def test_the_verdict_needs_both_stability_and_a_gap(stabilities, gap, overlap, found, verdict):
    null = NullTest(gap=gap, overlap=overlap, groups=2)
    assert decide(stabilities, null, [ArtefactCheck(kind="site", found=found)], [], continuum=False) == verdict


def test_subtypes_that_only_repeat_unrelated_flags_are_no_finding():
    rng = np.random.default_rng(0)
    sex, smoker = rng.integers(2, size=(2, 400))
    flags = [Variable("sex", "flag", "", 1.0 * sex), Variable("smoker", "flag", "", 1.0 * smoker)]
    noise, raised = (Variable("x", "number", "", rng.normal(shift * sex)) for shift in (0, 1))
    assert restated_columns([*flags, noise], sex) == ["sex"]
    assert restated_columns([*flags, noise], 2 * sex + smoker) == ["sex", "smoker"]
    assert restated_columns([*flags, raised], sex) == []
    assert restated_columns([*flags, Variable("pregnant", "flag", "", 1.0 * sex * (noise.values > 0))], sex) == []
    assert decide([1, 1], NullTest(gap=9, overlap=0, groups=2), [], ["sex"], continuum=True) == "none"


def test_slices_of_a_gradient_are_grades_and_never_supported():
    assessment = judge_clean("one gradient, table", 0)
    assert assessment.verdict == "weak"
    assert "They are grades" in assessment.reasons[0]
    assert assessment.reasons[0] in set(assessment.reasons_against) - set(assessment.reasons_for)
