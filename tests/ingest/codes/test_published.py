"""Roll-ups, CCSR and the equivalence files. The rows are a few of each file's, in its own layout."""

import io
import zipfile

import pytest

from app.analysis.assignment import assign_one
from app.errors import InputError
from app.ingest.codes.icd import classify
from app.ingest.codes.map_files import read_code_map
from app.ingest.codes.maps import CodeMap
from app.ingest.formats.archives import File
from models.errors import ModelError
from tests.support.samples import as_file, fit, read

CCSR = """'ICD-10-CM CODE','ICD-10-CM CODE DESCRIPTION','Default CCSR CATEGORY IP',\
'Default CCSR CATEGORY DESCRIPTION IP','CCSR CATEGORY 1','CCSR CATEGORY 1 DESCRIPTION','CCSR CATEGORY 2',\
'CCSR CATEGORY 2 DESCRIPTION'
'E119',"Type 2 diabetes, no complications",'END002',Diabetes,'END002',Diabetes,'END005',"Diabetes, type 2"
'E1122',With kidney disease,'END003',Complicated,'END003',Complicated,'END005',"Diabetes, type 2"
'I10',Essential hypertension,'CIR007',Hypertension,'CIR007',Hypertension,' ',
'Z7901',Anticoagulants,'XXX000',Unacceptable PDX,'FAC025',Other status,' ',
"""
PRCCSR = """'ICD-10-PCS','ICD-10-PCS DESCRIPTION','PRCCSR','PRCCSR DESCRIPTION','CLINICAL DOMAIN'
'3E04305',"Antineoplastic, central vein",'ADM012',"Chemotherapy",Administration
"""
FORWARD = """25000 E119    10000
25013 E1010   10111
25013 E1065   10112
25040 E1122   10000
25040 E119    10000
4019  I10     10000
7796  NoDx    11000
E8881 W01198A 10000
V5861 Z7901   00000
V5869 Z7901   10000
V5869 I10     10000
"""
BACKWARD = '"icd10cm","icd9cm","flags","approximate"\n"I10","4019","10000",1\n"E860","27651","00000",0\n'
PROCEDURES = "9925  3E04305 10000\n"
ICD9_GROUPS = "code,group,kind\n4019,pressure,dx\n27651,fluids,dx\nE860,poisoning,dx\n"


def map_of(*contents):
    return read_code_map([as_file(content, n) for n, content in enumerate(contents)])


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("dx:38.9", ("icd9cm", "0389")),
        ("dx:E888.1", ("icd9cm", "E8881")),
        ("dx:E88.81", ("icd10cm", "E8881")),
        ("dx:E8881", None),
        ("dx:e11.9", ("icd10cm", "E119")),
        ("pr:3E04305", ("icd10pcs", "3E04305")),
        ("pr:0.66", ("icd9proc", "0066")),
        ("DIAGNOSIS//ICD//9//E8881", ("icd9cm", "E8881")),
        ("PROCEDURE//ICD//9//4019", ("icd9proc", "4019")),
        ("ICD10CM/E88.81", ("icd10cm", "E8881")),
        ("A10BA02", ("atc", "A10BA02")),
        ("50912", None),
        ("snomed:44054", None),
        ("family_history:icd10cm|E119", None),
    ],
)
def test_a_code_is_known_by_its_system_or_an_unmistakable_shape(name, code):
    assert classify(name) == code


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("icd10cm:E1122", ("icd10cm:E112", "icd10cm:E11", "ICD chapter: Endocrine")),
        ("dx:250.83", ("icd9cm:2508", "icd9cm:250", "ICD chapter: Endocrine")),
        ("dx:38", ("icd9cm:038", "icd9cm:038", "ICD chapter: Infectious")),
        ("icd9cm:E8881", ("icd9cm:E8881", "icd9cm:E888", "ICD chapter: External")),
        ("icd9cm:V5861", ("icd9cm:V586", "icd9cm:V58", "ICD chapter: Health status")),
        ("icd10cm:D3A00", ("icd10cm:D3A0", "icd10cm:D3A", "ICD chapter: Neoplasms")),
        ("icd10cm:D500", ("icd10cm:D500", "icd10cm:D50", "ICD chapter: Diseases of the blood")),
        ("icd9proc:3606", ("icd9proc:360", "icd9proc:36", "icd9proc:36")),
        ("atc:A10BA02", ("atc:A10BA", "atc:A10B", "atc:A")),
    ],
)
def test_a_code_rolls_up_by_its_own_hierarchy(name, groups):
    (below,), (category,), (chapter,) = (
        CodeMap(roll_up=level).groups_of(name) for level in ("subcategory", "category", "chapter")
    )
    assert (below, category, chapter[: len(groups[2])]) == groups


@pytest.mark.parametrize(
    ("files", "name", "groups"),
    [
        ([CCSR], "icd10cm:E119", ["CCSR END002", "CCSR END005"]),
        ([CCSR], "dx:Z79.01", ["CCSR FAC025"]),
        ([CCSR], "icd10:E11", ["CCSR END005"]),
        ([CCSR], "icd9cm:4019", []),
        ([CCSR, PRCCSR], "icd10pcs:3E04305", ["CCSR ADM012"]),
        ([CCSR, FORWARD, BACKWARD], "icd9cm:4019", ["CCSR CIR007"]),
        ([CCSR, FORWARD], "icd9cm:25040", ["CCSR END005"]),
        ([CCSR, FORWARD], "icd9proc:4019", []),
        ([PRCCSR, PROCEDURES], "pr:99.25", ["CCSR ADM012"]),
        ([FORWARD, BACKWARD], "icd9cm:4019", ["icd10cm:I10"]),
        ([FORWARD], "dx:E11.9", ["icd10cm:E119"]),
        ([FORWARD], "icd9cm:25013", ["icd10cm:E1010", "icd10cm:E1065"]),
        ([FORWARD], "icd9cm:25040", ["icd10cm:E11"]),
        ([FORWARD], "icd9cm:V5869", []),
        ([FORWARD], "icd9cm:7796", []),
        ([FORWARD], "icd10cm:E8881", ["icd10cm:E8881"]),
        ([ICD9_GROUPS, FORWARD, BACKWARD], "icd10cm:I10", ["dx pressure"]),
        ([ICD9_GROUPS, BACKWARD], "dx:E86.0", ["dx fluids"]),
    ],
)
def test_a_code_has_the_groups_that_all_its_meanings_share(files, name, groups):
    assert map_of(*files).groups_of(name) == groups


def test_a_zip_is_read_as_published():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("DXCCSR_v2025-1.csv", CCSR.replace("\n", "\r\n"))
        for name in ("DXCCSR_Mapping_Program.sas", "DXCCSR-User-Guide.pdf", "DXCCSR-Reference-File-v2025-1.xlsx"):
            members.writestr(name, "no map")
    found = read_code_map([File("DXCCSR.zip", archive.getvalue())])
    assert (found, found.labels["CCSR END005"]) == (map_of(CCSR), "Diabetes, type 2")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["icd9cm,icd10cm,flags\n10,A000,0\n"], "line 2: .* leading zeros"),
        ([CCSR.replace("'CIR007',Hypertension,' '", "'7',Hypertension,' '")], "row 4: needs a code"),
        ([FORWARD, FORWARD], "one release"),
    ],
)
def test_a_damaged_file_is_refused(files, message):
    with pytest.raises(InputError, match=message):
        map_of(*files)


def test_a_lookup_gives_a_code_all_its_categories_in_either_version():
    codes = ("E11.9", "I10", "250.00", "401.9")
    rows = "".join(f"{i},{codes[i % 4]},{'Z79.01' * (i % 3 > 0)}\n" for i in range(48))
    trained = fit(read("id,dx1,dx2\n" + rows), map_of(CCSR, FORWARD), method="glrm", n_subtypes=2)
    assert trained.pipeline.schema.labels == {
        "CCSR CIR007": "Hypertension",
        "CCSR END002": "Diabetes",
        "CCSR END005": "Diabetes, type 2",
        "CCSR FAC025": "Other status",
    }
    old, new = (assign_one(trained.pipeline, "m", {"codes": [code]}) for code in ("icd9cm:25000", "E11.9"))
    assert old == new
    assert (old["subtype"], old["confidence"]) == trained.members.row(0)[1:]


def test_a_roll_up_settles_a_doubtful_code_by_the_rest_and_names_its_groups():
    rows = "".join(f"{i},{('250.01', '250.83', '401.9', '428.0')[i % 4]},{'V58.61' * (i % 3 > 0)}\n" for i in range(48))
    names = 'code,label\n250,Diabetes\n4019,"Hypertension, unspecified"\n'
    schema = fit(read("id,dx1,dx2\n" + rows, names), method="glrm", n_subtypes=2, roll_up="category").pipeline.schema
    assert [column.name for column in schema.records] == ["icd9cm:250", "icd9cm:401", "icd9cm:428", "icd9cm:V58"]
    assert schema.labels == {"icd9cm:250": "Diabetes", "icd9cm:401": "Hypertension or related"}
    with pytest.raises(ModelError, match="set `code_kind`"):
        fit(read("id,code\n1,4019\n2,25000\n"), method="glrm", roll_up="category")
