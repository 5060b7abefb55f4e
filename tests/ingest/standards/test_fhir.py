import json
from datetime import date

import pytest

from app.errors import InputError
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.bundles import read_bundle, read_usual_bundle
from tests.support.samples import bundle_to_patient, patients_in, read

LOINC, SNOMED, UCUM = "http://loinc.org", "http://snomed.info/sct", "http://unitsofmeasure.org"
PATIENT = {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1950"}
DAY = "2020-03-01"
MODIFIED = {"modifierExtension": [{"url": "http://example.org/negated", "valueBoolean": True}]}


def concept(code, system=SNOMED):
    return {"coding": [{"system": system, "code": code}]}


def resource(kind, **fields):
    fields = {"resourceType": kind, "subject": {"reference": "Patient/p"}, "code": concept("1")} | fields
    return {name: value for name, value in fields.items() if value is not None}


def lab(value=1.5, unit="mg/dL", **fields):
    quantity = {"value": value, "system": UCUM, "code": unit}
    usual = {"code": concept("2", LOINC), "effectiveDateTime": DAY, "valueQuantity": quantity}
    return resource("Observation", **usual | fields)


def answer(**fields):
    return lab(valueQuantity=None, **fields)


def bundle(*entries, **fields):
    entries = [
        {"fullUrl": one[0], "resource": one[1]} if isinstance(one, tuple) else {"resource": one} for one in entries
    ]
    return {"resourceType": "Bundle", "type": "collection", "entry": entries} | fields


def lines(*resources):
    return "".join(json.dumps(one) + "\n" for one in resources)


def facts(*resources):
    sent = bundle(*resources, PATIENT)
    history = read_bundle(sent)
    text = json.dumps(sent).encode()
    assert read_usual_bundle(text) == (None if b"modifierExtension" in text else history)
    return [
        (fact.time and fact.time[:16].removesuffix("T00:00"), fact.name, fact.value, fact.unit)
        for fact in history.facts
    ]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        *((lab(status=status), status) for status in ("entered-in-error", "cancelled", "registered")),
        (resource("Condition", verificationStatus=concept("refuted")), "refuted"),
        (resource("AllergyIntolerance", verificationStatus=concept("entered-in-error")), "entered-in-error"),
        (resource("Procedure", status="not-done"), "not-done"),
        (resource("Encounter", status="planned"), "planned"),
        (resource("Encounter", partOf={"reference": "Encounter/e"}, type=[concept("1")]), "within another"),
        (resource("MedicationRequest", status="draft"), "draft"),
        (resource("MedicationRequest", doNotPerform=True), "no order"),
        (resource("MedicationRequest", intent="plan"), "no order"),
        (resource("MedicationRequest", medicationReference={"reference": "Medication/m"}), "absent"),
        (resource("MedicationStatement", status="not-taken"), "not-taken"),
        (resource("MedicationAdministration", status="not-done"), "not-done"),
        (resource("Immunization", status="not-done"), "not-done"),
        (lab(subject=None), "subject"),
        *((lab(subject={"reference": target}), "subject") for target in ("Group/p", "#p", "urn:uuid:other")),
        (lab(subject={"display": "Someone"}), "subject"),
        (lab(subject={"identifier": {"value": "9"}}), "subject"),
        (lab(focus=[{"reference": "Patient/mother"}]), "another person"),
        (lab(**MODIFIED), "modifier"),
        (lab(component=[MODIFIED]), "modifier"),
        (lab(dataAbsentReason=concept("unknown")), "without a value"),
        (lab(-1e245), "too large"),
        (answer(valueRatio={"numerator": {"value": 1}}), "not one number"),
        (answer(valueString="She says that the pain began on Monday night"), "free text"),
        (lab(code=None), "without a code"),
        (lab("1.5"), "malformed"),
        (lab(effectiveDateTime="yesterday"), "malformed"),
        (lab(code=["2"]), "malformed"),
        (resource("Condition", onsetString="as a child"), "without a time"),
        (resource("Claim"), "Claim"),
    ],
)
def test_what_does_not_count_is_dropped_with_its_reason(given, reason):
    for upload in (bundle(given, PATIENT), lines(given, PATIENT)):
        summary = read(upload).summary
        ((said, count),) = summary.dropped.items()
        assert (reason in said, count, summary.n_visits, summary.n_patients) == (True, 1, 0, 1)
        assert summary.read == {"Patient": 1, given["resourceType"]: 1}


@pytest.mark.parametrize(
    ("given", "time"),
    [
        (lab(effectiveDateTime="2012"), "2012-01-01"),
        (lab(effectiveDateTime="2012-05"), "2012-05-01"),
        (lab(effectiveDateTime="2012-05-01T01:30:00+02:00", status="unknown"), "2012-04-30T23:30"),
        (lab(effectiveDateTime=None, effectivePeriod={"start": DAY}, issued="2021-01-01T00:00:00Z"), DAY),
        (lab(effectiveDateTime=None, issued=f"{DAY}T10:00:00Z"), f"{DAY}T10:00"),
        (resource("Condition", onsetAge={"value": 52}, recordedDate=DAY), DAY),
        (resource("Condition", encounter={"reference": "Encounter/e"}), "2019-07-04"),
        (resource("Condition"), None),
        (resource("Procedure", performedPeriod={"start": DAY}, status="stopped"), DAY),
        (resource("MedicationStatement", medicationCodeableConcept=concept("1"), dateAsserted=DAY), DAY),
        (
            resource(
                "Immunization",
                subject=None,
                patient={"reference": "Patient/p"},
                vaccineCode=concept("1"),
                occurrenceDateTime=DAY,
            ),
            DAY,
        ),
    ],
)
def test_times(given, time):
    assert [fact[0] for fact in facts(given, resource("Encounter", id="e", period={"start": "2019-07-04"}))] == [time]


def test_codes():
    codings = [
        {"system": "http://acme.org/fhir/devices", "code": "w"},
        *concept("9")["coding"],
        *concept("5", LOINC)["coding"],
    ]
    icd9, drug = concept("38.9", "http://hl7.org/fhir/sid/icd-9-cm"), {"resourceType": "Medication", "id": "m"}
    given = [
        lab(code={"coding": codings}),
        lab(code={"coding": codings[:1]}),
        lab(code={"text": "eye  color"}),
        resource("Condition", code=icd9),
        resource("Procedure", code=icd9),
        resource("Encounter", **{"class": {"code": "EMER"}}),
        resource(
            "MedicationRequest", medicationReference={"reference": "#m"}, contained=[drug | {"code": concept("6")}]
        ),
        resource("MedicationRequest", medicationReference={"reference": "Medication/m"}),
        drug | {"code": concept("7")},
    ]
    expected = "loinc:5,acme.org/devices:w,text:eye color,icd9cm:0389,icd9proc:389,encounter:EMER,snomed:6,snomed:7"
    assert [fact[1] for fact in facts(*given)] == expected.split(",")


def test_values():
    parts = [{"code": concept("3", LOINC), "valueInteger": 0}, {"code": concept("4", LOINC), "dataAbsentReason": {}}]
    given = [
        lab(0),
        answer(valueBoolean=False),
        answer(valueCodeableConcept=concept("260415000")),
        answer(valueString="7"),
        answer(component=parts),
        lab(valueQuantity={"value": 60, "comparator": ">", "system": SNOMED, "code": "258813002", "unit": "mmol/L"}),
        lab(valueQuantity={"value": 185, "system": UCUM, "code": "[lb_av]", "unit": "lbs"}),
    ]
    assert [fact[2:] for fact in facts(*given)] == [
        *[
            (0, "mg/dL"),
            (False, None),
            ("snomed:260415000", None),
            (7, None),
            (0, None),
            (60, "mmol/L"),
            (185, "[lb_av]"),
        ]
    ]
    assert "1 values are bounds" in read(bundle(given[5])).summary.warnings[0]


def test_references_find_their_patient():
    here, there = "http://a.example/fhir/", "http://b.example/fhir/"
    nameless = {"resourceType": "Patient", "identifier": [{"system": "mrn", "value": "7"}]}
    upload = bundle(
        lab(1.5, subject={"reference": "urn:uuid:u"}),
        lab(2.5, subject={"identifier": {"system": "mrn", "value": "7"}}),
        (f"{here}Observation/1", lab(3.5)),
        lab(4.5, subject={"reference": f"{here}Patient/p/_history/2"}),
        (f"{there}Observation/1", lab(9.5)),
        lab(7.5, subject={"reference": "Patient/absent"}),
        ("urn:uuid:u", nameless),
        (f"{here}Patient/p", PATIENT),
    )
    values = {one["id"]: one["visits"][0]["values"]["loinc:2"] for one in patients_in(upload)}
    assert values == {"u": 2, "p": 4, f"{there}Patient/p": 9.5, "absent": 7.5}


@pytest.mark.parametrize("step", [1, -1])
def test_the_latest_version_counts_before_its_status(step):
    early, late = ({"lastUpdated": f"2021-01-01T{clock}"} for clock in ("12:00:00+05:00", "09:00:00Z"))
    versions = [lab(1, id="a", meta=early), lab(2, id="a", meta=late), lab(3, id="b", meta=early)]
    versions.append(lab(3, id="b", meta=late, status="entered-in-error"))
    assert [fact[2] for fact in facts(*versions[::step])] == [2]


def test_a_bulk_export_has_a_manifest_errors_and_deletions():
    deleted = {"resourceType": "Bundle", "entry": [{"request": {"method": "DELETE", "url": "Observation/b"}}]}
    failure = {"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}
    files = [
        lines(deleted),
        lines({"resourceType": "Parameters"}, lab(id="a"), PATIENT),
        lines(lab(9, id="b")),
        lines(failure),
        "",
    ]

    def manifest(count):
        return {"transactionTime": DAY, "output": [{"type": "Observation", "url": "elsewhere", "count": count}]}

    dataset = read(manifest(2), *files)
    assert next(to_patients(dataset.cohort))["visits"][0]["values"] == {"loinc:2": 1.5}
    assert dataset.summary.dropped["resource that was deleted"] == 1
    assert "OperationOutcomes" in dataset.summary.warnings[0]
    with pytest.raises(InputError, match="counts 3 Observation resources, but the files hold 2"):
        read(manifest(3), *files)
    with pytest.raises(InputError, match="line 2 is not a FHIR resource"):
        read(lines(PATIENT, {"id": "x"}))


@pytest.mark.parametrize(
    "telling",
    [
        PATIENT | {"deceasedDateTime": "2020-04-01"},
        answer(
            code=concept("69453-9", LOINC), valueCodeableConcept=concept("22298006"), effectiveDateTime="2020-04-01"
        ),
        resource("Encounter", type=[concept("308646001")], period={"start": "2020-04-01"}),
        *(
            resource("Encounter", period={"end": "2020-04-01"}, hospitalization={"dischargeDisposition": status})
            for status in (
                concept("DIED"),
                concept("exp", "http://terminology.hl7.org/CodeSystem/discharge-disposition"),
                concept("40", "https://www.nubc.org/CodeSystem/PatDischargeStatus"),
            )
        ),
    ],
)
def test_death_is_an_outcome_and_never_an_input(telling):
    autopsy = resource("Condition", onsetDateTime=DAY, recordedDate="2020-04-03")
    upload = bundle(lab(), lab(9, effectiveDateTime="2020-04-01"), autopsy, telling)
    cohort, summary = read(upload)
    assert next(to_patients(cohort))["visits"] == [{"time": DAY, "values": {"loinc:2": 1.5}, "codes": []}]
    assert bundle_to_patient(upload, cohort.visits.columns)["visits"][0]["values"] == {"loinc:2": 1.5}
    outcomes = cohort.records.with_roles("outcome")
    assert [column.name for column in outcomes.columns] == [
        summary.options.survival.event,
        summary.options.survival.time,
    ]
    assert outcomes.dense().tolist() == [[1, 18353]]  # days from 1970
    assert summary.dropped["event at or after death"] == 2


def discharge(status, **fields):
    return resource("Encounter", period={"end": DAY}, hospitalization={"dischargeDisposition": status}, **fields)


@pytest.mark.parametrize(
    "resources",
    [
        [PATIENT, discharge(concept("40", "https://fhir.nhs.uk/CodeSystem/discharge-destination"))],
        [PATIENT | {"deceasedBoolean": False}, discharge(concept("DIED"))],
        [PATIENT, answer(code=concept("10157-6", LOINC), valueCodeableConcept=concept("26636000"))],
        [
            PATIENT,
            answer(
                code={"coding": [{"system": LOINC, "code": "3", "display": "Mother's status"}]},
                valueCodeableConcept=concept("419099009"),
            ),
        ],
    ],
)
def test_what_only_looks_like_the_patients_death(resources):
    cohort, _ = read(bundle(*resources, lab(9.5, effectiveDateTime="2020-04-01")))
    assert next(to_patients(cohort))["visits"][-1] == {"time": "2020-04-01", "values": {"loinc:2": 9.5}, "codes": []}
    assert cohort.records.with_roles("outcome").dense().tolist() == [[0, 18353]]  # days from 1970


@pytest.mark.parametrize(
    ("death", "signs", "kept", "end"),
    [
        ("2020", [], ["2020-02-01", "2020-12-31"], "2020-12-31"),
        ("2020-02", [], ["2020-02-01"], "2020-02-01"),
        ("2020-12", [], ["2020-02-01", "2020-12-31"], "2020-12-31"),
        ("2020-11", [], ["2020-02-01"], "2020-11-01"),
        ("2020", [discharge(concept("DIED"))], ["2020-02-01"], DAY),
    ],
)
def test_a_death_dated_by_its_year_or_month_rules_out_only_what_follows_that(death, signs, kept, end):
    labs = [lab(effectiveDateTime=day) for day in ("2020-02-01", "2020-12-31", "2021-01-01")]
    resources = [PATIENT | {"deceasedDateTime": death}, *signs, *labs]
    for upload in (bundle(*resources), bundle(*resources[::-1])):
        cohort, _ = read(upload)
        assert [visit["time"] for visit in next(to_patients(cohort))["visits"]] == kept
        assert sorted(fact.time[:10] for fact in read_bundle(upload).facts) == kept
        days = (date.fromisoformat(end) - date(1970, 1, 1)).days
        assert cohort.records.with_roles("outcome").dense().tolist() == [[1, days]]


def test_a_bulk_exports_log_is_passed_over():
    log = lines(*({"exportId": "e", "eventId": name, "eventDetail": {"files": 1}} for name in ("kickoff", "complete")))
    summary = read(log, lines(PATIENT, PATIENT | {"id": "q", "gender": "male"})).summary
    assert (summary.n_patients, summary.warnings) == (2, ["These hold no patients and are not read: 1.csv"])
    with pytest.raises(InputError, match="exportId: unknown field"):
        read(log)


def test_death_stays_an_outcome_beside_another_survival():
    options = {"survival": {"time": "days", "event": "relapse"}}
    columns = read(bundle(PATIENT, lab()), "patient_id,days,relapse\np,30,1\n", **options).summary.columns
    assert {one.name for one in columns if one.role == "outcome"} == {"days", "relapse", "death", "follow_up_end"}


def test_a_late_diagnosis_says_when_it_was_recorded():
    upload = bundle(resource("Condition", onsetDateTime=DAY, recordedDate="2021-04-01"))
    cohort, summary = read(upload)
    assert next(to_patients(cohort))["visits"] == [
        {"time": DAY, "values": {"recorded": "2021-04-01"}, "codes": ["snomed:1"]}
    ]
    assert [(one.type, one.role) for one in summary.columns if one.name == "recorded"] == [("date", "anchor")]
    assert bundle_to_patient(upload, cohort.visits.columns)["visits"][0]["values"]["recorded"].startswith("2021-04-01")


def test_units_are_converted_or_kept_apart_at_lookup_too():
    cohort, summary = read(bundle(lab(1.5), lab(2.5), lab(35, "mg/L"), lab(90.5, "umol/L"), answer(valueString="lost")))
    assert {one.name: one.unit for one in summary.columns if one.unit} == {
        "loinc:2": "mg/dL",
        "loinc:2 [umol/L]": "umol/L",
    }
    assert next(to_patients(cohort))["visits"][0]["values"] == {"loinc:2": 2.5, "loinc:2 [umol/L]": 90.5}
    sent = bundle(lab(0.02, "g/L"), lab(0.1, "mmol/L"), lab(5, "%"))
    values = bundle_to_patient(sent, cohort.visits.columns)["visits"][0]["values"]
    assert values == {"loinc:2": 2, "loinc:2 [umol/L]": 100, "loinc:2 [%?]": 5}


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (bundle(), "is about 0"),
        (bundle(PATIENT, lab(subject={"reference": "Patient/q"})), "is about 2"),
        (bundle(lab(), type="searchset", link=[{"relation": "next"}]), "one page"),
        (bundle(lab(), type="searchset", total=2), "one page"),
        (bundle(type="searchset", total=1, entry=[{"resource": PATIENT, "search": {"mode": "include"}}]), "one page"),
        ({"resourceType": "Bundle", "entry": [3]}, "not a FHIR resource"),
        ("text", "not a FHIR resource"),
    ],
)
def test_a_lookup_takes_all_of_one_patient(sent, message):
    with pytest.raises(InputError, match=message):
        read_bundle(sent)
    assert read_usual_bundle(json.dumps(sent).encode()) is None


def test_the_quick_way_misses_no_inner_bundle_failure_modifier_or_bad_character():
    def quickly(*resources, change=(b"", b"")):
        return read_usual_bundle(json.dumps(bundle(PATIENT, *resources)).encode().replace(*change))

    assert len(quickly(bundle(lab())).facts) == 1
    assert quickly({"resourceType": "OperationOutcome", "issue": [{"severity": "error"}]}) is None
    assert quickly(lab(**MODIFIED), change=(b"modifierE", b"modifier\\u0045")) is None
    assert quickly({"resourceType": "Claim", "status": "?"}).facts == []
    assert quickly({"resourceType": "Claim", "status": "?"}, change=(b"?", b"\xff")) is None


@pytest.mark.parametrize("fault", [{"valueQuantity": 3}, {"component": "text"}, {"code": [1]}])
def test_a_malformed_version_replaces_an_earlier_one_and_fails_no_other(fault):
    first, second = ({"id": "o", "meta": {"lastUpdated": day}} for day in ("2021-01-01", "2022-01-01"))
    history = read_bundle(bundle(PATIENT, lab(**first), lab(**second | fault), lab(2.5)))
    assert [fact.value for fact in history.facts] == [2.5]
