import pytest

from app.analysis.assignment import assign_one
from app.analysis.study import prepare_study
from app.errors import InputError
from app.ingest.codes.map_files import read_code_map
from app.ingest.codes.rules import CodeRules
from app.ingest.formats.archives import File
from app.ingest.schema.export import to_patients
from models.data.study_frame import Frame
from models.errors import ModelError
from tests.support.samples import as_file, fit, read

TABLE = "code,group,kind\n4019,pressure,dx\n4011,pressure,dx\n0389,sepsis,dx\n0380,sepsis,dx\n4019,lymph,pr\n"
MAP = read_code_map([as_file(TABLE)])


def group_codes(cohort, code_map):
    study = prepare_study(cohort, CodeRules(code_map, Frame()))
    return study.framed.inputs, study.grouping


@pytest.mark.parametrize(
    ("code", "group"),
    [
        ("dx:4019", "dx pressure"),
        ("pr:4019", "pr lymph"),
        ("401.9", "dx pressure"),
        ("40.19", "pr lymph"),
        ("dx:38.9", "dx sepsis"),
        ("dx:38", "dx sepsis"),
        ("dx:389", None),
        ("pr:0389", None),
    ],
)
def test_diagnoses_and_procedures_stay_apart(code, group):
    assert MAP.groups_of(code) == ([group] if group else [])


def test_a_code_of_either_kind_is_not_guessed():
    cohort = read("patient_id,code\n1,4019\n").cohort
    with pytest.raises(ModelError, match="code_kind"):
        group_codes(cohort, MAP)
    grouped, _ = group_codes(cohort, MAP.model_copy(update={"bare_kind": "pr"}))
    assert next(to_patients(grouped))["codes"] == ["pr lymph"]


def test_unmapped_codes_are_kept_and_counted():
    grouped, counts = group_codes(read("id,dx1,dx2\n1,401.9,401.1\n2,V30,038.9\n3,V30,\n").cohort, MAP)
    assert [one["codes"] for one in to_patients(grouped)] == [["dx pressure"] * 2, ["dx sepsis", "dx:V30"], ["dx:V30"]]
    assert counts.model_dump() == {"mapped_codes": 3, "unmapped_codes": 1, "unmapped_events": 2}


def test_lookups_take_raw_codes_even_ones_that_training_never_saw():
    rows = (f"{i},{('401.9', '038.9')[i % 2]},V3{i % 3}\n" for i in range(40))
    trained = fit(read("id,dx1,dx2\n" + "".join(rows)), MAP, method="glrm", n_subtypes=2)
    patients = [{"record": {"DX1": "401.9", "dx2": "V30"}}, {"codes": ["dx:4011", "V30"]}]
    first, second = (assign_one(trained.pipeline, "m", patient) for patient in patients)
    assert first == second
    assert (first["subtype"], first["confidence"]) == trained.members.row(0)[1:]
    assert "unknown_features" not in first["flags"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\nx,y\n", "needs the columns"), ("code,group\nA,x\nA,y\n", "row 3: this code is already")],
)
def test_a_bad_map_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_code_map([as_file(text)])


def test_the_ccs_files_load_as_shipped(shared):
    ccs = read_code_map([File(path.name, path.read_bytes()) for path in (shared / "data/ahrq_ccs").glob("*/*")])
    sizes = {kind: (len(groups), len(set(groups.values()))) for kind, groups in ccs.groups.items()}
    assert sizes == {"dx": (15_072, 283), "pr": (3_948, 231)}
    assert ccs.groups_of("dx:401.9") == ["CCS dx 98: Essential hypertension"]
    assert ccs.groups_of("pr:4019")[0].startswith("CCS pr 67: ")
