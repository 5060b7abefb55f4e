"""Names, advice and figures say what a reader can follow."""

from pathlib import Path

import numpy as np

import app.web
from app.report.figures.cohort import heat_map
from app.report.names import suggest_names
from app.report.schemas import TableOne
from app.report.settings import LABELS
from models.evidence.suppression import suppress_count
from models.evidence.table_one import tabulate
from models.evidence.variables import Variable

SUBTYPES = np.repeat([0, 1], 50)
BILI = Variable("bili", "number", "mean of visits", np.random.default_rng(0).normal(10 * SUBTYPES))


def rows_of(*variables):
    return tabulate(((one, True) for one in variables), SUBTYPES, 11)


def table_of(*variables):
    cohort = {"sizes": [suppress_count(50, 11)] * 2, "described": [0, 1], "n_patients": 100}
    return TableOne(count_floor=11, time_unit="days", table=rows_of(*variables), codes=[], **cohort)


def test_each_phrase_of_a_name_keeps_its_direction_and_its_period_to_itself():
    holds = np.arange(100) % 50 < np.where(SUBTYPES, 38, 12)
    periods = rows_of(Variable("hepato", "flag", "at any visit, days 240 to 480", holds * 1.0))
    assert suggest_names(table_of(BILI), periods, {})[1] == "high bili, with hepato (days 240 to 480)"


def test_the_heat_map_has_no_row_with_nothing_to_compare():
    places = np.arange(100)
    rare = BILI._replace(name="rare", values=np.where(places % 7, np.nan, BILI.values))
    one_sided = BILI._replace(name="one-sided", values=np.where(places < 55, BILI.values, np.nan))
    chart = heat_map(table_of(BILI, rare, one_sided), ["a", "b"])
    assert {one["feature"] for one in chart.data} == {"bili"}
    assert heat_map(table_of(rare), ["a", "b"]) is None


def test_advice_calls_each_setting_what_its_form_does():
    scripts = "".join(path.read_text() for path in Path(app.web.__file__).parent.rglob("*.js"))
    assert not [name for name, label in LABELS.items() if f' {name.removeprefix("frame.")}: "{label}"' not in scripts]
