import html
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from phenoserve import DataError, DataWarning, Subtyper

# The checks' cohorts have as few as ten patients.
SMALL = Subtyper(3, params={"rank": 2, "penalty": 1, "max_sweeps": 3, "clustering": "kmeans"}, count_floor=1)


@pytest.mark.filterwarnings("ignore::phenoserve.DataWarning")
@parametrize_with_checks([SMALL])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_answers_follow_the_callers_rows(fitted, table):
    assert adjusted_rand_score(table["kind"], fitted.labels_) == 1
    assert fitted.patient_ids_.tolist() == table["id"].astype(str).tolist()
    backwards = table[::-1]
    for new in (backwards, backwards.drop(columns="id"), backwards.set_index("id"), pl.from_pandas(backwards)):
        assert fitted.predict(new).tolist() == fitted.labels_[::-1].tolist()
    assert fitted.predict_proba(table).argmax(axis=1).tolist() == fitted.labels_.tolist()
    assert (fitted.transform(table[5:6]) == fitted.transform(table)[5]).all()


def test_assignments_come_as_the_callers_kind_of_frame_and_with_its_index(fitted, table):
    assert table.assign(subtype=fitted.assign(table)["subtype"])["subtype"].tolist() == fitted.labels_.tolist()
    assert fitted.assign(pl.from_pandas(table))["subtype"].to_list() == fitted.labels_.tolist()


def test_every_way_to_hold_a_table_gives_the_same_model(fitted, table, tmp_path):
    table.to_csv(tmp_path / "table.csv", index=False)
    halves = [table[["id", "bili", "kind"]], pl.from_pandas(table[["id", "albumin", "edema"]][::-1])]
    typed = table.convert_dtypes().astype({"edema": "category"}).set_index("id")
    for data in (tmp_path / "table.csv", str(tmp_path), halves, typed):
        other = clone(fitted).fit(data)
        assert other.labels_.tolist() == fitted.labels_.tolist()
        assert (other.transform(table) == fitted.transform(table)).all()


def test_visits_give_a_row_for_each_patient_as_they_first_appear(table, settings):
    visits = pd.concat([table.assign(day=30), table[::-1].assign(day=0, bili=lambda own: own["bili"] + 0.1)])
    model = Subtyper(**settings, method="glrm").fit(visits)
    assert model.patient_ids_.tolist() == table["id"].astype(str).tolist()
    assert adjusted_rand_score(table["kind"], model.labels_) == 1
    assert model.predict(pd.concat([visits[90:], visits[:90]])).tolist() == model.labels_[::-1].tolist()


def test_a_patient_without_data_keeps_their_row(fitted, table):
    new = table[:3].drop(columns=["id", "kind"]).astype(object)
    new.iloc[1] = None
    with pytest.warns(DataWarning, match="Flagged no_data: 1"):
        assert fitted.predict(new).tolist() == [fitted.labels_[0], -1, fitted.labels_[2]]
    for verb in (fitted.predict_proba, fitted.transform):
        with pytest.warns(DataWarning):
            nobody = verb([{"id": "empty", "record": {"height": 170}}])
        assert nobody.shape == verb(table[:1]).shape
        assert np.isnan(nobody).all()


def test_a_lacking_column_is_a_warning_at_the_callers_line(fitted, table):
    with pytest.warns(DataWarning, match="lacks 1 of the model's input columns") as caught:
        fitted.transform(table.drop(columns="bili"))
    assert [one.filename for one in caught] == [__file__]


def test_numbers_beside_text_are_read_as_in_a_file(fitted, table):
    mixed = table[:20].astype({"bili": object})
    mixed.iloc[0, 1] = f"<{table['bili'].iloc[0]}"
    with pytest.warns(DataWarning, match="a bound"):
        assert (fitted.transform(mixed) == fitted.transform(table[:20])).all()


def test_a_saved_model_answers_alike_and_holds_no_patient(fitted, table, tmp_path):
    fitted.save(tmp_path / "model")
    for copy in (Subtyper.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.assign(table).equals(fitted.assign(table))
        with pytest.raises(DataError, match="needs the training patients"):
            copy.report()
    assert clone(Subtyper.load(tmp_path / "model")).fit(table).labels_.tolist() == fitted.labels_.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"job": {"colour": 1}}, "colour: unknown field"),
        ({"job": {"earlier_model": "liver"}}, "earlier_model: only a server"),
        ({"options": {"outcomes": ["knid"]}}, "no feature column 'knid'"),
        ({"adjust_for": ["weight"]}, "adjust_for: the dataset has no column"),
        ({"n_subtypes": np.int64(91)}, "91 subtypes cannot be found"),
    ],
)
def test_a_mistake_is_a_value_error_that_names_it(fitted, table, changes, message):
    with pytest.raises(ValueError, match=message):
        clone(fitted).set_params(**changes).fit(table)


def test_a_notebook_shows_the_model_with_its_text_as_text(fitted):
    model = Subtyper.from_bytes(fitted.to_bytes())
    model.model_.about.subtypes[0].name = name = "<script>a & b"
    page = model._repr_mimebundle_()["text/html"]
    assert html.escape(name) in page
    assert page.count("<td>30</td>") == 3
    assert "n_subtypes" in Subtyper(2)._repr_html_()
