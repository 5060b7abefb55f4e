"""Small uploads with every kind of column, and helpers to read them without a server."""

import json

import numpy as np
import polars as pl

from app.analysis.plan import Plan, settle
from app.analysis.training import train
from app.ingest.dataset import read_dataset
from app.ingest.formats.archives import File
from app.ingest.options import DatasetOptions
from app.ingest.schema.export import to_patients
from app.ingest.standards.fhir.bundles import read_bundle, to_patient
from app.ingest.values.units import UnitColumns

QUICK = {"tlstm": {"epochs": 8}, "glrm": {"rank": 3, "max_sweeps": 15}}
CLINIC_OPTIONS = {"outcomes": ["died", "score"], "site": "centre", "ignore": ["name"]}


def clinic_patients(n_patients=90, seed=0):
    """Three well-separated kinds of patient, told by the number in the id modulo 3."""
    rng, patients = np.random.default_rng(seed), []
    for number in range(n_patients):
        kind = number % 3
        record = {
            "age": round(rng.normal(40 + 15 * kind, 3), 1),
            "sex": str(rng.choice(["f", "m"])),
            "smoker": bool(rng.random() < 0.2) if number % 10 else None,
            "died": bool(kind == 2),
            "centre": f"site {number % 2}",
            "name": f"name-{number}",
        }
        visits = []
        for day in np.append(0, np.sort(rng.choice(np.arange(1, 700), rng.integers(2, 7), replace=False))).tolist():
            values = {
                "bili": round(float(np.exp(rng.normal(kind, 0.15))), 2),
                "albumin": round(rng.normal(4 - 0.8 * (kind == 1) - day / 1400, 0.1), 2)
                if rng.random() < 0.8
                else None,
                "edema": ("none", "slight", "marked")[kind if rng.random() < 0.9 else 0],
                "stage": int(kind + rng.integers(1, 3)),
                "score": round(10 * kind + day / 100, 2),
            }
            codes = [code for code, rate in (("K74.3", 0.1 + 0.4 * kind), ("I10", 0.3)) if rng.random() < rate]
            visits.append({"time": day, "values": values, "codes": codes})
        patients.append({"id": f"p{number:03}", "record": record, "visits": visits})
    return patients


def followed_patients(n_patients=150, seed=0):
    """Clinic patients with a follow-up, which is shorter for later kinds, and the options to read them."""
    patients, rng = clinic_patients(n_patients, seed), np.random.default_rng(seed)
    for number, patient in enumerate(patients):
        days = 300 + round(rng.exponential(3000 / (1 + 2 * (number % 3))))
        patient["record"] |= {"days": days, "event": bool(rng.random() < 0.7)}
    return patients, CLINIC_OPTIONS | {"survival": {"time": "days", "event": "event"}}


def as_file(content, number=1):
    if isinstance(content, pl.DataFrame):
        content = content.write_csv()
    elif isinstance(content, (list, dict)):
        content = json.dumps(content)
    return File(f"{number}.csv", content.encode() if isinstance(content, str) else content)


def read(*contents, **options):
    return read_dataset([as_file(content, n) for n, content in enumerate(contents, 1)], DatasetOptions(**options))


def patients_in(*contents, **options):
    return list(to_patients(read(*contents, **options).cohort))


def fit(dataset, code_map=None, floor=11, **plan):
    plan.setdefault("params", QUICK.get(plan["method"], {}))
    return train(dataset, settle(Plan(**plan), dataset.summary), lambda *_: None, code_map, floor=floor)


def bundle_to_patient(bundle, columns):
    return to_patient(read_bundle(bundle), UnitColumns(columns))
