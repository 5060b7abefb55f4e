"""One generated cohort, and how each format writes it. Tests and the reading benchmark share them."""

import gzip
import io
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import openpyxl
import orjson
import polars as pl
import pyreadstat

from app.ingest.formats.archives import File

_LABS = {"1975-2": "mg/dL", "1751-7": "g/dL", "2160-0": "mg/dL", "2951-2": "mmol/L", "718-7": "g/dL", "8867-4": "/min"}
_DIAGNOSES = ("19943007", "38341003", "44054006")
_SYSTEMS = {"loinc": "http://loinc.org", "snomed": "http://snomed.info/sct"}
_VISITS = 8
EVENTS_EACH = _VISITS * (len(_LABS) + 1)

_SYSTEM, _CODE = (pl.col("code").str.split(":").list.get(part) for part in (0, 1))
_IS_LAB = pl.col("value").is_not_null()


class Sample(NamedTuple):
    people: pl.DataFrame  # patient_id (digits), birth_date, sex
    events: pl.DataFrame  # patient_id, time, code (as `loinc:1975-2`), value, unit


def generate(n_patients: int, seed: int = 0) -> Sample:
    """Three kinds of patient, told by the id modulo 3."""
    rng = np.random.default_rng(seed)
    ids = np.arange(n_patients)
    shape = (n_patients, _VISITS, len(_LABS) + 1)
    kinds = ids % 3
    people: dict[str, Any] = {
        "patient_id": pl.Series(ids + 1000).cast(pl.String),
        "birth_date": np.datetime64("1950-01-01") + rng.integers(0, 7000, n_patients),
        "sex": rng.choice(["female", "male"], n_patients),
    }
    minutes = rng.integers(0, 2_000_000, (n_patients, 1, 1)) + rng.integers(9000, 90_000, (*shape[:2], 1)).cumsum(1)
    values = np.exp(2 + (np.arange(shape[2]) % 3 == kinds[:, None, None]) + rng.normal(0, 0.15, shape)).round(2)
    values[..., -1] = np.nan
    codes = np.broadcast_to(np.arange(shape[2]), shape).copy()
    codes[..., -1] += np.where(rng.random(shape[:2]) < 0.7, kinds[:, None], rng.integers(0, 3, shape[:2]))
    names = [f"loinc:{code}" for code in _LABS] + [f"snomed:{code}" for code in _DIAGNOSES]
    events = {
        "patient_id": pl.Series(people["patient_id"]).gather(ids.repeat(EVENTS_EACH)),
        "time": np.datetime64("2015-01-01", "us") + np.broadcast_to(minutes, shape).ravel() * 60_000_000,
        "code": pl.Series(names).gather(codes.ravel()),
        "value": pl.Series(values.ravel(), nan_to_null=True),
        "unit": pl.Series([*_LABS.values(), *[None] * len(_DIAGNOSES)]).gather(codes.ravel()),
    }
    return Sample(pl.DataFrame(people), pl.DataFrame(events))


def one_life(n_patients: int) -> Sample:
    """A long record: the events of so many patients, given to the first."""
    people, events = generate(n_patients, seed=1)
    return Sample(people.head(1), events.with_columns(patient_id=pl.lit(people["patient_id"][0])))


def zipped(files: list[File]) -> list[File]:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in files:
            archive.writestr(*file)
    return [File("export.zip", content.getvalue())]


def as_csv(frame: pl.DataFrame) -> bytes:
    return frame.write_csv(datetime_format="%Y-%m-%d %H:%M:%S").encode()


def as_parquet(frame: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    frame.write_parquet(content)
    return content.getvalue()


def as_workbook(*sheets: list[Any]) -> bytes:
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def as_statistics_file(write: Callable[..., None], frame: pl.DataFrame, **settings: Any) -> bytes:
    with TemporaryDirectory() as folder:
        write(frame, str(Path(folder, "table")), **settings)
        return Path(folder, "table").read_bytes()


def _tables(write: Callable[[pl.DataFrame], bytes], sample: Sample) -> list[File]:
    return [File(name, write(frame)) for name, frame in sample._asdict().items()]


def _visits_csv(sample: Sample) -> list[File]:
    visits = sample.events.filter(_IS_LAB).pivot("code", index=["patient_id", "time"], values="value")
    codes = sample.events.filter(~_IS_LAB).select("patient_id", "time", "code")
    tables = {"people": sample.people, "visits": visits, "codes": codes}
    return [File(name, as_csv(frame)) for name, frame in tables.items() if frame.height]


def _patients(sample: Sample) -> list[dict[str, Any]]:
    visits = defaultdict[str, dict[Any, Any]](dict)
    for id_, time, code, value, _ in sample.events.iter_rows():
        visit = visits[id_].setdefault(time, {"time": time, "values": {}, "codes": []})
        if value is None:
            visit["codes"].append(code)
        else:
            visit["values"][code] = value
    return [
        {"id": id_, "record": {"birth_date": born, "sex": sex}, "visits": list(visits[id_].values())}
        for id_, born, sex in sample.people.iter_rows()
    ]


def _lines(items: list[dict[str, Any]]) -> bytes:
    return b"".join(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE) for item in items)


def _resources(sample: Sample, reference: str) -> dict[str, list[dict[str, Any]]]:
    """By patient. `reference` comes before a patient's id."""
    resources: dict[str, list[dict[str, Any]]] = {
        id_: [{"resourceType": "Patient", "id": id_, "birthDate": born, "gender": sex}]
        for id_, born, sex in sample.people.iter_rows()
    }
    events = sample.events.with_columns(pl.col("time").dt.to_string("%Y-%m-%dT%H:%M:%SZ"))
    laboratory = {"system": "http://terminology.hl7.org/CodeSystem/observation-category", "code": "laboratory"}
    for number, (id_, time, name, value, unit) in enumerate(events.iter_rows()):
        system, _, code = name.partition(":")
        resource: dict[str, Any] = {
            "resourceType": "Condition" if value is None else "Observation",
            "id": f"{number:036}",
            "meta": {"lastUpdated": "2024-05-01T08:00:00.000Z"},
            "code": {"coding": [{"system": _SYSTEMS[system], "code": code, "display": f"The concept {code}"}]},
            "subject": {"reference": reference + id_},
        }
        if value is None:
            resource["onsetDateTime"] = time
        else:
            quantity = {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}
            resource |= {"status": "final", "category": [{"coding": [laboratory]}], "effectiveDateTime": time}
            resource["valueQuantity"] = quantity
        resources[id_].append(resource)
    return resources


def bundles(sample: Sample) -> list[File]:
    files = []
    for id_, resources in _resources(sample, "urn:uuid:").items():
        entries = [{"fullUrl": f"urn:uuid:{resource['id']}", "resource": resource} for resource in resources]
        files.append(
            File(f"{id_}.json", orjson.dumps({"resourceType": "Bundle", "type": "collection", "entry": entries}))
        )
    return files


def _bulk(sample: Sample) -> list[File]:
    by_type = defaultdict[str, list[dict[str, Any]]](list)
    for resources in _resources(sample, "Patient/").values():
        for resource in resources:
            by_type[resource["resourceType"]].append(resource)
    return [File(f"{kind}.ndjson", _lines(resources)) for kind, resources in sorted(by_type.items())]


def _omop(sample: Sample) -> list[File]:
    concepts = sample.events.select("code").unique().sort("code").with_row_index("concept_id", 3_000_000)
    events = sample.events.join(concepts, "code", maintain_order="left")
    born = pl.col("birth_date").dt
    tables = {
        "person": sample.people.select(
            person_id="patient_id",
            gender_concept_id=pl.when(sex="male").then(8507).otherwise(8532),
            year_of_birth=born.year(),
            month_of_birth=born.month(),
            day_of_birth=born.day(),
        ),
        "measurement": events.filter(_IS_LAB).select(
            person_id="patient_id",
            measurement_concept_id="concept_id",
            measurement_date=pl.col("time").dt.date(),
            measurement_datetime="time",
            value_as_number="value",
            unit_source_value="unit",
        ),
        "condition_occurrence": events.filter(~_IS_LAB).select(
            person_id="patient_id",
            condition_concept_id="concept_id",
            condition_start_date=pl.col("time").dt.date(),
            condition_start_datetime="time",
        ),
        "concept": concepts.select("concept_id", vocabulary_id=_SYSTEM.str.to_uppercase(), concept_code=_CODE),
    }
    return [File(f"{name}.csv", as_csv(table)) for name, table in tables.items()]


def _meds(sample: Sample) -> list[File]:
    sexes = sample.people.select("patient_id", code="GENDER//" + pl.col("sex").str.head(1).str.to_uppercase())
    births = sample.people.select("patient_id", time=pl.col("birth_date").cast(pl.Datetime), code=pl.lit("MEDS_BIRTH"))
    events = pl.concat([sample.events, sexes, births], how="diagonal").select(
        pl.col("patient_id").cast(pl.Int64).alias("subject_id"),
        "time",
        "code",
        numeric_value=pl.col("value").cast(pl.Float32),
    )
    shards = events.sort("subject_id", "time").group_by(pl.col("subject_id") % 2 == 0, maintain_order=True)
    return [File(f"data/{number}.parquet", as_parquet(shard)) for number, (_, shard) in enumerate(shards)]


WRITERS: dict[str, Callable[[Sample], list[File]]] = {
    "CSV events": partial(_tables, as_csv),
    "CSV events, gzip": partial(_tables, lambda frame: gzip.compress(as_csv(frame), 1, mtime=0)),
    "CSV visits": _visits_csv,
    "Parquet": partial(_tables, as_parquet),
    "JSON": lambda sample: [File("patients", orjson.dumps({"patients": _patients(sample)}))],
    "JSON Lines": lambda sample: [File("patients", _lines(_patients(sample)))],
    "xlsx": lambda sample: [File("book", as_workbook(*([frame.columns, *frame.rows()] for frame in sample)))],
    "SAS transport": partial(_tables, partial(as_statistics_file, pyreadstat.write_xport)),
    "SPSS": partial(_tables, partial(as_statistics_file, pyreadstat.write_sav)),
    "Stata": partial(_tables, partial(as_statistics_file, pyreadstat.write_dta)),
    "FHIR NDJSON": _bulk,
    "FHIR Bundles, zip": lambda sample: zipped(bundles(sample)),
    "OMOP": _omop,
    "MEDS": _meds,
}
