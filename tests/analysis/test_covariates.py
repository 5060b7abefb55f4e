import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score

from app.analysis.assignment import assign_cohort, assign_each, assign_one
from app.analysis.covariates import columns_to_look_past
from app.analysis.description import describe_inputs
from app.analysis.imputation import impute
from app.errors import InputError
from app.ingest.schema.export import to_patients
from models.data.features import Features
from models.data.study_frame import Frame, apply_frame
from models.errors import ModelError
from tests.support.samples import fit, read

N = 300
LABS = [f"lab_{j}" for j in range(8)]
TABLE = {"method": "glrm", "n_subtypes": 2, "params": {"rank": 4, "max_sweeps": 30}}


def two_hospitals(seed=0):
    """The hospital moves the labs more than the subtype does."""
    rng = np.random.default_rng(seed)
    truth, site = rng.integers(0, 2, (2, N))
    age = rng.normal(60, 10, N).round()
    labs = 3 * np.outer(truth, [1, 1, -1, -1] * 2) + 7 * np.outer(site, [1, -1] * 4) + rng.normal(size=(N, 8))
    table = pl.DataFrame(labs + age[:, None] / 10, LABS)
    ids = [f"p{number:03}" for number in range(N)]
    return (
        table.with_columns(patient_id=pl.Series(ids), age=age, hospital=np.array(["north", "south"])[site]),
        truth,
        site,
    )


def agreement(trained, truth):
    return adjusted_rand_score(truth, trained.members["subtype"])


@pytest.fixture(scope="module")
def net_of_site():
    table, truth, _ = two_hospitals()
    dataset = read(table, site="hospital", covariates=["age"])
    return dataset, fit(dataset, **TABLE, adjust_for=["Hospital", "age"]), truth


def test_subtypes_are_net_of_the_site_and_covariates(net_of_site):
    _, trained, truth = net_of_site
    assert trained.pipeline.model.features.adjusted_for == ["age", "hospital"]
    assert agreement(trained, truth) > 0.95


def test_residuals_are_those_of_least_squares():
    table, _, site = two_hospitals()
    inputs = read(table).cohort
    plain = Features.fit(inputs, "standard").transform(inputs).inputs.records.dense()
    net = Features.fit(inputs, "standard", covariates=[0, 1]).transform(inputs).inputs.records.dense()
    design = np.column_stack([table["age"], site])
    residuals = plain[:, 2:] - LinearRegression().fit(design, plain[:, 2:]).predict(design)
    assert np.isnan(net[:, :2]).all()
    assert net[:, 2:] == pytest.approx(residuals, abs=0.02)  # the ridge is one patient of 300


@pytest.mark.parametrize("options", [{}, {"site": "hospital"}])
def test_a_job_looks_past_the_site_unless_it_is_told_not_to(options):
    table, truth, site = two_hospitals()
    dataset = read(table, **options)
    looked_past, overruled = fit(dataset, **TABLE), fit(dataset, **TABLE, adjust_for=[])
    assert looked_past.pipeline.model.features.adjusted_for == ["age", "hospital"]
    assert agreement(looked_past, truth) > 0.95
    assert overruled.pipeline.model.features.adjusted_for == []
    assert agreement(overruled, site) > 0.9


def test_a_job_looks_past_a_category_of_any_name_but_not_past_a_syndrome():
    table, truth, site = two_hospitals()
    table = table.rename({"hospital": "q7"})
    assert agreement(fit(read(table), **TABLE), truth) > 0.95
    syndrome = fit(read(table.with_columns(rash=site == 1, fever=site == 1)), **TABLE)
    assert syndrome.pipeline.model.features.adjusted_for == []


@pytest.mark.parametrize(("n_subtypes", "contradicted"), [(2, 0), (None, 0), (2, 0.03)])
def test_a_sign_of_the_only_subtypes_does_not_erase_them(n_subtypes, contradicted):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, N)
    labs = pl.DataFrame(3 * truth[:, None] + rng.normal(size=(N, 8)), LABS)
    table = labs.with_columns(patient_id=pl.int_range(1000, 1000 + N), edema=truth != (rng.random(N) < contradicted))
    trained = fit(read(table), **TABLE | {"n_subtypes": n_subtypes})
    assert trained.pipeline.model.features.adjusted_for == []
    assert agreement(trained, truth) > 0.95


def test_a_job_looks_past_a_trials_arm():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(N, 2)), LABS[:2]).with_columns(arm=rng.choice(["drug", "placebo"], N))
    inputs = read(table).cohort
    framed = apply_frame(inputs, Frame())
    arms = inputs.records.column(0).astype(int)
    assert columns_to_look_past(inputs, framed, arms, [], floor=11) == (["arm"], False)
    assert columns_to_look_past(inputs, framed, rng.permutation(arms), [], floor=11).columns == []


def test_codes_of_one_sex_do_not_make_the_subtypes():
    rng = np.random.default_rng(0)
    truth, sex = rng.integers(0, 2, (2, N))
    patients = []
    for number in range(N):
        own = [f"sex{sex[number]}.{j}" for j in range(20)] + [f"kind{truth[number]}.{j}" for j in range(8)]
        codes = [code for code in own if rng.random() < 0.6]
        patients.append({"id": f"p{number:03}", "record": {"sex": "fm"[sex[number]]}, "codes": codes})
    trained = fit(read(patients), **TABLE)
    assert trained.pipeline.model.features.adjusted_for == ["sex"]
    assert agreement(trained, truth) > 0.9


def test_lookups_are_adjusted_as_members_were(net_of_site):
    dataset, trained, _ = net_of_site
    as_json = list(assign_each(trained.pipeline, "", to_patients(dataset.cohort, with_site=True)))
    assert as_json == list(assign_cohort(trained.pipeline, "", [dataset.cohort]))
    assert [one["confidence"] for one in as_json] == trained.members["confidence"].to_list()
    assert not any("unknown_covariates" in one["flags"] for one in as_json)


def test_an_unseen_site_is_taken_for_an_average_one_and_flagged(net_of_site):
    _, trained, _ = net_of_site
    labs = 3 * np.array([1, 1, -1, -1] * 2) + 6.0

    def answer(hospital, share):
        record = dict(zip(LABS, (labs + 7 * share * np.array([1, -1] * 4)).tolist(), strict=True))
        return assign_one(trained.pipeline, "", {"record": record | {"age": 60, "hospital": hospital}})

    north, south, east = answer("north", 0), answer("south", 1), answer("east", 0.5)
    assert north["subtype"] == south["subtype"] == east["subtype"]
    assert "unknown_covariates" in east["flags"]
    assert assign_one(trained.pipeline, "", {"record": {"age": 60, "hospital": "north"}})["flags"] == ["no_data"]


def test_imputed_values_have_the_sites_effect_again(net_of_site):
    dataset, trained, _ = net_of_site
    patients = list(to_patients(dataset.cohort, with_site=True))
    hidden = np.array([patient["record"].pop("lab_0") for patient in patients])
    filled = np.array([patient["record"]["lab_0"] for patient in impute(trained.pipeline, patients)])
    assert np.abs(filled - hidden).mean() < 1.5  # the site alone moves it by 7


def test_what_cannot_be_adjusted_for_is_refused():
    table, truth, _ = two_hospitals()
    dataset = read(table.with_columns(died=truth), outcomes=["died"])
    with pytest.raises(InputError, match="no column 'hospitl'"):
        fit(dataset, **TABLE, adjust_for=["hospitl"])
    with pytest.raises(ModelError, match="'died' is no input, covariate or site"):
        fit(dataset, **TABLE, adjust_for=["died"])


def visits_and_facts(n_patients=60):
    rng = np.random.default_rng(1)
    ids = [f"p{number:02}" for number in range(n_patients)]
    facts = pl.DataFrame(
        {
            "patient_id": ids,
            "arm": rng.choice(["drug", "placebo"], n_patients),
            "height": rng.normal(170, 9, n_patients).round(1),
            "smoker": rng.random(n_patients) < 0.3,
        }
    )
    levels = np.repeat(5.0 * (np.arange(n_patients) % 2), 4)
    labs = {name: (levels + rng.normal(size=4 * n_patients)).round(2) for name in ("bili", "urea")}
    return pl.DataFrame({"patient_id": np.repeat(ids, 4), "day": [0, 30, 90, 180] * n_patients, **labs}), facts


@pytest.mark.parametrize("only_first", [False, True])
def test_a_constant_gives_the_same_model_whichever_file_it_came_in(only_first):
    visits, facts = visits_and_facts()
    joined = visits.join(facts, "patient_id")
    if only_first:
        joined = joined.with_columns(pl.when(pl.col("day") == 0).then(pl.col(facts.columns[1:])))
    plan = {"method": "tlstm", "n_subtypes": 2, "params": {"epochs": 2}}
    in_one, in_two = read(joined), read(visits, facts)
    together, apart = fit(in_one, **plan), fit(in_two, **plan)
    assert together.members.equals(apart.members)
    expected = list(assign_cohort(apart.pipeline, "", [in_two.cohort]))
    for dataset in (in_one, in_two):
        assert list(assign_cohort(together.pipeline, "", [dataset.cohort])) == expected
        assert list(assign_each(together.pipeline, "", to_patients(dataset.cohort))) == expected


def test_a_constant_that_stays_at_the_visits_may_be_given_once():
    visits, facts = visits_and_facts()
    joined = visits.join(facts, "patient_id").with_columns(
        pl.when(pl.col("patient_id").rank("dense") % 3 == 0).then(pl.col("height"))
    )
    inputs = describe_inputs(fit(read(joined), method="glrm", n_subtypes=2).pipeline)
    assert [one.name for one in inputs.visits if one.constant] == ["height"]


def test_a_first_visit_outside_the_window_lends_no_value():
    visits, facts = visits_and_facts()
    joined = visits.join(facts, "patient_id").with_columns(pl.when(pl.col("day") == 0).then(pl.col("height")))
    trained = fit(read(joined), method="tlstm", n_subtypes=2, params={"epochs": 1}, frame={"start": 10})
    assert [column.name for column in trained.pipeline.model.features.records.columns] == ["arm", "smoker"]


def test_subtypes_are_net_of_a_site_that_shows_only_in_grades_and_named_levels():
    rng = np.random.default_rng(3)
    truth, site = rng.integers(0, 2, (2, N))
    scores = 2 + np.outer(truth, [1.5, 1.5, -1.5, -1.5] * 2) + np.outer(site, [4, 4] * 4) + rng.normal(0, 0.5, (N, 8))
    table = pl.DataFrame(scores.round().astype(int), LABS).with_columns(
        patient_id=pl.Series([f"p{number:03}" for number in range(N)]),
        hospital=np.array(["north", "south"])[site],
        ward=np.array(["a", "b", "c", "d"])[2 * site + rng.integers(0, 2, N)],
        colour=np.array(["red", "green", "blue"])[rng.integers(0, 3, N)],
        pain=rng.integers(0, 4, N),
    )
    dataset = read(table, types=dict.fromkeys(LABS, "ordinal"))
    trained = fit(dataset, **TABLE, adjust_for=["hospital"])
    types = {column.name: column.type for column in trained.pipeline.schema.records}
    assert types == dict.fromkeys(LABS, "real") | {
        "hospital": "categorical",
        "colour": "categorical",
        "pain": "ordinal",
    }
    assert agreement(trained, truth) > 0.95
    answers = assign_cohort(trained.pipeline, "", [dataset.cohort])
    assert [answer["subtype"] for answer in answers] == trained.members["subtype"].to_list()
